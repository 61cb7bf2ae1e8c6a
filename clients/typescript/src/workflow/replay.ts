/** The rules of replay, which all operations share. docs/workflow-protocol.md has them in words. */

import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { CancelledError, GyreError, PermanentError } from "../errors.js";
import { type Entry, EntryType, type JobSpec } from "../gen/gyre/v1/jobs_pb.js";
import type { NewEntrySchema, OperationResult } from "../gen/gyre/v1/workers_pb.js";
import { within } from "../promises.js";
import { errorOfReport, isRefusal } from "../transport/status.js";
import type { Attempt } from "../worker/attempt.js";
import { failureOf } from "../worker/failure.js";
import { NO_WORKFLOWS } from "../worker/link.js";
import { Branches } from "./branches.js";
import { ByTarget, digestOf } from "./by-target.js";
import { History } from "./history.js";
import { Origins } from "./origins.js";
import { describeUnreached, type Point, Points } from "./point.js";
import { Turns } from "./turns.js";

// How long other branches get to reach the entries that one branch finds unreached.
const CATCH_UP_MS = 5000;
// How long branches must have been still before the job is suspended.
const STILL_MS = 50;
const LONGEST_PAUSE_MS = 500;
const POSITIONS_IN_A_WAIT = 10_000;
const PERMANENT_REFUSALS = [
  "INVALID_ARGUMENT",
  "OUT_OF_RANGE",
  "FAILED_PRECONDITION",
  "PERMISSION_DENIED",
] as const;

export type NewEntry = Omit<MessageInitShape<typeof NewEntrySchema>, "$typeName" | "$unknown">;

/** One attempt's way through its job's history, and on from there. */
export class Replay {
  readonly points = new Points();
  readonly origins = new Origins(this.points);
  readonly history: History;
  readonly branches: Branches;
  /** Promises have no owner, so the sign of several branches is that operations have overlapped. */
  protected parallel = false;
  readonly #turns = new Turns(() => this.#page !== undefined && !this.branches.halted);
  #page: Promise<void> | undefined;
  #operations = 0;
  /** Steps and calls, after which a branch may reach more entries. */
  #working = 0;
  #lastMatchAt = 0;
  #cancelThrown = false;

  constructor(readonly attempt: Attempt) {
    this.history = new History(attempt.assignment.history, attempt.trace && new ByTarget());
    this.branches = new Branches(attempt);
  }

  /** Every operation passes through it. A rejection that is not awaited yet then harms nothing. */
  track<T>(operation: Promise<T>): Promise<T> {
    if (++this.#operations > 1) this.parallel = true;
    const done = () => void this.#operations--;
    operation.then(done, done);
    return operation;
  }

  // Going through what is recorded.

  /** Every operation starts with it. Throws CancelledError where an earlier attempt did. */
  async arrive(point: Point): Promise<void> {
    this.branches.progress++;
    if (this.branches.halted) await this.branches.halt();
    if (!this.attempt.assignment.terms.workflows) await this.#fail(new GyreError(NO_WORKFLOWS));
    const label = this.history.cancelledAt;
    if (!label || this.#cancelThrown || !point.hasLabel(label)) return;
    this.#cancelThrown = true;
    if (!point.description) await this.find(point);
    const entry = await this.#search(() => this.history.take(EntryType.CANCEL, label, 0));
    await this.handOver(entry ? [entry] : []);
    throw new CancelledError("the job was cancelled");
  }

  /** The entry that an earlier attempt recorded for a named operation. */
  async find(point: Point): Promise<Entry | undefined> {
    const take = (name: string) => this.history.take(point.type, name, point.occurrence);
    const entry = await this.#search(() => take(point.name));
    return this.#matched(point, entry ?? (point.was === undefined ? undefined : take(point.was)));
  }

  async findChild(point: Point, job: JobSpec, digest: string): Promise<Entry | undefined> {
    const children = this.history.unnamedChildren;
    const entry = await this.#search(() => children.take(job, digest));
    return this.#matched(point, entry ?? children.take(job));
  }

  /** Whether the server will match the call to an entry. */
  async wasCalled(job: JobSpec): Promise<boolean> {
    const { calls } = this.history;
    const digest = digestOf(job);
    return Boolean((await this.#search(() => calls?.take(job, digest))) ?? calls?.take(job));
  }

  /** Comes before the handler learns of entries. */
  async handOver(
    entries: readonly Entry[],
    by: "started" | "finished" = "finished",
  ): Promise<void> {
    if (this.parallel) await this.branches.busy(this.#turns.take(entries, by));
    if (this.branches.halted) await this.branches.halt();
  }

  #matched(point: Point, entry: Entry | undefined): Entry | undefined {
    if (entry) {
      this.#lastMatchAt = performance.now();
      this.origins.used(point);
    }
    return entry;
  }

  /** Reads no further than it must. Branches that need the same page share the request. */
  async #search(look: () => Entry | undefined): Promise<Entry | undefined> {
    for (;;) {
      const entry = look();
      if (entry || this.history.isRead) return entry;
      this.#page ??= this.#readPage();
      await this.#page;
    }
  }

  async #readPage(): Promise<void> {
    const answer = this.attempt.operate({ case: "read", value: this.history.nextPosition });
    try {
      this.history.addPage((await this.accept(await this.branches.busy(answer))).entries);
    } finally {
      this.#page = undefined;
    }
  }

  // Going on to something new.

  /** Whether there are entries that the code has not reached, and no branch is about to. */
  async isBehind(patient: boolean): Promise<boolean> {
    const { history, branches } = this;
    if (!history.isRead) await this.#search(() => undefined);
    if (!history.unreached.size || !patient) return history.unreached.size > 0;
    // Even with no sign of it, a branch may be a few promises away from its first operation.
    const parallel = this.parallel || [...history.unreached].some((entry) => entry.parallel);
    for (let since = performance.now(); history.unreached.size; ) {
      const now = performance.now();
      if (this.#working) since = now;
      const stillMs = now - Math.max(since, this.#lastMatchAt);
      if (stillMs >= (parallel || this.parallel ? CATCH_UP_MS : STILL_MS)) return true;
      await branches.busy(within(parallel ? LONGEST_PAUSE_MS : STILL_MS, history.allReached));
      if (branches.halted) await branches.halt();
    }
    return false;
  }

  /** Comes before anything new. It may end the attempt for a mismatch, or throw CancelledError. */
  async makeWay(point: Point): Promise<void> {
    const behind = await this.isBehind(!point.exempt);
    if (behind && !point.exempt) {
      await this.mismatch(describeUnreached(point, [...this.history.unreached]));
    }
    if (this.branches.halted) await this.branches.halt();
    // A handler that is still behind could not undo the work that it has yet to hear of.
    if (this.history.cancelIsDue && !behind) await this.#throwCancelled(point);
  }

  mismatch(detail: string): Promise<never> {
    const error = `the code does not match the job's history: ${detail}`;
    if (!this.branches.halted) this.attempt.warn(error);
    return this.branches.end(error, { case: "failure", value: { error, mismatch: true } });
  }

  /** Runs a step's function, or waits for a call. */
  async work<T>(fn: () => T): Promise<Awaited<T>> {
    this.#working++;
    try {
      return await fn();
    } finally {
      this.#working--;
    }
  }

  runStep(fn: () => unknown): Promise<unknown> {
    return this.work(fn);
  }

  async record(point: Point, entry: NewEntry): Promise<Entry> {
    if (this.branches.halted) await this.branches.halt();
    return this.recorded(await this.branches.recording(() => this.sendRecord(point, entry)));
  }

  /** The first half of `record`, which must come inside `branches.recording`. */
  sendRecord(point: Point, entry: NewEntry): Promise<OperationResult> {
    this.origins.used(point);
    entry.parallel = this.parallel;
    return this.attempt.operate({ case: "record", value: entry });
  }

  /** The second half, which must not, since it may halt. */
  async recorded(result: OperationResult): Promise<Entry> {
    const [entry] = (await this.accept(result)).entries;
    return entry ?? this.#fail(new GyreError("the server's answer has no entry"));
  }

  /** Gives those entries, by position, once all have ended, unless it suspends the job first. */
  async wait(point: Point, positions: readonly number[]): Promise<Map<number, Entry>> {
    const { branches, history } = this;
    const missing = new Set(positions);
    const ended = new Map<number, Entry>();
    branches.waits.add(missing);
    try {
      for (let pauseMs = STILL_MS; missing.size; ) {
        if (branches.halted) await branches.halt();
        if (history.cancelIsDue) await this.#throwCancelled(point);
        const { progress } = branches;
        const result = await this.askToWait([...missing].slice(0, POSITIONS_IN_A_WAIT));
        for (const entry of result.entries) {
          missing.delete(entry.position);
          ended.set(entry.position, entry);
          branches.progress++;
        }
        if (result.entries.length || history.cancelIsDue) continue;
        // Another branch may be between two operations, with work to do.
        if (result.suspend && !this.parallel) await nextTurn();
        else await sleep(branches.idle ? STILL_MS : pauseMs);
        pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS);
        const still = branches.idle && branches.progress === progress;
        if (result.suspend && still) await branches.suspend();
      }
    } finally {
      branches.waits.delete(missing);
    }
    return ended;
  }

  protected async askToWait(positions: number[]): Promise<OperationResult> {
    return this.accept(await this.attempt.operate({ case: "wait", value: { positions } }));
  }

  async accept(result: OperationResult): Promise<OperationResult> {
    if (result.code) {
      const error = errorOfReport(result);
      if (isRefusal(error, ...PERMANENT_REFUSALS)) throw new PermanentError(error.message);
      await this.#fail(error);
    }
    this.history.note(result.state);
    return result;
  }

  async #throwCancelled(point: Point): Promise<never> {
    this.history.cancelledAt = point.label();
    this.#cancelThrown = true;
    const entry = await this.record(point, { type: EntryType.CANCEL, name: point.label() });
    await this.handOver([entry]);
    throw new CancelledError("the job was cancelled");
  }

  /** Not by throwing it, or the handler might undo its work for a fault that will pass. */
  #fail(error: GyreError): Promise<never> {
    const failure = failureOf(error);
    if (!this.branches.halted) this.attempt.warn(`failed: ${failure.error}`);
    return this.branches.end(failure.error, { case: "failure", value: failure });
  }
}
