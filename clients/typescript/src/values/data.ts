import { inspect } from "node:util";
import { parseJson, stringifyJson } from "./json.js";
import type { Untyped } from "./kinds.js";

export const NO_BYTES = new Uint8Array();

/** Strings and bytes travel as they are, so they are not for `json()`. */
export type Parsed<T> = 0 extends 1 & T ? Untyped : Exclude<T, string | Uint8Array>;

/** A payload, a result, a state or an event, which was made from a `T`. */
export class Data<T = Untyped> {
  constructor(readonly bytes: Uint8Array) {}

  text(): string {
    const { buffer, byteOffset, byteLength } = this.bytes;
    return Buffer.from(buffer, byteOffset, byteLength).toString();
  }

  /** No bytes at all are `null`. An integer too large for a number is a bigint. */
  json(): Parsed<T> {
    return (this.bytes.length ? parseJson(this.text()) : null) as Parsed<T>;
  }

  toString(): string {
    return this.text();
  }

  /** Inside another value, only its user knows whether it stands for text or for JSON. */
  toJSON(): string {
    return this.text();
  }

  /** @internal */
  [inspect.custom](): string {
    return `Data(${inspect(this.text(), { maxStringLength: 200 })})`;
  }
}

export const NO_DATA: Data = new Data(NO_BYTES);

/** A copy of the value's bytes, if it is binary, since its owner may change it before it is sent. */
export function binaryOf(value: unknown): Uint8Array | undefined {
  if (value instanceof Data) return value.bytes;
  if (value instanceof ArrayBuffer) return new Uint8Array(value.slice(0));
  if (!ArrayBuffer.isView(value)) return undefined;
  return Buffer.from(new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
}

/** Bytes as they are, a string as UTF-8, null and undefined as nothing, and the rest as JSON. */
export function toBytes(value: unknown): Uint8Array {
  if (value === undefined || value === null) return NO_BYTES;
  if (typeof value === "string") return Buffer.from(value);
  return binaryOf(value) ?? Buffer.from(stringifyJson(value));
}
