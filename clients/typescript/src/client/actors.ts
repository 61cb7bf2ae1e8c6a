/** What a client reads of an actor. */

import { UnavailableError } from "../errors.js";
import { Actors } from "../gen/gyre/v1/actors_pb.js";
import { callStreaming } from "../transport/calls.js";
import type { Tries } from "../transport/tries.js";
import { Data } from "../values/data.js";
import type { Untyped } from "../values/kinds.js";

export interface State<T = Untyped> {
  readonly data: Data<T | null>;
  /** How often it has been set since it was last empty. */
  readonly version: bigint;
}

/** News of an actor: its state, where a watch starts or starts over, or one job's events. */
export interface Update<T = Untyped> {
  readonly state: Data<T | null> | undefined;
  readonly version: bigint;
  readonly events: readonly Data[];
  readonly jobId: string;
}

export async function* watch(
  tries: Tries,
  kind: string,
  key: string,
): AsyncGenerator<Update, void> {
  for (;;) {
    try {
      for await (const news of callStreaming(tries, Actors.method.watch, { kind, key })) {
        tries.answered();
        yield {
          state: news.state && new Data(news.state),
          version: news.version,
          events: news.events.map((event) => new Data(event)),
          jobId: news.job,
        };
      }
      throw new UnavailableError("the server ended the watch");
    } catch (error) {
      await tries.pauseOrThrow(error);
    }
  }
}
