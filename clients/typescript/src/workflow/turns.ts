import type { Entry } from "../gen/gyre/v1/jobs_pb.js";
import { msOf } from "../values/time.js";

const HELD_UP_MS = 1;

/** When an entry began or ended, and its position. */
type Order = readonly [ms: number, position: number];

function compare(a: Order, b: Order): number {
  return a[0] === b[0] ? a[1] - b[1] : a[0] - b[0];
}

/**
 * Has branches learn of entries in the order in which those ended, one in each turn of the event
 * loop. So they go on in the same order in every attempt, and `Promise.race` has the same winner.
 */
export class Turns {
  /** The next to go is last. */
  readonly #waiting: { order: Order; wake: () => void }[] = [];

  /** @param heldUp Whether a branch that may have an earlier turn is still reading the history. */
  constructor(private readonly heldUp: () => boolean) {}

  take(entries: readonly Entry[], by: "started" | "finished"): Promise<void> {
    let order: Order = [0, 0];
    for (const { [by]: time, position } of entries) {
      // A step that was recorded just now comes back without its times.
      const own: Order = [time ? msOf(time) : Infinity, position];
      if (compare(own, order) > 0) order = own;
    }
    if (!this.#waiting.length) setImmediate(this.#next);
    return new Promise((wake) => {
      this.#waiting.splice(this.#placeOf(order), 0, { order, wake });
    });
  }

  /** Among equals, the first to have come goes first. */
  #placeOf(order: Order): number {
    let [low, high] = [0, this.#waiting.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (compare(this.#waiting[middle]?.order ?? order, order) <= 0) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  readonly #next = (): void => {
    if (this.heldUp()) {
      setTimeout(this.#next, HELD_UP_MS);
      return;
    }
    this.#waiting.pop()?.wake();
    if (this.#waiting.length) setImmediate(this.#next);
  };
}
