import { randomBytes } from "node:crypto";
import { wireTime } from "../values/time.js";
import type { Snapshot, StallReport } from "./messages.js";

/** A time during which one job, or code of no known job, holds the loop. */
export class Stall {
  snapshot: Snapshot = { job: "", kind: "", key: "", stack: [] };
  /** When the loop was last known to be held. */
  seenAt: number;
  /** When the server was last told that it goes on. */
  reportedAt: number | undefined;
  readonly #number = randomBytes(8).readBigUInt64LE() | 1n;

  /** @param dueAt The pulse's. Several jobs may hold the loop in turn before it ticks again. */
  constructor(
    readonly dueAt: number,
    private readonly beganAt: number,
  ) {
    this.seenAt = beganAt;
  }

  report(ongoing: boolean): StallReport {
    const duration = wireTime(this.seenAt - this.beganAt);
    return { ...this.snapshot, number: this.#number, duration, ongoing };
  }
}
