/** Tells which unfinished jobs a worker's code would break. It only reads from the server. */

import { Client } from "../client/client.js";
import { historyPages } from "../client/histories.js";
import { NotFoundError } from "../errors.js";
import { type Entry, type HistoryState, Jobs } from "../gen/gyre/v1/jobs_pb.js";
import { handled, within } from "../promises.js";
import { NO_BYTES } from "../values/data.js";
import type { JobInfo } from "../values/job-info.js";
import type { Kinds } from "../values/kinds.js";
import { type AnyHandler, Execution } from "../worker/execution.js";
import { runHandler } from "../worker/running.js";
import type { Worker } from "../worker/worker.js";
import { mustBeReached } from "../workflow/history.js";
import { DryRun, Playback } from "./dry-run.js";

const AT_A_TIME = 16;
const REPLAY_MS = 60_000;
// Only a worker is told the server's limit. Whatever a history holds has passed it.
const TERMS = { maxBytes: 1 << 30, workflows: true };

export interface Verdict {
  readonly job: JobInfo;
  readonly word: "ok" | "mismatch" | "fails" | "unknown";
  readonly reason: string;
}

/**
 * Replays the history of every unfinished job of the worker's kinds that has one. It runs no step
 * and changes nothing. It asks the worker's own server, unless it is given another.
 */
export async function* check<K extends Kinds<K>>(
  worker: Worker<K>,
  { server = worker.endpoint.server }: { server?: string } = {},
): AsyncGenerator<Verdict, void> {
  const client = new Client({ ...worker.endpoint, server });
  const ahead: Promise<Verdict[]>[] = [];
  try {
    for (const [kind, handler] of worker.handlers) {
      // In one pass, since a job could slip between the lists of two statuses.
      for await (const job of client.list({ kind })) {
        if (!job.finished) ahead.push(handled(judge(client, handler, job.id)));
        if (ahead.length >= AT_A_TIME) yield* (await ahead.shift()) ?? [];
      }
    }
    for (const verdicts of ahead) yield* await verdicts;
  } finally {
    client.close();
  }
}

/** One verdict, or none if there is nothing to replay. */
async function judge(client: Client, handler: AnyHandler, id: string): Promise<Verdict[]> {
  try {
    for (;;) {
      const pages = [];
      for await (const page of historyPages(client.requests, id)) pages.push(page);
      const entries = pages.flatMap((page) => page.entries);
      const last = pages.at(-1)?.state;
      if (!last || !entries.some(mustBeReached)) return [];
      const job = await client.get(id);
      if (job.finished) return [];
      // After a restart or a rewind, the payload and the pages would not belong together.
      const now = await client.requests.ask(Jobs.method.history, { id, position: entries.length });
      if (now.state?.generation !== pages[0]?.state?.generation) continue;
      const state = job.key ? (await client.state(job.kind, job.key)).data.bytes : NO_BYTES;
      const history = { ...last, entries: entries.length, full: false, cancelling: false };
      return [{ job, ...(await dryRun(handler, job, state, history, entries)) }];
    }
  } catch (error) {
    // It has finished and expired meanwhile.
    if (error instanceof NotFoundError) return [];
    throw error;
  }
}

async function dryRun(
  handler: AnyHandler,
  job: JobInfo,
  state: Uint8Array,
  history: HistoryState,
  entries: Entry[],
): Promise<Omit<Verdict, "job">> {
  const own = { lease: job.id, payload: job.payload.bytes, attempt: Math.max(job.attempt, 1) };
  const playback = new Playback(
    { ...job, ...own, state, history, delayed: false, terms: TERMS },
    entries,
  );
  void runHandler.call({ execution: new Execution(playback.attempt, DryRun) }, handler);
  if (!(await within(REPLAY_MS, playback.ending.promise))) {
    const reason = `the replay took more than ${REPLAY_MS / 1000} s`;
    playback.attempt.revoke(reason);
    return { word: "unknown", reason };
  }
  const ending = await playback.ending.promise;
  if (ending.case !== "failure") return { word: "ok", reason: "" };
  const { snooze, mismatch, error = "" } = ending.value;
  if (snooze) {
    return { word: "unknown", reason: "the handler snoozed before it had reached every entry" };
  }
  const { guess } = playback;
  const reason = guess ? `${error} (if ${guess} gives nothing)` : error;
  return { word: mismatch ? "mismatch" : guess ? "unknown" : "fails", reason };
}
