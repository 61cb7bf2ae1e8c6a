/** What the worker's thread and the watchdog's say to each other. */

import type { WireTime } from "../values/time.js";
import type { LinkSettings } from "../worker/link.js";

/** What the loop is doing. The job's fields are empty if no handler is known to be running. */
export interface Snapshot {
  readonly job: string;
  readonly kind: string;
  readonly key: string;
  readonly stack: string[];
}

/** A WorkerStall. It is all that the watchdog sends back. */
export interface StallReport extends Snapshot {
  readonly number: bigint;
  readonly duration: WireTime;
  readonly ongoing: boolean;
}

/** Follows from the server's terms. */
export interface Pace {
  readonly tickMs: number;
  readonly stallAfterMs: number;
  /** A block that lasts this long gets a stream of its own. */
  readonly standInAfterMs: number;
}

export interface WatchdogData {
  readonly link: LinkSettings;
  readonly pulse: SharedArrayBuffer;
  /** For `Symbol.for`: the main thread's global that gives a Sample. None on other threads. */
  readonly probe: string | undefined;
}

export interface Sample {
  /** Tells which block the snapshot is of. */
  readonly dueAt: number;
  readonly snapshot: Snapshot;
}

export type ToWatchdog =
  | { readonly type: "pace"; readonly pace: Pace }
  | { readonly type: "leases"; readonly memory: SharedArrayBuffer }
  /** Before a call that cannot be interrupted, and without a sample after it. */
  | { readonly type: "announce"; readonly sample?: Sample }
  | { readonly type: "close" };
