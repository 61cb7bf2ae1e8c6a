/** Runs a step, or gives what it gave before. */

import { AsyncLocalStorage } from "node:async_hooks";
import { PermanentError, StepFailedError } from "../errors.js";
import { type Entry, EntryStatus, EntryType } from "../gen/gyre/v1/jobs_pb.js";
import { overLimit } from "../values/checks.js";
import { binaryOf, Data } from "../values/data.js";
import { stringifyJson } from "../values/json.js";
import { wireTime } from "../values/time.js";
import type { Attempt } from "../worker/attempt.js";
import { endingOfFailure, failureOf, isInterruption } from "../worker/failure.js";
import type { ChangeOptions, Point } from "./point.js";
import type { Replay } from "./replay.js";

export interface StepOptions extends ChangeOptions {
  /** After this many failed tries the step rejects with StepFailedError. It may be Infinity. */
  maxAttempts?: number;
}

export interface StepContext {
  /** The same in each try of the step: pass it on as an idempotency key. */
  readonly id: string;
  /** The job's. */
  readonly signal: AbortSignal;
}

type Json<T> = T extends { toJSON(): infer Form }
  ? Form
  : T extends object
    ? { [Field in keyof T]: Json<T[Field]> }
    : T;

/** A step's value as it is read from the history, which is how the first attempt gets it too. */
export type Recorded<T> = 0 extends 1 & T
  ? T
  : T extends ArrayBufferView | ArrayBuffer | Data
    ? Buffer
    : T extends void
      ? null
      : Json<T>;

type StepFunction = (step: StepContext) => unknown;

interface Running {
  readonly replay: Replay;
  readonly point: Point;
  /** What the function has started may outlive it, with its context. */
  over: boolean;
}

/** What is recorded of a try. */
interface Try {
  status: EntryStatus;
  result?: Uint8Array;
  encoding?: string;
  error?: string;
}

/** The signal is made only if it is asked for. */
class Context implements StepContext {
  readonly #attempt: Attempt;

  constructor(
    readonly id: string,
    attempt: Attempt,
  ) {
    this.#attempt = attempt;
  }

  get signal(): AbortSignal {
    return this.#attempt.signal;
  }
}

const running = new AsyncLocalStorage<Running>();

export function refuseInsideStep(replay: Replay, what: string): void {
  const step = running.getStore();
  if (step?.replay !== replay || step.over) return;
  const advice = "since a replay skips that function: move it to the handler";
  throw new PermanentError(`${what} cannot be used inside ${step.point}, ${advice}`);
}

/** The attempt that the caller is a step of. */
export function attemptOfStep(): Attempt | undefined {
  const step = running.getStore();
  return step && !step.over ? step.replay.attempt : undefined;
}

export async function step(
  replay: Replay,
  point: Point,
  fn: StepFunction,
  tries: number | undefined,
): Promise<unknown> {
  await replay.arrive(point);
  let entry = await replay.find(point);
  let cause: unknown;
  if (!entry || entry.status === EntryStatus.PENDING) {
    await replay.makeWay(point);
    if (!entry && replay.history.full) {
      const advice = "Use job.restart to go on with an empty one";
      throw new PermanentError(`${point} cannot run, since the history is at its limit. ${advice}`);
    }
    [entry, cause] = await tryStep(replay, point, fn, tries, entry);
  }
  await replay.handOver([entry]);
  if (entry.status !== EntryStatus.SUCCEEDED) {
    const options = cause === undefined ? undefined : { cause };
    const error = new StepFailedError(`${point} failed: ${entry.error}`, options);
    throw replay.origins.note([entry.position], error);
  }
  return entry.encoding === "json" ? new Data(entry.result).json() : Buffer.from(entry.result);
}

/** Gives the step's entry if that has ended, and what its function threw. */
async function tryStep(
  replay: Replay,
  point: Point,
  fn: StepFunction,
  tries: number | undefined,
  earlier: Entry | undefined,
): Promise<[Entry, unknown]> {
  const { attempt, branches } = replay;
  if (branches.halted) await branches.halt();
  // An entry keeps the name that it had at its first try.
  const { name, occurrence } = earlier ?? point;
  let tried: Try | undefined;
  let cause: unknown;
  const result = await branches.recording(async () => {
    const began = performance.now();
    try {
      tried = encode(await invoke(replay, point, name, fn), attempt.assignment.terms.maxBytes);
    } catch (error) {
      cause = error;
      tried = noteFailure(replay, point, error, tries, earlier?.failures ?? 0);
    }
    if (!tried) return undefined;
    const took = wireTime(performance.now() - began);
    const { status, result, encoding, error } = tried;
    const step = { status, result, encoding, error, took, position: earlier?.position };
    return replay.sendRecord(point, { type: EntryType.STEP, name, occurrence, step });
  });
  if (!result || !tried || tried.status === EntryStatus.PENDING) return branches.halt();
  const entry = await replay.recorded(result);
  // The server does not send a value back.
  if (tried.result) Object.assign(entry, { result: tried.result, encoding: tried.encoding });
  return [entry, cause];
}

async function invoke(replay: Replay, point: Point, name: string, fn: StepFunction) {
  const { attempt, history } = replay;
  const id = `${attempt.assignment.id}/${history.generation}/${name}/${point.occurrence}`;
  const context = new Context(id, attempt);
  const step: Running = { replay, point, over: false };
  const span = attempt.trace?.step(point.name);
  const run = () => running.run(step, fn, context);
  try {
    return await replay.runStep(span ? () => span.run(run) : run);
  } catch (error) {
    const failure = span && failureOf(error);
    if (failure && !failure.snooze) span.fail(error, failure.error);
    throw error;
  } finally {
    step.over = true;
    span?.end();
  }
}

/** Gives what to record of the try, if anything, and ends the attempt if the fault may pass. */
function noteFailure(
  { attempt, branches }: Replay,
  point: Point,
  error: unknown,
  tries: number | undefined,
  failures: number,
): Try | undefined {
  if (attempt.revoked) return undefined;
  const failure = failureOf(error);
  const text = failure.error;
  // As after a crash, the history shows no sign of a try that does not count.
  const counts = !failure.snooze && !isInterruption(attempt, error);
  if (failure.permanent || (counts && failures + 1 >= (tries ?? Infinity))) {
    if (!failure.permanent) attempt.warn(`${point} has failed for the last time`, error);
    return { status: EntryStatus.FAILED, error: text };
  }
  failure.error = `${point}: ${text}`;
  failure.stepHasTries = counts && tries !== undefined;
  if (!branches.over) branches.decide(failure.error, endingOfFailure(attempt, error, failure));
  return counts ? { status: EntryStatus.PENDING, error: text } : undefined;
}

/** Throws PermanentError, since another try would repeat the step's effects to no purpose. */
function encode(value: unknown, limit: number): Try {
  const binary = binaryOf(value);
  let result: Uint8Array;
  try {
    result = binary ?? Buffer.from(stringifyJson(value ?? null));
  } catch (cause) {
    throw new PermanentError(`its value is neither bytes nor JSON: ${cause}`, { cause });
  }
  if (result.length > limit) throw new PermanentError(overLimit("its value", result.length, limit));
  return { status: EntryStatus.SUCCEEDED, result, encoding: binary ? "" : "json" };
}
