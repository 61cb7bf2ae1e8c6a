import { randomUUID } from "node:crypto";
import { isMainThread, Worker as Thread } from "node:worker_threads";
import type { Welcome } from "../gen/gyre/v1/workers_pb.js";
import { msOf } from "../values/time.js";
import { type LinkListener, type LinkSettings, timeoutMsOf } from "../worker/link.js";
import type { Pace, Sample, StallReport, ToWatchdog, WatchdogData } from "./messages.js";
import { Pulse, sharedNow } from "./pulse.js";
import { SharedLeases } from "./shared-leases.js";
import { type Callable, captureSnapshot } from "./snapshot.js";
import { onSyncChild } from "./sync-children.js";

const STAND_IN_AFTER_MS = 500;
const SHORTEST_TICK_MS = 5;
const MAX_UNSENT = 16;

/** The worker's side of the watchdog: it starts that thread, and shows it that the loop turns. */
export class StallWatch {
  readonly leases = new SharedLeases((memory) => this.#post({ type: "leases", memory }));
  readonly #pulse = new Pulse();
  readonly #probe = `gyre.probe.${randomUUID()}`;
  readonly #stopListening: () => void;
  #thread: Thread | undefined;
  #ticker: NodeJS.Timeout | undefined;
  #lagMs = 0;
  #unsent: StallReport[] = [];

  constructor(
    link: LinkSettings,
    private readonly listener: LinkListener,
  ) {
    const probe = () => this.#look(probe);
    Object.defineProperty(globalThis, Symbol.for(this.#probe), {
      value: probe,
      configurable: true,
    });
    this.#stopListening = onSyncChild({
      beforeWait: (wrapper) => this.#post({ type: "announce", sample: this.#look(wrapper) }),
      afterWait: () => this.#post({ type: "announce" }),
    });
    try {
      this.#thread = this.#startThread(link);
    } catch (error) {
      this.#warn(error);
    }
  }

  connected(welcome: Welcome): void {
    const pace = paceOf(welcome);
    this.#pulse.connected = true;
    this.#pulse.dueAt = sharedNow() + pace.tickMs;
    clearInterval(this.#ticker);
    this.#ticker = setInterval(() => this.#tick(pace), pace.tickMs).unref();
    this.#post({ type: "pace", pace });
  }

  disconnected(): void {
    this.#pulse.connected = false;
  }

  /** Since the last call: the longest lag, and the stalls that were over too soon for a stand-in. */
  takeNews(): { lagMs: number; stalls: StallReport[] } {
    const news = { lagMs: this.#lagMs, stalls: this.#unsent };
    this.#lagMs = 0;
    this.#unsent = [];
    return news;
  }

  close(): void {
    clearInterval(this.#ticker);
    this.#stopListening();
    Reflect.deleteProperty(globalThis, Symbol.for(this.#probe));
    this.#post({ type: "close" });
  }

  #startThread(link: LinkSettings): Thread {
    const probe = isMainThread ? this.#probe : undefined;
    const thread = new Thread(new URL("./watchdog-thread.js", import.meta.url), {
      workerData: { link, pulse: this.#pulse.memory, probe } satisfies WatchdogData,
      // Or it would run the modules that the application preloads.
      execArgv: [],
      env: { ...process.env, NODE_OPTIONS: "" },
    });
    thread.on("error", (error) => this.#warn(error));
    thread.on("message", (stall: StallReport) => {
      if (this.#unsent.length < MAX_UNSENT) this.#unsent.push(stall);
    });
    thread.unref();
    return thread;
  }

  #tick({ tickMs }: Pace): void {
    const now = sharedNow();
    const lateMs = now - this.#pulse.dueAt;
    this.#lagMs = Math.max(this.#lagMs, lateMs);
    if (lateMs >= tickMs) this.#pulse.resumedAt = now;
    this.#pulse.dueAt = now + tickMs;
  }

  #look(above: Callable): Sample | undefined {
    try {
      return {
        dueAt: this.#pulse.dueAt,
        snapshot: captureSnapshot(this.listener.running(), above),
      };
    } catch {
      // The program may have frozen Error, or be at the end of its stack. It must not notice.
      return undefined;
    }
  }

  #post(message: ToWatchdog): void {
    this.#thread?.postMessage(message);
  }

  #warn(error: unknown): void {
    const loss = "a handler that blocks the loop will not be named, and may lose its jobs";
    this.listener.warn(`the thread that watches for stalls has failed, so ${loss}: ${error}`);
  }
}

function paceOf(welcome: Welcome): Pace {
  const standInAfterMs = Math.min(STAND_IN_AFTER_MS, timeoutMsOf(welcome) / 4);
  const stallAfterMs = welcome.stallAfter ? msOf(welcome.stallAfter) : Infinity;
  const tickMs = Math.max(Math.min(stallAfterMs, standInAfterMs) / 4, SHORTEST_TICK_MS);
  return { tickMs, stallAfterMs, standInAfterMs };
}
