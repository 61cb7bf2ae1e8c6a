import { randomBytes } from "node:crypto";
import { GyreError, OverloadedError, RefusedError, UnavailableError } from "../errors.js";
import { Jobs, type SubmitStreamResponse } from "../gen/gyre/v1/jobs_pb.js";
import { coalesced, deferred } from "../promises.js";
import { callDuplex, type Duplex } from "../transport/calls.js";
import { IDLE_MS } from "../transport/limits.js";
import type { Tries } from "../transport/tries.js";
import { NO_BYTES } from "../values/data.js";
import type { JobInfo } from "../values/job-info.js";
import { type Batch, Batches, type Ticket } from "./batches.js";
import type { JobRow } from "./job-rows.js";
import { readReports } from "./reports.js";

// The server allows a Sender 5 minutes.
const RESEND_MS = 240_000;
// A stream's number has 32 bits.
const MOST_STREAMS = 2 ** 31;

/** Where a Submitter has left off. */
export interface Sender {
  readonly id: bigint;
  readonly nextSequence: number;
  readonly streamsBegun: number;
}

function newSender(): Sender {
  return { id: randomBytes(8).readBigUInt64LE() | 1n, nextSequence: 0, streamsBegun: 0 };
}

export interface SubmitterOptions {
  /** A job is answered when it has finished. */
  wait: boolean;
  /** Its jobs have nothing to do with each other, so none is refused because an earlier one was. */
  independent: boolean;
}

interface Stream {
  readonly call: Duplex<Batch>;
  readonly batches: Batches;
  readonly idle: NodeJS.Timeout;
  takesMore: boolean;
  /** A report that calls for a new stream. */
  broken?: GyreError;
}

/** One Sender. It sends jobs in batches, and sends them again, safely, when its stream breaks. */
export class Submitter {
  readonly #id: bigint;
  readonly #unaccepted = new Map<number, Ticket>();
  readonly #unfinished = new Map<number, Ticket>();
  #nextSequence: number;
  #streamsBegun: number;
  #sentBelow: number;
  #stream: Stream | undefined;
  #running = false;
  /** All that one turn of the event loop submits shares a batch. */
  readonly #flushSoon = coalesced(() => this.#flush());

  constructor(
    private readonly newTries: () => Tries,
    private readonly options: SubmitterOptions,
    sender = newSender(),
  ) {
    this.#id = sender.id;
    this.#nextSequence = sender.nextSequence;
    this.#sentBelow = sender.nextSequence;
    this.#streamsBegun = sender.streamsBegun;
  }

  /** What another can go on from, once this one has been abandoned and gets no more jobs. */
  get sender(): Sender {
    if (this.#streamsBegun >= MOST_STREAMS) return newSender();
    return { id: this.#id, nextSequence: this.#nextSequence, streamsBegun: this.#streamsBegun };
  }

  add(row: JobRow): Promise<JobInfo> {
    return new Promise((resolve, reject) => {
      const sequence = this.#nextSequence++;
      const ticket = { sequence, row, resolve, reject, firstSentAt: undefined, id: "" };
      this.#unaccepted.set(sequence, ticket);
      this.#stream?.batches.add(ticket);
      if (this.#running) this.#flushSoon();
      else void this.#run();
    });
  }

  /** Gives up on every job that has no answer. */
  abandon(error: unknown): void {
    for (const tickets of [this.#unaccepted, this.#unfinished]) {
      for (const ticket of tickets.values()) ticket.reject(error);
      tickets.clear();
    }
    if (this.#stream) this.#stream.takesMore = false;
    this.#stream?.call.cancel();
  }

  get #busy(): boolean {
    return this.#unaccepted.size + this.#unfinished.size > 0;
  }

  get #oldest(): Ticket | undefined {
    return this.#unaccepted.values().next().value;
  }

  async #run(): Promise<void> {
    this.#running = true;
    const tries = this.newTries();
    try {
      while (this.#busy) {
        if (performance.now() - (this.#oldest?.firstSentAt ?? Infinity) > RESEND_MS) {
          throw new UnavailableError("a job went unanswered for too long to resend safely");
        }
        const error = await this.#converse(tries);
        if (error && this.#busy) await tries.pauseOrThrow(error);
      }
    } catch (error) {
      this.abandon(error);
    }
    this.#running = false;
  }

  /** Runs a stream to its end, and gives what broke it. */
  async #converse(tries: Tries): Promise<GyreError | undefined> {
    const call = callDuplex(tries, Jobs.method.submitStream, (response) => {
      if (this.#stream === stream) this.#read(response, stream, tries);
    });
    const batches = new Batches(
      { id: this.#id, stream: ++this.#streamsBegun, sentBelow: BigInt(this.#sentBelow) },
      this.options.wait,
      [...this.#unaccepted.values()],
      [...this.#unfinished.values()],
    );
    const retired = deferred<undefined>();
    const idle = setTimeout(() => {
      if (this.#busy || !this.options.independent) return;
      this.#takeNoMore(stream);
      retired.resolve(undefined);
    }, IDLE_MS);
    const stream: Stream = { call, batches, idle, takesMore: true };
    this.#stream = stream;
    this.#flushSoon();

    const error = await Promise.race([call.ended, retired.promise]);
    clearTimeout(idle);
    this.#stream = undefined;
    this.#sentBelow = batches.sentBelow;
    const { lone } = batches;
    if (error instanceof OverloadedError && lone && this.#unaccepted.delete(lone.sequence)) {
      const reason = `a job of ${lone.row.size} bytes is over the limit (--max-payload)`;
      lone.reject(new RefusedError(reason, "INVALID_ARGUMENT"));
      return undefined;
    }
    return stream.broken ?? error;
  }

  #flush(): void {
    const stream = this.#stream;
    if (!stream?.takesMore) return;
    const answeredBelow = this.#oldest?.sequence ?? this.#nextSequence;
    for (const batch of stream.batches.take(answeredBelow, this.#nextSequence)) {
      stream.call.write(batch);
    }
  }

  #read(response: SubmitStreamResponse, stream: Stream, tries: Tries): void {
    stream.batches.heard(response.compact);
    readReports(response, {
      rowOf: (sequence) => this.#ticket(sequence)?.row,
      take: (sequence, news) => {
        if (news instanceof UnavailableError) stream.broken ??= news;
        if (stream.broken) return;
        tries.answered();
        if (news instanceof OverloadedError && this.options.independent) this.#takeNoMore(stream);
        this.#answer(sequence, news);
      },
    });
    if (stream.broken) stream.call.cancel();
    else if (this.#unaccepted.size) this.#flushSoon();
    else stream.idle.refresh();
  }

  #ticket(sequence: number): Ticket | undefined {
    return this.#unaccepted.get(sequence) ?? this.#unfinished.get(sequence);
  }

  #answer(sequence: number, news: JobInfo | GyreError): void {
    const ticket = this.#ticket(sequence);
    if (!ticket) return;
    if (!this.#unaccepted.delete(sequence)) this.#unfinished.delete(sequence);
    ticket.row.payload = NO_BYTES;
    if (news instanceof GyreError) ticket.reject(news);
    else if (!this.options.wait || news.finished) ticket.resolve(news);
    else {
      ticket.id = news.id;
      this.#unfinished.set(sequence, ticket);
    }
  }

  #takeNoMore(stream: Stream): void {
    if (stream.takesMore) stream.call.end();
    stream.takesMore = false;
  }
}
