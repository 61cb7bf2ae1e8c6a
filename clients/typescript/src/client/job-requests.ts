/** The requests about one job that take more than sending them again. */

import { JobFailedError, UnavailableError, WaitTimeoutError } from "../errors.js";
import { Jobs } from "../gen/gyre/v1/jobs_pb.js";
import { onAbort, within } from "../promises.js";
import { type CallOptions, callUnary } from "../transport/calls.js";
import { isRefusal, mayHaveArrived } from "../transport/status.js";
import { checkCount } from "../values/checks.js";
import { type JobInfo, jobInfo } from "../values/job-info.js";
import { type Duration, toMs } from "../values/time.js";
import { type Requests, reportedJob } from "./requests.js";
import type { Waiter } from "./waiter.js";

// A shorter wait may end before any answer could have come, so the server gets this long to say
// whether the job has finished.
const LOOK_MS = 1000;
// The same for a timeout of 0, where that is all that the caller asks.
const POLL_MS = 5000;
const ID_LENGTH = 16;

export interface WaitOptions extends CallOptions {
  /** By default none. With 0 it only asks whether the job has finished. */
  timeout?: Duration;
}

export async function wait(
  requests: Requests,
  waiter: Waiter,
  id: string,
  options: WaitOptions,
): Promise<JobInfo> {
  const ms = toMs(options.timeout ?? Infinity, "timeout");
  const look = async (signal?: AbortSignal) =>
    jobInfo((await requests.ask(Jobs.method.get, { id }, { signal })).job);
  const finish = (signal?: AbortSignal) =>
    requests.repeat({ signal }, (tries) => waiter.wait(tries, id));
  // What is too long for an id is refused alone, since it could break a stream that others share.
  let job =
    ms > 0 ? await limited(ms, options.signal, id.length > ID_LENGTH ? look : finish) : undefined;
  if (!job && ms < LOOK_MS) job = await limited(ms > 0 ? LOOK_MS : POLL_MS, options.signal, look);
  if (!job?.finished) throw new WaitTimeoutError(`job ${id} has not finished yet`);
  if (job.status !== "succeeded") throw new JobFailedError(job);
  return job;
}

async function limited<T>(
  ms: number,
  signal: AbortSignal | undefined,
  request: (signal: AbortSignal | undefined) => Promise<T>,
): Promise<T | undefined> {
  if (ms === Infinity) return request(signal);
  signal?.throwIfAborted();
  const controller = new AbortController();
  const forget = onAbort(signal, () => controller.abort(signal?.reason));
  const answer = request(controller.signal);
  try {
    if (await within(ms, answer)) return await answer;
    controller.abort();
    return undefined;
  } finally {
    forget();
  }
}

export function retry(requests: Requests, id: string, options?: CallOptions): Promise<JobInfo> {
  return requests.repeat(options, async (tries, inDoubt) => {
    try {
      return reportedJob(await callUnary(tries, Jobs.method.retry, { ids: [id] }));
    } catch (error) {
      if (!inDoubt || !isRefusal(error, "FAILED_PRECONDITION")) throw error;
      // The try that went unanswered has already put the job back in its queue.
      return jobInfo((await callUnary(tries, Jobs.method.get, { id })).job);
    }
  });
}

export async function rewind(
  requests: Requests,
  id: string,
  to: string | number,
  options?: CallOptions,
): Promise<JobInfo> {
  const request = typeof to === "string" ? { id, to } : { id, position: checkCount(to, "to") };
  const tries = requests.tries(options);
  for (;;) {
    try {
      const { job } = await callUnary(tries, Jobs.method.rewind, request);
      tries.answered();
      return jobInfo(job);
    } catch (error) {
      // A second rewind would forget more than the caller asked for.
      if (error instanceof Error && mayHaveArrived(error)) {
        await tries.pause(error);
        throw new UnavailableError(`the job may or may not have been rewound: ${error.message}`);
      }
      await tries.pauseOrThrow(error);
    }
  }
}
