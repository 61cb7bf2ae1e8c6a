import type { Attempt } from "../worker/attempt.js";
import type { Ending } from "../worker/link.js";

const MAX_POSITIONS = 20_000;

/**
 * The concurrent parts of one handler, and how they come to an end together.
 *
 * JavaScript has no error that `catch` lets through. So once the outcome is decided, an operation
 * parks its branch on a promise that never settles, and the garbage collector takes it from there.
 */
export class Branches {
  /** Changes whenever a branch gets anywhere. */
  progress = 0;
  /** For each branch that waits, the positions that it still lacks. */
  readonly waits = new Set<ReadonlySet<number>>();
  #decision: { reason: string; ending: Ending } | undefined;
  #busy = 0;
  #unrecorded = 0;

  constructor(private readonly attempt: Attempt) {}

  get idle(): boolean {
    return this.#busy === 0;
  }

  /** The outcome is decided, whatever the handler does next. */
  get over(): boolean {
    return this.#decision !== undefined || this.attempt.finished;
  }

  /** No branch may begin anything. */
  get halted(): boolean {
    return this.over || this.attempt.revoked !== undefined;
  }

  /** The job is not suspended meanwhile. */
  async busy<T>(work: Promise<T>): Promise<T> {
    this.#busy++;
    try {
      return await work;
    } finally {
      this.#busy--;
      this.progress++;
    }
  }

  /** Nor does the attempt end meanwhile, since that would lose work. `work` must not halt. */
  async recording<T>(work: () => Promise<T>): Promise<T> {
    this.#busy++;
    this.#unrecorded++;
    try {
      return await work();
    } finally {
      this.#busy--;
      this.#unrecorded--;
      this.progress++;
      this.#finishIfQuiet();
    }
  }

  /** The first decision stands. It is sent once the steps that are running have been recorded. */
  decide(reason: string, ending: Ending): void {
    this.#decision ??= { reason, ending };
    this.#finishIfQuiet();
  }

  /** Takes the branch no further. Only a revocation rejects, as the handler must then come to an end. */
  halt(): Promise<never> {
    return this.attempt.revoked ? Promise.reject(this.attempt.revoked) : new Promise(() => {});
  }

  end(reason: string, ending: Ending): Promise<never> {
    if (!this.attempt.revoked) this.decide(reason, ending);
    return this.halt();
  }

  suspend(): Promise<never> {
    // To wait for only some of a branch's entries wakes the job early, which does no harm.
    const share = Math.max(Math.floor(MAX_POSITIONS / this.waits.size), 1);
    const waits = [...this.waits]
      .filter((positions) => positions.size)
      .slice(0, MAX_POSITIONS)
      .map((positions) => ({ positions: [...positions].slice(0, share) }));
    return this.end("the job waits", { case: "suspension", value: { waits } });
  }

  #finishIfQuiet(): void {
    if (!this.#decision || this.#unrecorded || this.attempt.finished) return;
    this.attempt.finish(this.#decision.ending);
    this.attempt.abort(this.#decision.reason);
  }
}
