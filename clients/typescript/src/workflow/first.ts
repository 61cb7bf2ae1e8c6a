import { type Entry, EntryStatus, EntryType } from "../gen/gyre/v1/jobs_pb.js";
import { Data, NO_DATA } from "../values/data.js";
import type { Duration } from "../values/time.js";
import { type Child, checkChild, join, positionOf } from "./children.js";
import { adviseNewName, type ChangeOptions, checkName } from "./point.js";
import type { Replay } from "./replay.js";
import { seeThrough, timeoutOf } from "./waits.js";

export interface FirstOptions extends ChangeOptions {
  /** Of the entry. By default "first". */
  name?: string;
  /** A length of time or a date, after which it ends with no winner. */
  timeout?: Duration | Date;
}

export interface First<Choice> {
  /** The child, or the signal's name. It is undefined if the time ran out. */
  readonly winner: Choice | undefined;
  /** The child's result, or the signal's payload. */
  readonly value: Data;
}

export async function first<Choice extends Child | string>(
  replay: Replay,
  choices: readonly Choice[],
  options: FirstOptions,
): Promise<First<Choice>> {
  if (!Array.isArray(choices)) throw new TypeError("job.first takes an array of choices");
  const signals: string[] = [];
  const children = new Map<number, Child>();
  for (const choice of choices) {
    if (typeof choice === "string") {
      signals.push(checkName(choice));
    } else {
      checkChild(replay, choice);
      children.set(positionOf(choice), choice);
    }
  }
  const timer = timeoutOf(options.timeout);
  if (!choices.length && !timer) throw new TypeError("job.first needs something to wait for");

  const point = replay.points.named(EntryType.FIRST, options.name ?? "first", options);
  await replay.arrive(point);
  const found = await replay.find(point);
  if (found) {
    const could = contenders(found);
    const known =
      could.signals.every((name) => signals.includes(name)) &&
      could.children.every((position) => children.has(position)) &&
      (!could.timer || timer !== undefined);
    if (!known) {
      const fault = "was recorded with a choice that the code no longer gives it";
      await replay.mismatch(`${point} ${fault}. Give it ${adviseNewName(found)}`);
    }
  }
  const details = { timer, signals, children: [...children.keys()] };
  const { winner, result } = await seeThrough(replay, point, details, found);
  if (winner.case === "signal") return { winner: winner.value as Choice, value: new Data(result) };
  const child = winner.case === "child" ? children.get(winner.value) : undefined;
  const [value = NO_DATA] = child ? await join(replay, [child], point.exempt) : [];
  return { winner: child as Choice | undefined, value };
}

/** Whatever has won, or still could. */
function contenders({ status, signals, children, due, winner }: Entry) {
  if (status === EntryStatus.PENDING) return { signals, children, timer: due !== undefined };
  return {
    signals: winner.case === "signal" ? [winner.value] : [],
    children: winner.case === "child" ? [winner.value] : [],
    timer: winner.case === undefined,
  };
}
