import { UnavailableError } from "../errors.js";
import { Jobs, type Report } from "../gen/gyre/v1/jobs_pb.js";
import { type Deferred, deferred, onAbort } from "../promises.js";
import { callDuplex, type Duplex } from "../transport/calls.js";
import { BATCH_ITEMS, IDLE_MS } from "../transport/limits.js";
import { errorOfReport } from "../transport/status.js";
import { Tries } from "../transport/tries.js";
import { type JobInfo, jobInfo } from "../values/job-info.js";
import type { Batch } from "./batches.js";

// The server forgets a wait only when its job finishes or its stream ends.
const MAX_ABANDONED = 1000;

/** Has waits share a stream, which costs each a fraction of a call of its own. */
export class Waiter {
  #stream: WaitStream | undefined;

  /** One try at getting a job once it has finished. */
  wait(tries: Tries, id: string): Promise<JobInfo> {
    tries.begin();
    if (!this.#stream?.takesMore) this.#stream = new WaitStream(new Tries(tries.connection, 0));
    return this.#stream.add(id, tries.signal);
  }
}

/** A SubmitStream that submits nothing, and only asks for outcomes. */
class WaitStream {
  readonly #call: Duplex<Batch>;
  readonly #waits = new Map<number, Deferred<JobInfo>>();
  readonly #idle = setTimeout(() => this.#endIfIdle(), IDLE_MS);
  #unsent: [sequence: number, id: string][] = [];
  #nextSequence = 0;
  #abandoned = 0;
  #ended = false;

  constructor(tries: Tries) {
    this.#call = callDuplex(tries, Jobs.method.submitStream, ({ reports }) => {
      for (const report of reports) this.#answer(report);
    });
    void this.#call.ended.then((error = new UnavailableError("the server ended the stream")) => {
      this.#ended = true;
      clearTimeout(this.#idle);
      for (const wait of this.#waits.values()) wait.reject(error);
      this.#waits.clear();
    });
  }

  get takesMore(): boolean {
    return !this.#ended && this.#abandoned < MAX_ABANDONED;
  }

  add(id: string, signal: AbortSignal | undefined): Promise<JobInfo> {
    const sequence = this.#nextSequence++;
    const wait = deferred<JobInfo>();
    this.#waits.set(sequence, wait);
    if (this.#unsent.push([sequence, id]) === 1) setImmediate(() => this.#flush());
    if (!signal) return wait.promise;
    const abandon = () => {
      if (this.#take(sequence)) this.#abandoned++;
      wait.reject(signal.reason);
    };
    return wait.promise.finally(onAbort(signal, abandon));
  }

  #flush(): void {
    const unsent = this.#unsent;
    this.#unsent = [];
    for (let start = 0; start < unsent.length && !this.#ended; start += BATCH_ITEMS) {
      const resumeWaits = Object.fromEntries(unsent.slice(start, start + BATCH_ITEMS));
      this.#call.write({ resumeWaits });
    }
  }

  #answer(report: Report): void {
    const wait = this.#take(Number(report.sequence));
    if (!wait) this.#abandoned--;
    else if (report.code) wait.reject(errorOfReport(report));
    else wait.resolve(jobInfo(report.job));
  }

  #take(sequence: number): Deferred<JobInfo> | undefined {
    const wait = this.#waits.get(sequence);
    if (this.#waits.delete(sequence) && !this.#waits.size) this.#idle.refresh();
    return wait;
  }

  #endIfIdle(): void {
    if (this.#waits.size) return;
    this.#ended = true;
    this.#call.cancel();
  }
}
