import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "@grpc/grpc-js";
import { RefusedError, UnavailableError } from "../errors.js";
import { abortable } from "../promises.js";
import type { Connection } from "./connection.js";
import { hadConnected, whyAbsent } from "./status.js";

const FIRST_PAUSE_MS = 10;
const LONGEST_PAUSE_MS = 250;
// A request that lasted this long had reached a server, so its failure begins a new outage.
const HELD_LONG_ENOUGH_MS = 2000;

/** The tries of one request, or the successive streams of one conversation. */
export class Tries {
  #channel: Client | undefined;
  #began = 0;
  #failingSince: number | undefined;
  #pauseMs = 0;
  #mismatch: string | undefined;

  constructor(
    readonly connection: Connection,
    private readonly patienceMs: number,
    readonly signal?: AbortSignal,
  ) {}

  begin(): Client {
    this.signal?.throwIfAborted();
    this.#began = performance.now();
    this.#channel = this.connection.channel();
    return this.#channel;
  }

  answered(): void {
    this.connection.everAnswered = true;
    this.#failingSince = undefined;
  }

  /** Notes a failed try, and waits until the next is due. Throws if TLS stands in the way. */
  async pause(error: Error): Promise<void> {
    this.signal?.throwIfAborted();
    this.connection.closed.throwIfAborted();
    this.connection.discard(this.#channel);
    await abortable(this.#checkHandshake(error), this.signal);
    const now = performance.now();
    const connected = hadConnected(error);
    if (connected && now - this.#began >= HELD_LONG_ENOUGH_MS) this.answered();
    if (this.#failingSince === undefined) {
      this.#failingSince = connected ? now : this.#began;
      this.#pauseMs = 0;
    } else {
      this.#pauseMs = Math.min(Math.max(this.#pauseMs * 2, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
      await abortable(sleep(this.#pauseMs), this.signal);
    }
  }

  /** Like `pause`, but throws if another try is pointless. */
  async pauseOrThrow(error: unknown): Promise<void> {
    if (error instanceof RefusedError) this.answered();
    if (!(error instanceof UnavailableError)) throw error;
    await this.pause(error);
    const { server } = this.connection.endpoint;
    const absent = whyAbsent(error);
    if (absent && !this.connection.everAnswered) {
      const advice = "Start a server with `gyre serve`, or name one with GYRE_SERVER";
      throw new UnavailableError(`cannot reach ${server}: ${absent}. ${advice}`);
    }
    if (performance.now() - (this.#failingSince ?? 0) >= this.patienceMs) {
      const reason = absent ?? error.message;
      throw new UnavailableError(
        `gave up on ${server} after ${this.patienceMs / 1e3} s: ${reason}`,
      );
    }
  }

  async #checkHandshake(error: Error): Promise<void> {
    const before = this.#mismatch;
    const suspect = !hadConnected(error) && !whyAbsent(error);
    this.#mismatch = suspect ? await this.connection.findMismatch() : undefined;
    // Twice, since a kernel that dies at the wrong moment looks like one that refuses.
    if (this.#mismatch && this.#mismatch === before) {
      throw new RefusedError(`${this.connection.endpoint.server} ${before}`, "UNAUTHENTICATED");
    }
  }
}
