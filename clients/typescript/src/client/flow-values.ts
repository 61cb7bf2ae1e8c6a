/** What a client reads of flow control. Lengths of time are in milliseconds. */

import type * as wire from "../gen/gyre/v1/flow_pb.js";
import { MAX_UINT32 } from "../values/checks.js";
import { dateOf, msOf } from "../values/time.js";

/** A limit as it was set, and what it is doing in the whole cluster. */
export interface Limit {
  readonly name: string;
  readonly kinds: readonly string[];
  /** Undefined if it matches every group, and empty if it matches the jobs that have none. */
  readonly group: string | undefined;
  readonly eachGroup: boolean;
  readonly concurrency: number | undefined;
  readonly rate: number | undefined;
  readonly per: number | undefined;
  readonly burst: number | undefined;
  /** With a concurrency: the attempts that are running or about to. */
  readonly inUse: number;
  /** For how long it has been holding jobs back, if it is. */
  readonly holdingFor: number | undefined;
}

/** A pause, or a handler's snooze of a group or a kind. `resume` takes it as it is. */
export interface Hold {
  /** Empty if it holds every kind. */
  readonly kind: string;
  /** Undefined if it holds every group. */
  readonly group: string | undefined;
  readonly since: Date;
  /** When a snooze ends. A pause has none. */
  readonly until: Date | undefined;
}

/** What has been set for a kind. What is undefined is left to the config file. */
export interface KindSettings {
  readonly kind: string;
  readonly maxAttempts: number | undefined;
  readonly backoff: number | undefined;
  readonly maxBackoff: number | undefined;
  readonly timeout: number | undefined;
  readonly maxCrashes: number | undefined;
}

/** All that decides who runs when. Each map is by name. */
export interface FlowSettings {
  readonly limits: ReadonlyMap<string, Limit>;
  readonly holds: readonly Hold[];
  readonly kinds: ReadonlyMap<string, KindSettings>;
  /** Of the groups whose weight is not 1. */
  readonly weights: ReadonlyMap<string, number>;
}

export function kindSettingsOf(settings: wire.KindSettings | undefined): KindSettings {
  const { kind = "", maxAttempts, backoff, maxBackoff, timeout, maxCrashes } = settings ?? {};
  return {
    kind,
    maxAttempts: maxAttempts === MAX_UINT32 ? Infinity : maxAttempts,
    backoff: backoff && msOf(backoff),
    maxBackoff: maxBackoff && msOf(maxBackoff),
    timeout: timeout && msOf(timeout),
    maxCrashes,
  };
}

export function flowSettingsOf(pages: readonly wire.ListFlowResponse[]): FlowSettings {
  const limits = pages.flatMap((page) => page.limits.map(limitOf));
  const kinds = pages.flatMap((page) => page.kinds.map(kindSettingsOf));
  return {
    limits: new Map(limits.map((each) => [each.name, each])),
    holds: pages.flatMap((page) => page.holds.map(holdOf)),
    kinds: new Map(kinds.map((each) => [each.kind, each])),
    weights: new Map(pages.flatMap((page) => page.groups.map((each) => [each.group, each.weight]))),
  };
}

function limitOf({ limit, inUse, holdingFor }: wire.LimitStatus): Limit {
  const { name = "", kinds = [], scope, concurrency, rate, burst = 1 } = limit ?? {};
  return {
    name,
    kinds,
    group: scope?.case === "group" ? scope.value : undefined,
    eachGroup: scope?.case === "eachGroup" && scope.value,
    concurrency,
    rate: rate && Number(rate.starts),
    per: rate?.period && msOf(rate.period),
    burst: rate && burst,
    inUse: Number(inUse),
    holdingFor: holdingFor && msOf(holdingFor),
  };
}

function holdOf({ selection, since, until }: wire.Hold): Hold {
  const { kind = "", group } = selection ?? {};
  return { kind, group, since: dateOf(since), until: until && dateOf(until) };
}
