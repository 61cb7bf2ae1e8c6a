// The load that every TypeScript driver puts on its queue. python_load.py is its counterpart.

import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";

const PAYLOAD_BYTES = 100;
const SERIAL_DIGITS = 12;

export const KIND = "bench";
const STEPS = ["one", "two", "three"];

const { values } = parseArgs({
  options: {
    address: { type: "string", default: "" },
    database: { type: "string", default: "" },
    slots: { type: "string" },
    keep: { type: "string" },
    work: { type: "boolean" },
    submit: { type: "boolean" },
    steps: { type: "boolean" },
    unwatched: { type: "boolean" },
  },
});

/** A driver's command line. client_rigs.py says what each option means. */
export const options = { ...values, slots: Number(values.slots), keep: Number(values.keep) };

export interface Outcome {
  id: string;
  result: string;
}

/** Submits the jobs together, and gives their outcomes in the same order. */
export type Run = (payloads: string[]) => Promise<Outcome[]>;

/** See `Load` in client_trial.py. */
interface Load {
  seconds: number;
  jobs: number;
  batch: number;
  in_flight: number;
  rate: number;
}

/** What every handler returns. */
export function resultOf(id: string, payload: string): string {
  return `${id} ${payload.slice(0, SERIAL_DIGITS)}`;
}

/** What every workflow does. `step` runs a function durably, and gives its value. */
export async function threeSteps(
  id: string,
  payload: string,
  step: (name: string, work: () => Promise<string>) => PromiseLike<string>,
): Promise<string> {
  for (const name of STEPS) {
    const value = await step(name, async () => name);
    if (value !== name) return `the step ${name} gave ${value}`;
  }
  return resultOf(id, payload);
}

/** For a queue that takes one job at a time. */
export function singly(run: (payload: string) => Promise<Outcome>): Run {
  return (payloads) => Promise.all(payloads.map(run));
}

let serial = 0;

class Sample {
  readonly #ids = new Set<string>();
  readonly #latencies: number[] = [];
  readonly #start = performance.now();
  readonly #run: Run;
  readonly #load: Load;

  constructor(run: Run, load: Load) {
    this.#run = run;
    this.#load = load;
  }

  /** Each lane sends its next batch when the last has finished. */
  async asFastAsPossible(): Promise<void> {
    const { seconds, jobs, batch, in_flight } = this.#load;
    const lane = async () => {
      do await this.#batch(performance.now());
      while (performance.now() < this.#start + 1000 * seconds || this.#ids.size < jobs);
    };
    await Promise.all(Array.from({ length: in_flight / batch }, lane));
  }

  /** A job that is sent late is timed from when it was due, unless a timer made it late. */
  async atFixedRate(): Promise<void> {
    const { seconds, rate } = this.#load;
    const sent = [];
    for (let number = 1; number <= Math.round(seconds * rate); number++) {
      let due = this.#start + (1000 * number) / rate;
      if (due > performance.now()) {
        await sleep(due - performance.now());
        due = performance.now();
      }
      sent.push(this.#batch(due));
    }
    await Promise.all(sent);
  }

  report(): string {
    const seconds = (performance.now() - this.#start) / 1000;
    const sorted = Float64Array.from(this.#latencies).sort();
    const micros = (share: number) => 1000 * (sorted[Math.floor(share * sorted.length)] ?? 0);
    return [this.#ids.size, seconds, micros(0.5), micros(0.99)].join(" ");
  }

  async #batch(due: number): Promise<void> {
    const payloads = Array.from({ length: this.#load.batch }, () =>
      String(serial++).padStart(SERIAL_DIGITS, "0").padEnd(PAYLOAD_BYTES, "x"),
    );
    const outcomes = await this.#run(payloads);
    this.#latencies.push(performance.now() - due);
    for (const [index, payload] of payloads.entries()) {
      const outcome = outcomes[index];
      if (!outcome?.id || outcome.result !== resultOf(outcome.id, payload)) {
        throw new Error(`the job with the payload ${payload} gave ${JSON.stringify(outcome)}`);
      }
      if (this.#ids.has(outcome.id)) throw new Error(`two jobs have the id ${outcome.id}`);
      this.#ids.add(outcome.id);
    }
  }
}

/**
 * Takes a sample for each line of input, and prints its jobs, its seconds, and the median and 99th
 * percentile of latency in microseconds. `settle` is timed as the end of each sample.
 */
export async function takeSamples(run: Run, settle?: () => Promise<void>): Promise<void> {
  for await (const line of createInterface(process.stdin)) {
    const load: Load = JSON.parse(line);
    const sample = new Sample(run, load);
    await (load.rate ? sample.atFixedRate() : sample.asFastAsPossible());
    await settle?.();
    console.log(sample.report());
  }
}
