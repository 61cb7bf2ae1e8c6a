/** Where in a handler an operation was called, and the words for that in errors and histories. */

import { createHash } from "node:crypto";
import { PermanentError } from "../errors.js";
import { type Entry, EntryType } from "../gen/gyre/v1/jobs_pb.js";
import { checkText } from "../values/checks.js";

const MAX_NAME_BYTES = 256;

/** Declares how the code has changed since running jobs passed this place. */
export interface ChangeOptions {
  /** The name that the operation used to have. */
  was?: string;
  /** It is new, so a job that has passed this place runs it late. */
  added?: boolean;
}

/** A join and a restart have no entry of their own. */
type PointType = EntryType | "wait" | "restart";

/** One call of an operation. */
export class Point {
  was: string | undefined;
  /** It may go ahead while there are entries that the code has not reached. */
  exempt = false;
  /** Only for an operation that has no name. */
  description: string | undefined;

  /**
   * @param name For a child that has none, its kind. For a join, its first child's position.
   * @param number Counts all of the attempt's operations, from 1.
   */
  constructor(
    readonly type: PointType,
    readonly name: string,
    readonly occurrence: number,
    readonly number: number,
  ) {}

  toString(): string {
    return this.description ?? describe(this);
  }

  /** What a CANCEL entry that is recorded here is called. */
  label(name = this.name): string {
    const label = `${wordFor(this.type)}:${name}#${this.occurrence}`;
    if (Buffer.byteLength(label) <= MAX_NAME_BYTES) return label;
    return `${wordFor(this.type)}:${createHash("sha256").update(label).digest("hex")}`;
  }

  hasLabel(label: string): boolean {
    return label === this.label() || (this.was !== undefined && label === this.label(this.was));
  }
}

/** Gives each of an attempt's operations its identity, at the moment when it is called. */
export class Points {
  count = 0;
  readonly #occurrences = new Map<string, number>();

  named(type: EntryType, name: string, { was, added }: ChangeOptions = {}): Point {
    const point = this.#next(type, checkName(name), `${type} ${name}`);
    point.was = was === undefined ? undefined : checkName(was);
    point.exempt = Boolean(added);
    return point;
  }

  unnamed(type: PointType, label: string, description: string, exempt: boolean): Point {
    return Object.assign(this.#next(type, label, `${type}/${label}`), { description, exempt });
  }

  #next(type: PointType, name: string, counter: string): Point {
    const occurrence = this.#occurrences.get(counter) ?? 0;
    this.#occurrences.set(counter, occurrence + 1);
    return new Point(type, name, occurrence, ++this.count);
  }
}

/** The server would refuse it too, but only after a step had run. */
export function checkName(name: string): string {
  if (!checkText(name, "a name") || Buffer.byteLength(name) > MAX_NAME_BYTES) {
    const shown = JSON.stringify(name.slice(0, 300));
    throw new PermanentError(`a name must have 1 to ${MAX_NAME_BYTES} bytes, unlike ${shown}`);
  }
  return name;
}

export function describe({ type, name, occurrence }: Point | Entry): string {
  if (type === EntryType.CANCEL) return `the cancellation at ${name}`;
  return `${wordFor(type)} "${name}"${occurrence ? ` (occurrence ${occurrence})` : ""}`;
}

export function adviseNewName({ name }: Entry): string {
  return `another name, with { added: true } and job.dropped("${name}"), or roll the code back`;
}

export function describeUnreached(point: Point, unreached: readonly Entry[]): string {
  const listed = unreached.slice(0, 3).map(describe).join(", ");
  const more = unreached.length > 3 ? ` and ${unreached.length - 3} more` : "";
  const name = unreached[0]?.name;
  return (
    `the code has come to ${point}, but has not reached ${listed}${more}. Declare the change with` +
    ` { was: "${name}" }, { added: true } or job.dropped("${name}"), or roll the code back`
  );
}

function wordFor(type: PointType): string {
  return typeof type === "string" ? type : EntryType[type].toLowerCase();
}
