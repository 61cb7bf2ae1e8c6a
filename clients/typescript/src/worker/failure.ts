/** Turns what a handler threw into its attempt's Failure. */

import { inspect } from "node:util";
import { create } from "@bufbuild/protobuf";
import { PermanentError, RetryAfter, SNOOZE_SCOPES, Snooze } from "../errors.js";
import { type Failure, FailureSchema } from "../gen/gyre/v1/workers_pb.js";
import { wireTime } from "../values/time.js";
import type { Attempt } from "./attempt.js";
import { type Ending, HAND_BACK } from "./link.js";

// The server keeps no more of an error than this many bytes.
const MAX_ERROR_LENGTH = 2048;
const MAX_TRACEBACK_LENGTH = 16 << 10;
const MAX_STACKS = 20;

/** The error itself, or all those in it if it is an AggregateError. */
export function causesOf(error: unknown): unknown[] {
  const several = error instanceof AggregateError && error.errors.length > 0;
  return several ? error.errors.flatMap(causesOf) : [error];
}

function isDelay(error: unknown): error is RetryAfter | Snooze {
  return error instanceof RetryAfter || error instanceof Snooze;
}

function isDeliberate(error: unknown): error is Error {
  return error instanceof PermanentError || isDelay(error);
}

/**
 * Among several errors, a permanent one counts first, and then the longest delay. It is a snooze
 * only if they all are, or else a fault beside a snooze would be retried for ever.
 */
export function failureOf(error: unknown): Failure {
  const causes = causesOf(error);
  const permanent = causes.some((cause) => cause instanceof PermanentError);
  const [longest] = causes.filter(isDelay).sort((a, b) => b.delayMs - a.delayMs);
  const snoozes = longest instanceof Snooze && causes.every((cause) => cause instanceof Snooze);
  const ranked = [...causes.filter(isDeliberate), ...causes];
  return create(FailureSchema, {
    error: [...new Set(ranked.map(describe))].join("; ").slice(0, MAX_ERROR_LENGTH),
    permanent,
    retryAfter: longest && !permanent ? wireTime(longest.delayMs) : undefined,
    snooze: snoozes ? SNOOZE_SCOPES.indexOf(longest.scope) + 1 : undefined,
  });
}

/** Whatever stopped the worker may well have stopped the handler's child processes too. */
export function isInterruption(attempt: Attempt, error: unknown): boolean {
  return attempt.host.interrupted && !causesOf(error).some(isDeliberate);
}

/** Logs the failure, unless it was asked for. */
export function endingOfFailure(attempt: Attempt, error: unknown, failure: Failure): Ending {
  if (attempt.revoked || isInterruption(attempt, error)) return HAND_BACK;
  if (attempt.trace) attempt.trace.error = error;
  const causes = causesOf(error);
  if (!causes.every(isDelay)) {
    attempt.warn(`failed: ${failure.error}`, causes.every(isDeliberate) ? undefined : error);
  }
  if (!failure.snooze) failure.traceback = tracebackOf(error);
  return { case: "failure", value: failure };
}

/** The stacks of an error and its causes. Their other fields may hold secrets, such as headers. */
function tracebackOf(error: unknown): string {
  try {
    const errors = new Set([error]);
    const stacks: string[] = [];
    for (const each of errors) {
      if (!(each instanceof Error) || stacks.length === MAX_STACKS) continue;
      stacks.push(each.stack ?? String(each));
      errors.add(each.cause);
      if (each instanceof AggregateError) for (const one of each.errors) errors.add(one);
    }
    return stacks.join("\nCaused by: ").slice(-MAX_TRACEBACK_LENGTH);
  } catch {
    return "";
  }
}

function describe(error: unknown): string {
  try {
    if (isDeliberate(error)) return String(error.message || error.name);
    if (typeof error === "string" && error) return error;
    return error instanceof Error ? String(error) : inspect(error);
  } catch {
    return "an error that cannot be shown";
  }
}
