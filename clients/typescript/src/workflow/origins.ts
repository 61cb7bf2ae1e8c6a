import type { Point, Points } from "./point.js";

/** What `gyre retry` needs to know of a failure: the entries behind it, and what came after. */
export class Origins {
  readonly #known = new WeakMap<object, { positions: number[]; pointsBefore: number }>();
  /** The number of the latest point that began or matched an entry. */
  #lastUsed = 0;

  constructor(private readonly points: Points) {}

  used({ number }: Pick<Point, "number">): void {
    this.#lastUsed = Math.max(this.#lastUsed, number);
  }

  note<E extends Error>(positions: number[], error: E): E {
    this.#known.set(error, { positions, pointsBefore: this.points.count });
    return error;
  }

  /** Looks through all that an error holds or was caused by, but past no find. */
  of(error: unknown): { causes: number[]; undidWork: boolean } {
    const causes = new Set<number>();
    let undidWork = false;
    const chain = new Set([error]);
    for (const each of chain) {
      if (!(each instanceof Error)) continue;
      const origin = this.#known.get(each);
      if (origin) {
        for (const position of origin.positions) causes.add(position);
        undidWork ||= this.#lastUsed > origin.pointsBefore;
      } else {
        const behind = each instanceof AggregateError ? each.errors : [each.cause];
        for (const cause of behind) chain.add(cause);
      }
    }
    return { causes: [...causes].sort((a, b) => a - b), undidWork };
  }
}
