import type { MessageInitShape } from "@bufbuild/protobuf";
import { type GyreError, RefusedError, UnavailableError } from "../errors.js";
import { type Welcome, Workers, type WorkRequestSchema } from "../gen/gyre/v1/workers_pb.js";
import { deferred, ignore, within } from "../promises.js";
import { callDuplex, type Duplex } from "../transport/calls.js";
import { Connection } from "../transport/connection.js";
import { isRefusal, whyAbsent } from "../transport/status.js";
import { Tries } from "../transport/tries.js";
import { msOf } from "../values/time.js";
import { Leases } from "./leases.js";
import type { Ending, LeaseKey, Link, LinkListener, LinkSettings, Question } from "./link.js";
import { type Item, workBatches } from "./work-batches.js";

// A shorter outage is a reload or a kernel's restart, and not worth a warning.
const QUIET_MS = 1000;

interface Stream {
  readonly call: Duplex<MessageInitShape<typeof WorkRequestSchema>>;
  unsent: Item[];
  welcome?: Welcome;
  heartbeat?: NodeJS.Timeout;
}

/** Keeps a worker connected, on the thread that made it: one Work stream after another. */
export class StreamLink implements Link {
  readonly #connection: Connection;
  readonly #leases: Leases;
  #stream: Stream | undefined;
  #flushDue = false;
  #onEmpty = ignore;
  #lostAt = performance.now();
  #warned = false;

  constructor(
    private readonly settings: LinkSettings,
    private readonly listener: LinkListener,
  ) {
    this.#connection = new Connection(settings.endpoint);
    this.#leases = new Leases(listener, (item) => {
      this.#stream?.unsent.push(item);
      this.#flushSoon();
    });
    this.#run().catch((error: Error) => {
      if (this.#connection.closed.aborted) return;
      listener.refused(error.message, error instanceof RefusedError ? error.code : "UNKNOWN");
    });
  }

  ask(lease: LeaseKey, question: Question): void {
    this.#leases.ask(lease, question);
  }

  finish(lease: LeaseKey, ending: Ending): void {
    this.#leases.finish(lease, ending);
  }

  takeNoMore(): void {
    this.#leases.accepting = false;
    this.#stream?.call.write({ slots: 0 });
  }

  async close(graceMs: number): Promise<void> {
    const empty = deferred();
    this.#onEmpty = empty.resolve;
    if (this.#leases.size && !(await within(graceMs, empty.promise))) {
      const count = this.#leases.size;
      this.listener.warn(`${count} outcomes went unconfirmed; their jobs may run again`);
    }
    const stream = this.#stream;
    if (stream?.welcome) {
      // An orderly end tells the server that what is still on its way here will never be run.
      this.#stream = undefined;
      clearInterval(stream.heartbeat);
      stream.call.end();
      await within(
        Math.min(graceMs, QUIET_MS),
        stream.call.ended.then(() => this.#connection.close()),
      );
    }
    this.#connection.close();
  }

  async #run(): Promise<void> {
    const tries = new Tries(this.#connection, Infinity);
    for (;;) {
      const stream = this.#open(tries);
      const error =
        (await stream.call.ended) ?? new UnavailableError("the server ended the stream");
      clearInterval(stream.heartbeat);
      if (this.#stream !== stream || this.#connection.closed.aborted) return;
      this.#stream = undefined;
      this.#noteLoss(error, stream.welcome !== undefined);
      await tries.pause(error);
    }
  }

  #open(tries: Tries): Stream {
    const call = callDuplex(tries, Workers.method.work, (response) => {
      if (response.welcome) {
        tries.answered();
        this.#takeWelcome(stream, response.welcome);
      }
      this.#leases.take(response);
      if (!this.#leases.size) this.#onEmpty();
    });
    const stream: Stream = { call, unsent: [] };
    this.#stream = stream;
    const { kinds, name, slots } = this.settings;
    call.write({
      hello: { kinds, name, held: this.#leases.resume(), compact: true, workflows: true },
      slots: this.#leases.accepting ? slots : 0,
    });
    return stream;
  }

  #takeWelcome(stream: Stream, welcome: Welcome): void {
    if (this.#warned) this.listener.warn(`connected to ${this.settings.endpoint.server}`);
    stream.welcome = welcome;
    // Early, since handlers may keep the event loop busy.
    const periodMs = welcome.heartbeat ? msOf(welcome.heartbeat) / 2 : QUIET_MS;
    stream.heartbeat = setInterval(() => stream.call.write({}), periodMs);
    this.#flushSoon();
  }

  #noteLoss(error: GyreError, welcomed: boolean): void {
    if (welcomed) {
      this.#lostAt = performance.now();
      this.#warned = false;
      if (error instanceof RefusedError) {
        this.listener.warn(`the server ended this worker's stream: ${error.message}`);
      }
    } else if (error instanceof RefusedError && !isRefusal(error, "DEADLINE_EXCEEDED")) {
      throw new RefusedError(`the server refused this worker: ${error.message}`, error.code);
    } else if (!this.#warned && performance.now() - this.#lostAt >= QUIET_MS) {
      this.#warned = true;
      const reason = whyAbsent(error) ?? error.message;
      this.listener.warn(`cannot reach ${this.settings.endpoint.server}: ${reason}; still trying`);
    }
  }

  /** After the event loop's current turn, so that all of its outcomes share a batch. */
  #flushSoon(): void {
    if (this.#flushDue) return;
    this.#flushDue = true;
    setImmediate(() => {
      this.#flushDue = false;
      const stream = this.#stream;
      if (!stream?.welcome || !stream.unsent.length) return;
      const items = stream.unsent;
      stream.unsent = [];
      for (const batch of workBatches(items, stream.welcome)) stream.call.write(batch);
    });
  }
}
