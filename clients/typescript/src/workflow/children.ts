import { ChildFailedError, PermanentError } from "../errors.js";
import { type Entry, EntryStatus, EntryType, type JobSpec } from "../gen/gyre/v1/jobs_pb.js";
import { overLimit } from "../values/checks.js";
import { Data } from "../values/data.js";
import { type JobOptions, sizeOfSpec } from "../values/job-spec.js";
import type { Untyped } from "../values/kinds.js";
import { digestIn, digestOf } from "./by-target.js";
import { adviseNewName, type ChangeOptions, describe, type Point } from "./point.js";
import type { NewEntry, Replay } from "./replay.js";
import { refuseInsideStep } from "./steps.js";
import { checkPayload } from "./waits.js";

export interface SpawnOptions
  extends Omit<JobOptions, "idempotencyKey" | "debounce">,
    ChangeOptions {
  /** Without one, a replay knows the child by its kind, key and payload. */
  name?: string;
  /** The child is not cancelled with its parent. */
  detach?: boolean;
}

/** A job that a handler has spawned. */
export class Child<Result = Untyped> {
  /** Empty if the server refused the job. */
  readonly id: string;
  /** @internal The latest that is known of it. */
  entry: Entry;
  /** @internal */
  readonly replay: Replay;
  /** @internal */
  readonly exempt: boolean;

  /** @internal */
  constructor(replay: Replay, entry: Entry, exempt: boolean) {
    this.id = entry.job;
    this.entry = entry;
    this.replay = replay;
    this.exempt = exempt;
  }

  /** Waits for it to end. Rejects with ChildFailedError unless it succeeded. */
  result(): Promise<Data<Result>> {
    refuseInsideStep(this.replay, "child.result");
    return this.replay.track(join(this.replay, [this]).then(() => new Data(this.entry.result)));
  }

  /** Cancels it, unless it has ended. */
  cancel(): Promise<void> {
    refuseInsideStep(this.replay, "child.cancel");
    return this.replay.track(cancel(this));
  }

  toString(): string {
    return this.entry.name ? describe(this.entry) : `the child of kind "${this.entry.kind}"`;
  }
}

export async function spawn(replay: Replay, job: JobSpec, options: SpawnOptions): Promise<Child> {
  const { name, was, detach } = options;
  if (name === undefined && was !== undefined) {
    throw new TypeError("was is for a child that has a name");
  }
  const type = EntryType.CHILD;
  const point =
    name === undefined
      ? replay.points.unnamed(type, job.kind, `a child of kind "${job.kind}"`, true)
      : replay.points.named(type, name, options);
  checkPayload(replay, point, job.payload);
  const [size, limit] = [sizeOfSpec(job), replay.attempt.maxMessageBytes];
  if (size > limit) throw new PermanentError(overLimit(`${point}`, size, limit));
  await replay.arrive(point);
  const digest = digestOf(job);
  let entry = await (name ? replay.find(point) : replay.findChild(point, job, digest));
  if (!entry) {
    await replay.makeWay(point);
    const occurrence = name ? point.occurrence : 0;
    entry = await recordChild(replay, point, {
      type,
      name,
      occurrence,
      job,
      detached: Boolean(detach),
    });
  } else if (name && (target(entry) !== target(job) || digestIn(entry) !== digest)) {
    const [before, now] = [target(entry), target(job)];
    const change = before === now ? "another payload" : `${before}, and now has ${now}`;
    await replay.mismatch(
      `${describe(entry)} was spawned with ${change}. Give the new child ${adviseNewName(entry)}`,
    );
  }
  await replay.handOver([entry], "started");
  return new Child(replay, entry, point.exempt);
}

async function recordChild(
  replay: Replay,
  point: Point,
  child: NewEntry & { job: JobSpec },
): Promise<Entry> {
  const { trace } = replay.attempt;
  const span = replay.branches.halted ? undefined : trace?.send(child.job);
  try {
    const entry = await replay.record(point, child);
    trace?.sent(span, entry.job, entry.job ? undefined : new ChildFailedError(entry.error));
    return entry;
  } catch (error) {
    trace?.sent(span, undefined, error);
    throw error;
  }
}

export async function join(replay: Replay, children: Child[], exempt = false): Promise<Data[]> {
  for (const child of children) checkChild(replay, child);
  const point = replay.points.unnamed(
    "wait",
    String(children[0]?.entry.position ?? ""),
    `the wait for ${children.length === 1 ? children[0] : `${children.length} children`}`,
    exempt || children.every((child) => child.exempt),
  );
  await replay.arrive(point);
  const pending = children.filter(({ entry }) => entry.status === EntryStatus.PENDING);
  if (pending.length) {
    point.exempt ||= pending.every((child) => child.exempt);
    await replay.makeWay(point);
    const ended = await replay.wait(point, pending.map(positionOf));
    for (const child of pending) child.entry = ended.get(positionOf(child)) ?? child.entry;
  }
  const entries = children.map(({ entry }) => entry);
  if (replay.history.cancelIsDue) {
    // The job's cancellation has reached its children. The handler should hear of the cause.
    const hit = entries.some(({ status }) => status === EntryStatus.CANCELLED);
    if (!(await replay.isBehind(hit))) await replay.makeWay(point);
  }
  await replay.handOver(entries);
  const failed = children.filter(({ entry }) => entry.status !== EntryStatus.SUCCEEDED);
  if (failed[0]) throw replay.origins.note(failed.map(positionOf), errorOf(failed[0]));
  return entries.map(({ result }) => new Data(result));
}

export function checkChild(replay: Replay, child: unknown): asserts child is Child {
  if (!(child instanceof Child)) throw new TypeError("expected a child: await job.spawn for it");
  if (child.replay !== replay) throw new TypeError(`${child} was spawned by another attempt`);
}

export function positionOf(child: Child): number {
  return child.entry.position;
}

async function cancel(child: Child): Promise<void> {
  const { attempt, branches } = child.replay;
  if (branches.halted) await branches.halt();
  const action = { case: "cancelChild", value: positionOf(child) } as const;
  await child.replay.accept(await branches.recording(() => attempt.operate(action)));
  if (branches.halted) await branches.halt();
}

function target({ kind, key }: Entry | JobSpec): string {
  return `kind "${kind}"${key && ` and key "${key}"`}`;
}

function errorOf(child: Child): ChildFailedError {
  const { job, status, error } = child.entry;
  if (!job) return new ChildFailedError(`${child} was refused: ${error}`);
  const how = status === EntryStatus.CANCELLED ? "was cancelled" : `failed: ${error}`;
  return new ChildFailedError(`${child}: job ${job} ${how}`);
}
