import type { WhyResponse } from "../gen/gyre/v1/jobs_pb.js";
import { type JobInfo, jobInfo } from "../values/job-info.js";
import { dateOf } from "../values/time.js";

// In the order of the wire's enum. The first also stands for those that a newer server adds.
const REASONS = [
  "unknown",
  "finished",
  "running",
  "blocked",
  "no_worker",
  "no_slot",
  "paused",
  "limited",
  "snoozed",
  "scheduled",
  "retrying",
  "waiting",
] as const;

/** What a job is waiting for. `reason` says which of the fields after `explanation` are set. */
export interface Why {
  readonly job: JobInfo;
  readonly reason: (typeof REASONS)[number];
  /** A sentence for people to read. */
  readonly explanation: string;
  /** The ids of the jobs that it waits for. */
  readonly jobs: readonly string[];
  readonly signals: readonly string[];
  readonly until: Date | undefined;
  readonly limit: string;
  /** This and `group` are as in the Hold that it is under. */
  readonly kind: string;
  readonly group: string | undefined;
}

export function whyOf(answer: WhyResponse): Why {
  const { explanation, jobs, signals, limit, kind, group } = answer;
  const reason = REASONS[answer.reason] ?? "unknown";
  const until = answer.until && dateOf(answer.until);
  return {
    job: jobInfo(answer.job),
    reason,
    explanation,
    jobs,
    signals,
    until,
    limit,
    kind,
    group,
  };
}
