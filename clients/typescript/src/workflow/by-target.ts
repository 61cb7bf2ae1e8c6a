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
  // Each is in two: under its digest, and under none.
  readonly #unused = new Map<string, Set<Entry>>();

  add(entry: Entry): void {
    for (const name of namesOf(entry)) {
      this.#unused.set(name, (this.#unused.get(name) ?? new Set<Entry>()).add(entry));
    }
  }

  /** The first with that digest or, without one, the first of any. */
  take(job: JobSpec, digest = ""): Entry | undefined {
    const [entry] = this.#unused.get(nameOf(job, digest)) ?? [];
    if (entry) for (const name of namesOf(entry)) this.#unused.get(name)?.delete(entry);
    return entry;
  }
}

function nameOf({ kind, key }: Entry | JobSpec, digest: string): string {
  return `${digest} ${kind} ${key}`;
}

function namesOf(entry: Entry): string[] {
  return [nameOf(entry, digestIn(entry)), nameOf(entry, "")];
}
