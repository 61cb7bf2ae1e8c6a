import { Connection } from "../transport/connection.js";
import { inspectMainThread } from "./inspect.js";
import type { Pace, Sample, StallReport, WatchdogData } from "./messages.js";
import { Pulse, sharedNow } from "./pulse.js";
import { readLeases } from "./shared-leases.js";
import { Stall } from "./stall.js";
import { StandIn } from "./stand-in.js";

const LOOK_EVERY_MS = 500;
const REPORT_EVERY_MS = 1000;
// The loop gets this long after a block to find out whether its own stream has been cut off.
const LINGER_MS = 2000;

/** Runs on its own thread. While the worker's loop is blocked, it keeps the leases and says why. */
export class Watchdog {
  leases = new SharedArrayBuffer(0);
  /** Given in advance, by a call that the inspector cannot interrupt. */
  announced: Sample | undefined;
  readonly #pulse: Pulse;
  readonly #connection: Connection;
  #timer: NodeJS.Timeout | undefined;
  #stall: Stall | undefined;
  #lookedAt = 0;
  #looking = false;
  #standIn: StandIn | undefined;
  /** The last block that needed the stand-in, and when that was. */
  #covered = { dueAt: 0, at: 0 };

  /** @param tell Has the worker report a stall on its own stream. */
  constructor(
    private readonly data: WatchdogData,
    private readonly tell: (stall: StallReport) => void,
  ) {
    this.#pulse = new Pulse(data.pulse);
    this.#connection = new Connection(data.link.endpoint);
  }

  watch(pace: Pace): void {
    clearTimeout(this.#timer);
    const { dueAt } = this.#pulse;
    const now = sharedNow();
    const blockedMs = now - dueAt;
    if (this.#stall && this.#stall.dueAt !== dueAt && !this.#looking) {
      this.#noteResumed(this.#stall);
    }
    if (blockedMs >= pace.standInAfterMs) this.#cover(dueAt, now);
    else if (now - this.#covered.at >= LINGER_MS && this.#pulse.connected) this.#dismissStandIn();
    if (blockedMs >= pace.stallAfterMs) this.#follow(dueAt, now);
    const safeMs = Math.min(pace.stallAfterMs, pace.standInAfterMs) - blockedMs;
    const waitMs = this.#stall || safeMs <= 0 ? pace.tickMs : safeMs + 1;
    this.#timer = setTimeout(() => this.watch(pace), waitMs);
  }

  /** A stream names its leases only at its start, so other leases take another stream. */
  #cover(dueAt: number, now: number): void {
    const known = this.#covered.dueAt === dueAt;
    this.#covered = { dueAt, at: now };
    if (known) return;
    const leases = readLeases(this.leases);
    if (this.#standIn?.holds(leases)) return;
    this.#dismissStandIn();
    const lagMs = () => Math.max(sharedNow() - this.#pulse.dueAt, 0);
    this.#standIn = new StandIn(this.#connection, this.data.link, leases, lagMs);
  }

  #dismissStandIn(): void {
    this.#standIn?.end();
    this.#standIn = undefined;
  }

  #follow(dueAt: number, now: number): void {
    if (!this.#stall) {
      this.#stall = new Stall(dueAt, dueAt);
      this.#lookedAt = -Infinity;
    }
    if (this.#stall.dueAt !== dueAt) return;
    this.#stall.seenAt = now;
    if (this.announced?.dueAt === dueAt) this.#learn(this.announced);
    else if (now - this.#lookedAt >= LOOK_EVERY_MS) void this.#look(now);
    const stall = this.#stall;
    if (this.#covered.dueAt === dueAt && now - (stall.reportedAt ?? -Infinity) >= REPORT_EVERY_MS) {
      this.#reportOngoing(stall);
    }
  }

  async #look(now: number): Promise<void> {
    if (this.#looking || !this.data.probe) return;
    this.#looking = true;
    this.#lookedAt = now;
    const sample = await inspectMainThread(this.data.probe);
    this.#looking = false;
    if (sample) this.#learn(sample);
  }

  #learn({ dueAt, snapshot }: Sample): void {
    let stall = this.#stall;
    if (stall?.dueAt !== dueAt || !snapshot.stack.length) return;
    const before = stall.snapshot;
    if (before.job && !snapshot.job) return;
    if (before.job && before.job !== snapshot.job) {
      this.#end(stall);
      stall = new Stall(dueAt, stall.seenAt);
      this.#stall = stall;
    }
    stall.snapshot = snapshot;
    if (!before.stack.length && stall.reportedAt !== undefined) this.#reportOngoing(stall);
  }

  #reportOngoing(stall: Stall): void {
    stall.reportedAt = stall.seenAt;
    this.#standIn?.report(stall.report(true));
  }

  #noteResumed(stall: Stall): void {
    stall.seenAt = Math.max(stall.seenAt, this.#pulse.resumedAt);
    this.#end(stall);
    this.#stall = undefined;
  }

  #end(stall: Stall): void {
    if (this.#standIn && stall.reportedAt !== undefined) this.#standIn.report(stall.report(false));
    else this.tell(stall.report(false));
  }
}
