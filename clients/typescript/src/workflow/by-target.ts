import { createHash } from "node:crypto";
import type { Entry, JobSpec } from "../gen/gyre/v1/jobs_pb.js";

/** As in an entry, but in hexadecimal. */
export function digestOf(job: JobSpec): string {
  return createHash("sha256").update(job.payload).digest("hex").slice(0, 32);
}

export function digestIn(entry: Entry): string {
  return Buffer.from(entry.payloadDigest).toString("hex");
}

/** Entries of jobs that have no name, which are matched by kind, key and payload. */
export class ByTarget {
  // Each is in two queues: under its digest, and under none.
  readonly #queues = new Map<string, { entries: Entry[]; next: number }>();
  readonly #taken = new Set<Entry>();

  add(entry: Entry): void {
    for (const name of namesOf(entry)) {
      const queue = this.#queues.get(name) ?? { entries: [], next: 0 };
      queue.entries.push(entry);
      this.#queues.set(name, queue);
    }
  }

  /** The first with that digest or, without one, the first of any. */
  take(job: JobSpec, digest = ""): Entry | undefined {
    const queue = this.#queues.get(nameOf(job, digest));
    while (queue && queue.next < queue.entries.length) {
      const entry = queue.entries[queue.next++];
      if (entry && !this.#taken.has(entry)) {
        this.#taken.add(entry);
        return entry;
      }
    }
    return undefined;
  }
}

function nameOf({ kind, key }: Entry | JobSpec, digest: string): string {
  return `${digest} ${kind} ${key}`;
}

function namesOf(entry: Entry): string[] {
  return [nameOf(entry, digestIn(entry)), nameOf(entry, "")];
}
