import type { Duration as DurationMessage, Timestamp } from "@bufbuild/protobuf/wkt";

type Unit = "ms" | "s" | "m" | "h" | "d";

/** Milliseconds, or text such as "250ms", "30s", "1h30m" or "14d". */
export type Duration = number | `${number}${Unit}` | `${number}${Unit}${number}${string}`;

/** A Duration or a Timestamp on the wire. */
export interface WireTime {
  seconds: bigint;
  nanos: number;
}

const UNIT_MS: Record<Unit, number> = { ms: 1, s: 1e3, m: 6e4, h: 3.6e6, d: 8.64e7 };
const TERM = /(\d+(?:\.\d+)?)(ms|s|m|h|d)/g;
// The server's limit for a delay or a timeout.
const LONGEST_MS = 1000 * 366 * UNIT_MS.d;

/** It may be negative or infinite. */
export function toMs(duration: Duration, name: string): number {
  if (typeof duration === "number" && !Number.isNaN(duration)) return duration;
  if (typeof duration !== "string" || !duration || duration.replace(TERM, "")) {
    throw new TypeError(`${name} must be milliseconds or text like "1h30m", not ${duration}`);
  }
  let total = 0;
  for (const [, count, unit] of duration.matchAll(TERM)) {
    total += Number(count) * UNIT_MS[unit as Unit];
  }
  return total;
}

export function toLimitMs(duration: Duration, name: string): number {
  const ms = toMs(duration, name);
  if (ms < 0) throw new RangeError(`${name} must not be negative`);
  return ms;
}

/** A time that has passed, as from `due - Date.now()`, means now. */
export function toDelayMs(duration: Duration, name: string): number {
  return Math.min(Math.max(toMs(duration, name), 0), LONGEST_MS);
}

export function wireTime(ms: number): WireTime {
  const seconds = Math.floor(ms / 1000);
  const nanos = Math.min(Math.round((ms - seconds * 1000) * 1e6), 999_999_999);
  return { seconds: BigInt(seconds), nanos };
}

/** One that is too long for the server, as Infinity is, becomes the longest that it takes. */
export function wireSpan(duration: Duration | undefined, name: string): WireTime | undefined {
  if (duration === undefined) return undefined;
  return wireTime(Math.min(toLimitMs(duration, name), LONGEST_MS));
}

export function wireFiniteSpan(duration: Duration, name: string): WireTime {
  const ms = toLimitMs(duration, name);
  if (ms > LONGEST_MS) throw new RangeError(`${name} must be at most 1,000 years`);
  return wireTime(ms);
}

export function wireDate(date: Date, name: string): WireTime {
  if (!(date instanceof Date) || Number.isNaN(date.getTime())) {
    throw new TypeError(`${name} must be a valid Date`);
  }
  return wireTime(date.getTime());
}

export function msOf(time: DurationMessage | Timestamp): number {
  return Number(time.seconds) * 1000 + time.nanos / 1e6;
}

/** For a time that the server always gives. */
export function dateOf(time: Timestamp | undefined): Date {
  return new Date(time ? Number(time.seconds) * 1000 + Math.floor(time.nanos / 1e6) : 0);
}
