import { Flow } from "../gen/gyre/v1/flow_pb.js";
import type { CallOptions } from "../transport/calls.js";
import { checkCount, checkText, wireAttempts } from "../values/checks.js";
import { type Duration, wireSpan } from "../values/time.js";
import {
  type FlowSettings,
  flowSettingsOf,
  type KindSettings,
  kindSettingsOf,
} from "./flow-values.js";
import { pages, type Requests } from "./requests.js";

/** It needs a concurrency, a rate or both. */
export interface LimitOptions extends CallOptions {
  /** It counts the jobs of these kinds together. */
  kinds: string | readonly string[];
  /** It matches only this group. "" is the jobs that have none. */
  group?: string;
  /** Each group has the whole limit to itself. */
  eachGroup?: boolean;
  /** The most attempts that may be running. */
  concurrency?: number;
  /** The most that may start in each `per`. */
  rate?: number;
  /** By default a second. */
  per?: Duration;
  /** With a rate: how many may start at once after a lull. */
  burst?: number;
}

export interface KindOptions extends CallOptions {
  maxAttempts?: number;
  backoff?: Duration;
  maxBackoff?: Duration;
  timeout?: Duration;
  maxCrashes?: number;
  /** Forgets the settings that are not given, so that the config file counts for them again. */
  clear?: boolean;
}

/** Some jobs: with neither field, all of them. A group of "" is the jobs that have none. */
export interface Selection extends CallOptions {
  kind?: string;
  group?: string;
}

/** Decides who runs when, in the whole cluster. Where tokens are in use, a change takes an admin's. */
export class FlowControl {
  readonly #requests: Requests;

  /** @internal */
  constructor(requests: Requests) {
    this.#requests = requests;
  }

  /** Adds a limit, or replaces the one of that name. */
  async setLimit(name: string, options: LimitOptions): Promise<void> {
    const { kinds, rate, per } = options;
    if (rate === undefined && per !== undefined) {
      throw new TypeError("per is the period of a rate, so it needs rate");
    }
    const starts = checkCount(rate, "rate");
    const period = wireSpan(per ?? "1s", "per");
    const limit = {
      name: checkText(name, "name"),
      kinds: [kinds].flat().map((kind) => checkText(kind, "a kind")),
      scope: scopeOf(options),
      concurrency: checkCount(options.concurrency, "concurrency"),
      rate: starts === undefined ? undefined : { starts: BigInt(starts), period },
      burst: checkCount(options.burst, "burst"),
    };
    warn(await this.#requests.ask(Flow.method.setLimit, { limit }, options));
  }

  /** Removes a limit, which releases the jobs that it held. */
  async removeLimit(name: string, options?: CallOptions): Promise<void> {
    const request = { name: checkText(name, "name") };
    warn(await this.#requests.remove(Flow.method.removeLimit, request, options));
  }

  /** Sets a group's share of the slots, against the other groups'. The default weight is 1. */
  async setGroup(group: string, options: CallOptions & { weight: number }): Promise<void> {
    const weight = checkCount(options.weight, "weight");
    const settings = { group: checkText(group, "group"), weight };
    warn(await this.#requests.ask(Flow.method.setGroup, { settings }, options));
  }

  /** Changes those of a kind's defaults that are given, and returns all that are now set. */
  async setKind(kind: string, options: KindOptions): Promise<KindSettings> {
    const settings = {
      kind: checkText(kind, "kind"),
      maxAttempts: wireAttempts(options.maxAttempts),
      backoff: wireSpan(options.backoff, "backoff"),
      maxBackoff: wireSpan(options.maxBackoff, "maxBackoff"),
      timeout: wireSpan(options.timeout, "timeout"),
      maxCrashes: checkCount(options.maxCrashes, "maxCrashes"),
    };
    const request = { settings, clear: Boolean(options.clear) };
    const answer = await this.#requests.ask(Flow.method.setKind, request, options);
    warn(answer);
    return kindSettingsOf(answer.settings);
  }

  /** Keeps the jobs that match from starting. They are still accepted, and running ones finish. */
  async pause(selection: Selection = {}): Promise<void> {
    warn(await this.#requests.ask(Flow.method.pause, requestOf(selection), selection));
  }

  /** Ends the pause, and the snooze, that have exactly this kind and group. */
  async resume(selection: Selection = {}): Promise<void> {
    warn(await this.#requests.ask(Flow.method.resume, requestOf(selection), selection));
  }

  async settings(options?: CallOptions): Promise<FlowSettings> {
    const fetch = (pageToken: string) =>
      this.#requests.ask(Flow.method.list, { pageToken }, options);
    const all = [];
    for await (const page of pages(fetch)) all.push(page);
    return flowSettingsOf(all);
  }
}

function scopeOf({ group, eachGroup }: LimitOptions) {
  if (group === undefined) {
    return eachGroup ? ({ case: "eachGroup", value: true } as const) : undefined;
  }
  if (eachGroup) throw new TypeError("give group or eachGroup, not both");
  return { case: "group", value: checkText(group, "group") } as const;
}

function requestOf(selection: Selection) {
  // A string has neither field, so it would stand for every job.
  if (typeof selection !== "object") throw new TypeError("expected { kind, group }");
  const { kind = "", group } = selection;
  if (group !== undefined) checkText(group, "group");
  return { selection: { kind: checkText(kind, "kind"), group } };
}

/** The server has made the change, but doubts that it does what was meant. */
function warn({ warnings }: { warnings: string[] }): void {
  for (const text of warnings) process.emitWarning(text, "GyreWarning");
}
