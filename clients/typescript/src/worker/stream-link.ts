import type { MessageInitShape } from "@bufbuild/protobuf";
import { type GyreError, RefusedError, UnavailableError } from "../errors.js";
import { type Welcome, Workers, type WorkRequestSchema } from "../gen/gyre/v1/workers_pb.js";
import { coalesced, deferred, ignore, within } from "../promises.js";
import { StallWatch } from "../stalls/stall-watch.js";
import { callDuplex, type Duplex } from "../transport/calls.js";
import { Connection } from "../transport/connection.js";
import { isRefusal, whyAbsent } from "../transport/status.js";
import { Tries } from "../transport/tries.js";
import { wireTime } from "../values/time.js";
import { Leases } from "./leases.js";
import {
  type Ending,
  heartbeatMsOf,
  type LeaseKey,
  type Link,
  type LinkListener,
  type LinkSettings,
  type Question,
  timeoutMsOf,
} from "./link.js";
import type { Notes } from "./notes.js";
import { type Item, workBatches } from "./work-batches.js";

// A shorter outage is a reload or a kernel's restart, and not worth a warning.
const QUIET_MS = 1000;
// How long the server keeps a lease that has no stream, unless its timeout is shorter.
const LEASE_GRACE_MS = 5000;

interface Stream {
  readonly call: Duplex<MessageInitShape<typeof WorkRequestSchema>>;
  unsent: Item[];
  welcome?: Welcome;
  heartbeat?: NodeJS.Timeout;
  beatAt: number;
}

/** Keeps a worker connected: one Work stream after another. */
export class StreamLink implements Link {
  readonly #connection: Connection;
  readonly #leases: Leases;
  readonly #watch: StallWatch | undefined;
  /** All the outcomes of one turn of the event loop share a batch. */
  readonly #flushSoon = coalesced(() => this.#flush());
  #stream: Stream | undefined;
  #onEmpty = ignore;
  #lostAt = performance.now();
  #warned = false;

  constructor(
    private readonly settings: LinkSettings,
    private readonly listener: LinkListener,
  ) {
    this.#connection = new Connection(settings.endpoint);
    this.#watch = settings.watchStalls ? new StallWatch(settings, listener) : undefined;
    this.#leases = new Leases(listener, this.#watch?.leases, (item) => {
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

  finish(lease: LeaseKey, ending: Ending, notes?: Notes): void {
    this.#leases.finish(lease, ending, notes);
  }

  note(lease: LeaseKey, notes: Notes): void {
    this.#leases.note(lease, notes);
  }

  get wantsNotes(): boolean {
    return this.#stream?.welcome !== undefined && !this.#stream.call.behind;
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
    this.#watch?.close();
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
      this.#watch?.disconnected();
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
      this.#doubtIfLate(stream);
      this.#leases.take(response);
      if (!this.#leases.size) this.#onEmpty();
    });
    const stream: Stream = { call, unsent: [], beatAt: performance.now() };
    this.#stream = stream;
    const { kinds, name, host, version, slots } = this.settings;
    const held = this.#leases.resume();
    call.write({
      hello: { kinds, name, host, version, held, compact: true, workflows: true },
      slots: this.#leases.accepting ? slots : 0,
    });
    return stream;
  }

  #takeWelcome(stream: Stream, welcome: Welcome): void {
    if (this.#warned) this.listener.warn(`connected to ${this.settings.endpoint.server}`);
    stream.welcome = welcome;
    stream.heartbeat = setInterval(() => this.#beat(stream), heartbeatMsOf(welcome));
    this.#watch?.connected(welcome);
    this.#flushSoon();
  }

  #beat(stream: Stream): void {
    this.#doubtIfLate(stream);
    stream.beatAt = performance.now();
    const news = this.#watch?.takeNews();
    stream.call.write(news ? { lag: wireTime(news.lagMs), stalls: news.stalls } : {});
  }

  /** The stream may have ended while the loop was blocked, so long ago that leases have run out. */
  #doubtIfLate({ welcome, beatAt }: Stream): void {
    if (!welcome) return;
    const safeMs = 0.8 * Math.min(LEASE_GRACE_MS, timeoutMsOf(welcome));
    if (performance.now() - beatAt > safeMs) this.#leases.doubt();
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

  #flush(): void {
    const stream = this.#stream;
    if (!stream?.welcome || !stream.unsent.length) return;
    const items = stream.unsent;
    stream.unsent = [];
    for (const batch of workBatches(items, stream.welcome)) stream.call.write(batch);
  }
}
