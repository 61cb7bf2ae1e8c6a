/** Timers, signals and restarts. */

import { PermanentError, ReceiveTimeoutError, SignalFailedError } from "../errors.js";
import { type Entry, EntryStatus, type EntryType } from "../gen/gyre/v1/jobs_pb.js";
import { overLimit } from "../values/checks.js";
import { Data } from "../values/data.js";
import { type Duration, toDelayMs, wireDate, wireTime } from "../values/time.js";
import type { Ending } from "../worker/link.js";
import type { Point } from "./point.js";
import type { NewEntry, Replay } from "./replay.js";

export async function sleep(replay: Replay, point: Point, time: Duration | Date): Promise<void> {
  await ended(replay, point, { timer: timerOf(time) });
}

export async function receive(replay: Replay, point: Point, timeout?: Duration): Promise<Data> {
  const entry = await ended(replay, point, { timer: timeoutOf(timeout) });
  if (entry.status === EntryStatus.SUCCEEDED) return new Data(entry.result);
  const error = new ReceiveTimeoutError(`no signal "${entry.name}" came in time`);
  throw replay.origins.note([entry.position], error);
}

export async function sendSignal(
  replay: Replay,
  point: Point,
  to: string,
  payload: Uint8Array,
): Promise<void> {
  checkPayload(replay, point, payload);
  const entry = await ended(replay, point, { to, payload });
  if (entry.status === EntryStatus.SUCCEEDED) return;
  const error = new SignalFailedError(`${point} to job ${to} was refused: ${entry.error}`);
  throw replay.origins.note([entry.position], error);
}

export async function restart(replay: Replay, success: Ending): Promise<never> {
  const point = replay.points.unnamed("restart", "", "a restart", false);
  await replay.arrive(point);
  await replay.makeWay(point);
  return replay.branches.end("the job restarts", success);
}

export function timeoutOf(time: Duration | Date | undefined): NewEntry["timer"] {
  return time === undefined || time === Infinity ? undefined : timerOf(time);
}

function timerOf(time: Duration | Date): NewEntry["timer"] {
  if (time instanceof Date) return { case: "at", value: wireDate(time, "the time") };
  return { case: "delay", value: wireTime(toDelayMs(time, "the duration")) };
}

/** The server checks it too, but only of a payload that fits in a message. */
export function checkPayload({ attempt }: Replay, point: Point, { length }: Uint8Array): void {
  const limit = attempt.assignment.terms.maxBytes;
  if (length > limit) throw new PermanentError(overLimit(`the payload of ${point}`, length, limit));
}

async function ended(replay: Replay, point: Point, details: NewEntry): Promise<Entry> {
  await replay.arrive(point);
  return seeThrough(replay, point, details, await replay.find(point));
}

/** Records the entry unless there is one, and waits for it while it is pending. */
export async function seeThrough(
  replay: Replay,
  point: Point,
  details: NewEntry,
  found: Entry | undefined,
): Promise<Entry> {
  if (!found || found.status === EntryStatus.PENDING) await replay.makeWay(point);
  const { name, occurrence } = point;
  const type = point.type as EntryType;
  let entry = found ?? (await replay.record(point, { ...details, type, name, occurrence }));
  if (entry.status === EntryStatus.PENDING) {
    entry = (await replay.wait(point, [entry.position])).get(entry.position) ?? entry;
  }
  await replay.handOver([entry]);
  return entry;
}
