import type { Client } from "../client/client.js";
import { NotFoundError } from "../errors.js";
import type { JobInfo } from "../values/job-info.js";

/** One look at a server's unfinished jobs, to tell whether any will move on by itself. */
export class Survey {
  readonly #jobs = new Map<string, JobInfo>();
  /** The kinds and groups whose queued jobs are held back, and until when. */
  readonly #held = new Map<string, Date | undefined>();

  /** @param served Kinds whose worker may not have connected yet. */
  constructor(
    private readonly client: Client,
    private readonly now: Date,
    private readonly served: ReadonlySet<string>,
  ) {}

  /** Equal for two surveys that saw the same. */
  get summary(): string {
    return JSON.stringify([...this.#jobs.values()]);
  }

  /** When the next job is due, in milliseconds since 1970. */
  get nextDue(): number {
    const times = [...this.#held.values(), ...[...this.#jobs.values()].map((j) => j.nextAttempt)];
    return times.reduce((soonest, time) => Math.min(soonest, time?.getTime() ?? soonest), Infinity);
  }

  async findMoving(): Promise<JobInfo | undefined> {
    for await (const job of this.client.list()) if (!job.finished) this.#jobs.set(job.id, job);
    for (const job of this.#jobs.values()) {
      try {
        if (await this.#moves(job)) return job;
      } catch (error) {
        if (error instanceof NotFoundError) return job;
        throw error;
      }
    }
    return undefined;
  }

  async #moves(job: JobInfo): Promise<boolean> {
    if (job.status === "running" || (job.nextAttempt && job.nextAttempt <= this.now)) return true;
    if (job.status === "queued") {
      return (!job.unserved || this.served.has(job.kind)) && !(await this.#isHeld(job));
    }
    if (job.status !== "waiting") return false;
    // News may be on its way to or from another job.
    for await (const { status, type, job: other } of this.client.history(job)) {
      const travels = type === "signal" || (type === "child" && !this.#jobs.has(other));
      if (status === "pending" && travels) return true;
    }
    return false;
  }

  /** A limit on concurrency does not count, since its jobs are running. */
  async #isHeld(job: JobInfo): Promise<boolean> {
    const name = `${job.kind} ${job.group}`;
    if (!this.#held.has(name)) {
      const why = await this.client.why(job);
      const timed = why.job.status === "queued" && why.until && why.until > this.now;
      if (timed || why.reason === "paused") this.#held.set(name, why.until);
    }
    return this.#held.has(name);
  }
}
