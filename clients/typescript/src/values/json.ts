/** JSON in which no integer is rounded. Ordinary values take the engine's own fast path. */

import { randomUUID } from "node:crypto";

// A number crosses JSON.parse or JSON.stringify untouched as a string that starts with this.
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}([^"]+)"`, "g");
const LONG_NUMBER = /\d{16}/;
const SUSPECT = /\d{16}|null/;
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;
const INTEGER = /^-?[1-9]\d*$/;

/** An integer that a number cannot hold exactly becomes a bigint. */
export function parseJson(text: string): unknown {
  const value: unknown = JSON.parse(text);
  if (!LONG_NUMBER.test(text)) return value;
  const marked = text.replace(TOKEN, (token) =>
    INTEGER.test(token) && !Number.isSafeInteger(Number(token)) ? `"${MARK}${token}"` : token,
  );
  return JSON.parse(marked, (_, each: unknown) =>
    typeof each === "string" && each.startsWith(MARK) ? BigInt(each.slice(MARK.length)) : each,
  );
}

/** Writes a bigint as its digits. Refuses NaN and the infinities, which would turn into null. */
export function stringifyJson(value: unknown): string {
  try {
    const text: string | undefined = JSON.stringify(value);
    if (text !== undefined && !SUSPECT.test(text)) return text;
  } catch {
    // It may only be a bigint. Any other fault comes up again below.
  }
  const text: string | undefined = JSON.stringify(value, markNumbers);
  if (text === undefined) throw new TypeError(`JSON cannot hold a ${typeof value}`);
  return text.replace(MARKED, "$1");
}

function markNumbers(_: string, value: unknown): unknown {
  if (typeof value === "bigint") return MARK + value;
  if (typeof value !== "number") return value;
  if (!Number.isFinite(value)) throw new TypeError(`JSON cannot hold ${value}`);
  // With an exponent, a large number is read back as a number and not as a bigint.
  return Math.abs(value) > Number.MAX_SAFE_INTEGER ? MARK + value.toExponential() : value;
}
