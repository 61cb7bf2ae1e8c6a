import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "../client/client.js";
import { Admin } from "../gen/gyre/v1/admin_pb.js";
import { callUnary } from "../transport/calls.js";
import type { AnyKinds, Kinds } from "../values/kinds.js";
import { type Duration, dateOf, toLimitMs, wireFiniteSpan } from "../values/time.js";
import { Worker } from "../worker/worker.js";
import { Impatient, Killing } from "./replays.js";
import { type ServerProcess, startServer } from "./server-process.js";
import { Survey } from "./survey.js";

const POLL_MS = 10;

export interface WorkOptions {
  /** Ends every attempt once it has recorded an entry, so a handler gets nowhere unless it replays. */
  killAfterEntries?: boolean;
}

export interface SettleOptions {
  /** By default a minute. */
  timeout?: Duration;
}

/** A real server, on a free port and a new store, whose clock the test moves. */
export class TestServer<K extends Kinds<K> = AnyKinds> {
  /** HOST:PORT. */
  readonly address: string;
  readonly client: Client<K>;
  readonly #process: ServerProcess;
  readonly #workers = new Set<Worker<K>>();
  #refusal: unknown;

  private constructor(process: ServerProcess) {
    this.#process = process;
    this.address = process.address;
    this.client = new Client({ server: process.address, token: "", tls: false });
  }

  /** Runs GYRE_BINARY, or else the `gyre` on the PATH, with these flags for `gyre serve`. */
  static async start<K extends Kinds<K> = AnyKinds>(...flags: string[]): Promise<TestServer<K>> {
    return new TestServer<K>(await startServer(flags));
  }

  /** Runs a worker's handlers against this server, and returns the copy that does so. */
  work<W extends Kinds<W>>(worker: Worker<W>, { killAfterEntries }: WorkOptions = {}): Worker<K> {
    const { concurrency, logger } = worker;
    const here = { server: this.address, token: "", tls: false };
    const copy = new Worker<K>({ ...here, concurrency, logger, drain: 0, watchStalls: false });
    for (const [kind, handler] of worker.handlers) copy.handlers.set(kind, handler);
    copy.replayClass = killAfterEntries ? Killing : Impatient;
    this.#workers.add(copy);
    copy
      .run({ handleSignals: false })
      .catch((error: unknown) => {
        this.#refusal ??= error;
      })
      .finally(() => this.#workers.delete(copy));
    return copy;
  }

  /** The server's time. */
  now(): Promise<Date> {
    return this.#move(0);
  }

  /** Waits until every job has finished or waits for something. */
  async settle(options: SettleOptions = {}): Promise<void> {
    await this.#settle(options);
  }

  /** Lets that much time pass. It settles at each timer, snooze and permit on the way. */
  async advance(by: Duration, options: SettleOptions = {}): Promise<void> {
    const ms = toLimitMs(by, "by");
    let due = await this.#settle(options);
    const end = (await this.now()).getTime() + ms;
    for (; due < end; due = await this.#settle(options)) await this.#moveTo(due);
    await this.#moveTo(end);
    await this.#settle(options);
  }

  /** Stops the workers and the server, and deletes the store. */
  async close(): Promise<void> {
    await Promise.all([...this.#workers].map((worker) => worker.stop()));
    this.client.close();
    await this.#process.stop();
    if (this.#refusal) throw this.#refusal;
  }

  /** A millisecond further, since a Date drops the server's microseconds. */
  async #moveTo(time: number): Promise<void> {
    await this.#move(Math.max(time + 1 - (await this.now()).getTime(), 0));
  }

  /** One try only, since a second would move the clock again. */
  async #move(ms: number): Promise<Date> {
    const request = { by: wireFiniteSpan(ms, "by") };
    const tries = this.client.requests.tries();
    return dateOf((await callUnary(tries, Admin.method.advanceClock, request)).now);
  }

  /** Gives the time when the next job is due. */
  async #settle({ timeout = "1m" }: SettleOptions): Promise<number> {
    const deadline = performance.now() + toLimitMs(timeout, "timeout");
    for (let before: string | undefined; ; await sleep(POLL_MS)) {
      if (this.#refusal) throw this.#refusal;
      const served = new Set([...this.#workers].flatMap((each) => [...each.handlers.keys()]));
      const survey = new Survey(this.client as unknown as Client, await this.now(), served);
      const moving = await survey.findMoving();
      // A list is not of one instant, so it takes two that agree.
      if (!moving && survey.summary === before) return survey.nextDue;
      if (performance.now() > deadline) {
        const which = moving && `job ${moving.id} of kind ${moving.kind} is ${moving.status}`;
        throw new Error(`the jobs have not settled: ${which ?? "they keep changing"}`);
      }
      before = moving ? undefined : survey.summary;
    }
  }
}
