/** What a client reads of a workflow. */

import {
  type Entry as EntryMessage,
  type HistoryResponse,
  Jobs,
  type TreeResponse,
} from "../gen/gyre/v1/jobs_pb.js";
import type { CallOptions } from "../transport/calls.js";
import { Data } from "../values/data.js";
import { type JobInfo, jobInfo } from "../values/job-info.js";
import { dateOf } from "../values/time.js";
import type { Requests } from "./requests.js";

// In the order of the wire's enums, which count from 1.
const TYPES = ["step", "sleep", "receive", "first", "child", "call", "signal", "cancel"] as const;
const STATUSES = ["pending", "succeeded", "failed", "cancelled"] as const;

/** One thing that a job has done or waited for. */
export interface Entry {
  readonly position: number;
  readonly type: (typeof TYPES)[number] | "unknown";
  readonly name: string;
  readonly occurrence: number;
  readonly status: (typeof STATUSES)[number];
  readonly started: Date;
  readonly finished: Date | undefined;
  readonly due: Date | undefined;
  readonly result: Data;
  readonly error: string;
  /** How many tries of a step have failed. */
  readonly failures: number;
  /** The id of the job that was spawned, called or signalled. */
  readonly job: string;
  readonly kind: string;
  readonly key: string;
}

/** A job, and those that it spawned or called. */
export interface Tree {
  readonly job: JobInfo;
  /** Of its entry in its parent's history. */
  readonly name: string;
  readonly detached: boolean;
  readonly children: Tree[];
  /** The whole tree was too large for one answer, so some of its jobs are left out. */
  readonly truncated: boolean;
}

export async function* historyPages(
  requests: Requests,
  id: string,
  options?: CallOptions,
): AsyncGenerator<HistoryResponse> {
  for (let position = 0; ; ) {
    const page = await requests.ask(Jobs.method.history, { id, position }, options);
    yield page;
    position = (page.entries.at(-1)?.position ?? Infinity) + 1;
    if (position >= (page.state?.entries ?? 0)) return;
  }
}

export function entryOf(entry: EntryMessage): Entry {
  const { position, name, occurrence, error, failures, job, kind, key } = entry;
  return {
    position,
    type: TYPES[entry.type - 1] ?? "unknown",
    name,
    occurrence,
    status: STATUSES[entry.status - 1] ?? "pending",
    started: dateOf(entry.started),
    finished: entry.finished && dateOf(entry.finished),
    due: entry.due && dateOf(entry.due),
    result: new Data(entry.result),
    error,
    failures,
    job,
    kind,
    key,
  };
}

export function treeOf({ nodes, truncated }: TreeResponse): Tree {
  const path: Tree[] = [];
  for (const { job, name, detached, depth } of nodes) {
    const tree: Tree = { job: jobInfo(job), name, detached, children: [], truncated };
    path.length = depth;
    path.at(-1)?.children.push(tree);
    path.push(tree);
  }
  if (!path[0]) throw new TypeError("the server's answer has no job");
  return path[0];
}
