/** What the package throws, and what a handler throws to say how its attempt ends. */

import type { JobInfo } from "./values/job-info.js";
import { type Duration, toDelayMs } from "./values/time.js";

/** The base of the errors that come from a server, or from the lack of one. */
export class GyreError extends Error {
  override name = "GyreError";
}

/** No server answered. A request that was under way may or may not have taken effect. */
export class UnavailableError extends GyreError {
  override name = "UnavailableError";
}

/** The server turned the request down. */
export class RefusedError extends GyreError {
  override name = "RefusedError";

  /** @param code The name of a gRPC status, such as "ALREADY_EXISTS". */
  constructor(
    message: string,
    readonly code: string,
  ) {
    super(message);
  }
}

/** There is no such job, limit or schedule, or the finished job is no longer kept. */
export class NotFoundError extends RefusedError {
  override name = "NotFoundError";
}

/** A backlog is full, or a watcher fell too far behind. A later try may succeed. */
export class OverloadedError extends RefusedError {
  override name = "OverloadedError";
}

/** The job that was waited for failed or was cancelled. */
export class JobFailedError extends GyreError {
  override name = "JobFailedError";

  constructor(readonly job: JobInfo) {
    super(`job ${job.id} ${job.status === "cancelled" ? "was cancelled" : `failed: ${job.error}`}`);
  }
}

/** The job had not finished when the wait's timeout passed. It goes on. */
export class WaitTimeoutError extends GyreError {
  override name = "WaitTimeoutError";
}

/** Thrown by a handler, it fails the job, whatever attempts are left. */
export class PermanentError extends Error {
  override name = "PermanentError";
}

/** A call's job failed or was refused. A later attempt would get the same answer. */
export class CallFailedError extends PermanentError {
  override name = "CallFailedError";
}

/** A child that was waited for failed, was cancelled or was refused. */
export class ChildFailedError extends CallFailedError {
  override name = "ChildFailedError";
}

/** A step threw a PermanentError, used up its own attempts, or gave a value that cannot be kept. */
export class StepFailedError extends PermanentError {
  override name = "StepFailedError";
}

/** No signal came in time. That is recorded, so a later attempt would find the same. */
export class ReceiveTimeoutError extends PermanentError {
  override name = "ReceiveTimeoutError";
}

/** The job that a handler signalled has finished, is unknown or has too many unread signals. */
export class SignalFailedError extends PermanentError {
  override name = "SignalFailedError";
}

/** Tells a workflow, once, that it is being cancelled. It may run steps to undo its work. */
export class CancelledError extends Error {
  override name = "CancelledError";
}

/** The reason of `job.signal`: the attempt is over, and nothing more that it does will count. */
export class AttemptEndedError extends Error {
  override name = "AttemptEndedError";
}

/** Thrown by a handler, it fails the attempt and says when to make the next one. */
export class RetryAfter extends Error {
  override name = "RetryAfter";
  readonly delayMs: number;

  constructor(delay: Duration, message = "the handler asked to wait", options?: ErrorOptions) {
    super(message, options);
    this.delayMs = toDelayMs(delay, "delay");
  }
}

/** In the order of the wire's enum, which counts from 1. */
export const SNOOZE_SCOPES = ["job", "group", "kind"] as const;
export type SnoozeScope = (typeof SNOOZE_SCOPES)[number];

/**
 * Thrown by a handler or a step, it puts the job off, and costs it no attempt. With the scope
 * "group" or "kind", no other job of its group or its kind starts until then.
 */
export class Snooze extends Error {
  override name = "Snooze";
  readonly delayMs: number;
  readonly scope: SnoozeScope;

  constructor(delay: Duration, { scope = "job" }: { scope?: SnoozeScope } = {}) {
    if (!SNOOZE_SCOPES.includes(scope)) {
      throw new RangeError(`"${scope}" is not a scope; they are ${SNOOZE_SCOPES.join(", ")}`);
    }
    const delayMs = toDelayMs(delay, "delay");
    super(`the handler snoozed its ${scope} for ${delayMs / 1000} s`);
    this.delayMs = delayMs;
    this.scope = scope;
  }
}
