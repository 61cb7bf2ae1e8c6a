/**
 * The seam between a worker's handlers and its stream. The link keeps the leases: it sends the
 * heartbeats, reconnects, and repeats what went unanswered.
 */

import type { MessageInitShape } from "@bufbuild/protobuf";
import type { HistoryState, JobSpec, Report } from "../gen/gyre/v1/jobs_pb.js";
import type {
  OperationResult,
  OperationSchema,
  OutcomeSchema,
  Welcome,
} from "../gen/gyre/v1/workers_pb.js";
import type { Endpoint } from "../transport/endpoint.js";
import { msOf } from "../values/time.js";
import type { Notes } from "./notes.js";
import type { Running } from "./running.js";

/** Names one assignment. Only the link knows what is in it. */
export type LeaseKey = string;

export interface LinkSettings {
  readonly endpoint: Endpoint;
  readonly name: string;
  readonly host: string;
  readonly version: string;
  readonly kinds: string[];
  readonly slots: number;
  readonly watchStalls: boolean;
}

/** What the server that made an assignment allows. */
export interface Terms {
  readonly maxBytes: number;
  readonly workflows: boolean;
}

export interface Assignment {
  readonly lease: LeaseKey;
  readonly id: string;
  readonly kind: string;
  readonly key: string;
  readonly group: string;
  readonly payload: Uint8Array;
  readonly state: Uint8Array;
  readonly attempt: number;
  /** Neighbours may share it. */
  readonly metadata: Readonly<Record<string, string>>;
  readonly history: HistoryState | undefined;
  /** Its trace links to its submitter's, in place of continuing that. */
  readonly delayed: boolean;
  readonly terms: Terms;
}

export type Ending = NonNullable<MessageInitShape<typeof OutcomeSchema>["ending"]>;
export type Action = NonNullable<MessageInitShape<typeof OperationSchema>["action"]>;

/** Calls and operations are numbered apart. */
export type Question =
  | { readonly type: "call"; readonly number: number; readonly job: JobSpec }
  | { readonly type: "operation"; readonly number: number; readonly action: Action };
export type QuestionKey = `${Question["type"]} ${number}`;
export type Answer = Report | OperationResult;

/** All that an attempt needs of a link. */
export interface Outlet {
  ask(lease: LeaseKey, question: Question): void;
  /** Exactly once for each assignment, revoked or not. */
  finish(lease: LeaseKey, ending: Ending, notes?: Notes): void;
  /** They are sent once, or not at all. */
  note(lease: LeaseKey, notes: Notes): void;
}

export interface Link extends Outlet {
  /** It is connected, and its stream is not behind. */
  readonly wantsNotes: boolean;
  /** From now on, whatever still arrives is handed back. */
  takeNoMore(): void;
  /** Waits that long for the last receipts, and disconnects. */
  close(graceMs: number): Promise<void>;
}

export interface LinkListener {
  assigned(assignments: Assignment[]): void;
  answered(lease: LeaseKey, question: QuestionKey, answer: Answer): void;
  revoked(lease: LeaseKey, reason: string): void;
  running(): Running[];
  /** The server will not have this worker, and the link has given up. */
  refused(message: string, code: string): void;
  warn(message: string): void;
}

export const HAND_BACK: Ending = { case: "handBack", value: {} };
export const NO_WORKFLOWS =
  "this server is too old to keep a job's history: upgrade it to run workflows";

export function keyOfQuestion({ type, number }: Question): QuestionKey {
  return `${type} ${number}`;
}

/** The server's --worker-timeout. */
export function timeoutMsOf({ heartbeat }: Welcome): number {
  return heartbeat ? 3 * msOf(heartbeat) : Infinity;
}

/** Twice as often as the server asks, since the loop may be busy, and often enough for the lag. */
export function heartbeatMsOf(welcome: Welcome): number {
  return Math.min(timeoutMsOf(welcome) / 6, 1000);
}
