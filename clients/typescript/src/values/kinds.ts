/** The types that let a program describe its kinds of job once, for clients and workers alike. */

import type { Data } from "./data.js";

// biome-ignore lint/suspicious/noExplicitAny: what nobody has described is as open as JSON.parse's.
export type Untyped = any;

/** One kind of job. What it leaves out is not checked. */
export interface Kind {
  payload?: unknown;
  result?: unknown;
  state?: unknown;
}

/** A `Kind` for each name, as in `{ greet: { payload: string; result: string } }`. */
export type Kinds<K> = { [Name in keyof K]: Kind };
export type AnyKinds = Record<string, Record<keyof Kind, Untyped>>;
export type KindName<K> = keyof K & string;

type Part<T, Field> = Field extends keyof T ? T[Field] : Untyped;
export type PayloadOf<K, Name extends keyof K> = Part<K[Name], "payload">;
export type ResultOf<K, Name extends keyof K> = Part<K[Name], "result">;
export type StateOf<K, Name extends keyof K> = Part<K[Name], "state">;

/** A value, or one that was received and is passed on unread. */
export type Input<T> = T | Data<T>;

/** A payload, which may be left out if its type allows, and options. */
export type JobArguments<Payload, Options> = undefined extends Payload
  ? [payload?: Input<Payload>, options?: Options]
  : [payload: Input<Payload>, options?: Options];
