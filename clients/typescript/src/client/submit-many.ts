import { GyreError, JobFailedError, RefusedError } from "../errors.js";
import { abortable, deferred, handled, ignore } from "../promises.js";
import type { CallOptions } from "../transport/calls.js";
import type { JobInfo } from "../values/job-info.js";
import type { JobOptions } from "../values/job-spec.js";
import type { Input, KindName, PayloadOf } from "../values/kinds.js";
import { rowOf } from "./job-rows.js";
import type { Requests } from "./requests.js";
import { type Sender, Submitter } from "./submitter.js";

// How far the input is read ahead of the results that have been given.
const WINDOW_JOBS = 4096;
const WINDOW_BYTES = 16 << 20;

/** A job to submit. */
export type JobSpec<K, Name extends KindName<K> = KindName<K>> = {
  [Each in Name]: JobOptions & { kind: Each } & (undefined extends PayloadOf<K, Each>
      ? { payload?: Input<PayloadOf<K, Each>> }
      : { payload: Input<PayloadOf<K, Each>> });
}[Name];

export interface SubmitManyOptions extends CallOptions {
  /** Gives each job once it has succeeded, and not as soon as it is on disk. */
  wait?: boolean;
  /** Gives the error of a job that is refused or fails in that job's place, and goes on. */
  returnErrors?: boolean;
}

export type Source<T> = Iterable<T> | AsyncIterable<T>;
export type AnySpec = JobOptions & { kind: string; payload?: unknown };

/** Reads the input beside the consumer, so that a slow source holds back no result. */
export async function* submitMany(
  requests: Requests,
  spareSenders: Sender[],
  jobs: Source<AnySpec>,
  { wait = false, returnErrors = false, signal }: SubmitManyOptions,
): AsyncGenerator<JobInfo | GyreError, void> {
  signal?.throwIfAborted();
  const submitter = new Submitter(
    () => requests.tries(),
    { wait, independent: false },
    spareSenders.pop(),
  );
  const window: { answer: Promise<JobInfo>; size: number }[] = [];
  let bytes = 0;
  let reading = true;
  let stopped = false;
  let wakeReader = ignore;
  let wakeConsumer = ignore;

  function add(job: AnySpec): Promise<void> | undefined {
    const row = rowOf(job.kind, job.payload, job);
    window.push({ answer: handled(submitter.add(row)), size: row.size });
    bytes += row.size;
    wakeConsumer();
    if (window.length < WINDOW_JOBS && bytes < WINDOW_BYTES) return undefined;
    return new Promise((resolve) => {
      wakeReader = resolve;
    });
  }

  async function read(): Promise<void> {
    try {
      for await (const job of jobs) {
        const room = stopped ? undefined : add(job);
        if (room) await room;
        if (stopped) return;
      }
    } finally {
      reading = false;
      wakeConsumer();
    }
  }

  const input = handled(read());
  try {
    while (reading || window.length) {
      const oldest = window.shift();
      if (!oldest) {
        const more = deferred();
        wakeConsumer = more.resolve;
        await abortable(more.promise, signal);
        continue;
      }
      bytes -= oldest.size;
      if (window.length < WINDOW_JOBS && bytes < WINDOW_BYTES) wakeReader();
      let answer: JobInfo | GyreError;
      try {
        answer = await abortable(oldest.answer, signal);
        if (wait && answer.status !== "succeeded") throw new JobFailedError(answer);
      } catch (error) {
        const ofTheJob = error instanceof RefusedError || error instanceof JobFailedError;
        if (!returnErrors || !ofTheJob) throw error;
        answer = error;
      }
      yield answer;
    }
    // The jobs that came before a fault in the input have had their results.
    await input;
  } finally {
    stopped = true;
    wakeReader();
    submitter.abandon(new GyreError("the iteration has ended"));
    spareSenders.push(submitter.sender);
  }
}
