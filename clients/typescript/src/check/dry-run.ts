/** Replays a job's history against a handler, with no server behind it and no step run. */

import { create } from "@bufbuild/protobuf";
import {
  type Entry,
  EntrySchema,
  EntryStatus,
  EntryType,
  type JobSpec,
  JobStatus,
  ReportSchema,
} from "../gen/gyre/v1/jobs_pb.js";
import { OperationResultSchema } from "../gen/gyre/v1/workers_pb.js";
import { deferred, ignore } from "../promises.js";
import { Attempt, type Host } from "../worker/attempt.js";
import {
  type Action,
  type Answer,
  type Assignment,
  type Ending,
  HAND_BACK,
  keyOfQuestion,
  type LeaseKey,
  type Question,
} from "../worker/link.js";
import { NotePacer } from "../worker/notes.js";
import { ByTarget, digestOf } from "../workflow/by-target.js";
import type { Point } from "../workflow/point.js";
import { Replay } from "../workflow/replay.js";

const STATUS_OF_CALL = new Map([
  [EntryStatus.FAILED, JobStatus.FAILED],
  [EntryStatus.CANCELLED, JobStatus.CANCELLED],
]);

/** Stands in for the server, for one attempt. What the history lacks succeeds, and is empty. */
export class Playback implements Host {
  readonly logger = { warn: ignore };
  readonly pacer = new NotePacer(() => false);
  readonly note = ignore;
  readonly interrupted = false;
  readonly attempt: Attempt;
  readonly ending = deferred<Ending>();
  /** The first thing that the handler was told which may turn out otherwise. */
  guess = "";
  readonly #calls = new ByTarget();

  constructor(
    assignment: Assignment,
    private readonly entries: Entry[],
  ) {
    this.attempt = new Attempt(assignment, this);
    for (const entry of entries) if (entry.type === EntryType.CALL) this.#calls.add(entry);
  }

  ask(_: LeaseKey, question: Question): void {
    const answer =
      question.type === "call"
        ? this.#call(question.job)
        : create(OperationResultSchema, { entries: this.#operate(question.action) });
    // As from a server, or a handler that loops could never be timed out.
    setImmediate(() => this.attempt.answer(keyOfQuestion(question), answer));
  }

  finish(_: LeaseKey, ending: Ending): void {
    this.ending.resolve(ending);
  }

  #operate(action: Action): Entry[] {
    if (action.case === "read") return this.entries.slice(action.value);
    if (action.case === "wait") {
      return (action.value.positions ?? []).flatMap((at) => this.entries[at] ?? []).map(ended);
    }
    if (action.case !== "record") return [];
    const { type, name, job, signals, children } = action.value;
    const [position, status] = [this.entries.length, EntryStatus.PENDING];
    const fields = { position, status, type, name, kind: job?.kind, signals, children };
    const entry = ended(create(EntrySchema, fields));
    this.entries.push(entry);
    return [entry];
  }

  #call(job: JobSpec): Answer {
    const entry = this.#calls.take(job, digestOf(job)) ?? this.#calls.take(job);
    const { status = EntryStatus.PENDING, job: id, result, error } = entry ?? {};
    if (status === EntryStatus.PENDING) this.guess ||= `a call to "${job.kind}"`;
    const ending = STATUS_OF_CALL.get(status) ?? JobStatus.SUCCEEDED;
    return create(ReportSchema, { job: { id, kind: job.kind, status: ending, result, error } });
  }
}

/** It hands the job back as soon as the code has reached every entry, so nothing new runs. */
export class DryRun extends Replay {
  override async handOver(...given: Parameters<Replay["handOver"]>): Promise<void> {
    await this.#stopAtTheEnd();
    await super.handOver(...given);
  }

  override async makeWay(point: Point): Promise<void> {
    await super.makeWay(point);
    await this.#stopAtTheEnd();
    const { host } = this.attempt;
    if (host instanceof Playback) host.guess ||= String(point);
  }

  override async runStep(): Promise<unknown> {
    return null;
  }

  async #stopAtTheEnd(): Promise<void> {
    if (await this.isBehind(false)) return;
    await this.branches.end("the history has been replayed", HAND_BACK);
  }
}

function ended(entry: Entry): Entry {
  if (entry.status !== EntryStatus.PENDING) return entry;
  const [[signal], [child]] = [entry.signals, entry.children];
  let { winner } = entry;
  if (entry.type === EntryType.FIRST && signal) winner = { case: "signal", value: signal };
  else if (child !== undefined) winner = { case: "child", value: child };
  return { ...entry, status: EntryStatus.SUCCEEDED, winner };
}
