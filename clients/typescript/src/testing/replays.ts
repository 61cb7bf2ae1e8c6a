/** Ways of running a workflow that are only for tests. */

import { create } from "@bufbuild/protobuf";
import type { Entry } from "../gen/gyre/v1/jobs_pb.js";
import { type OperationResult, OperationResultSchema } from "../gen/gyre/v1/workers_pb.js";
import { within } from "../promises.js";
import { HAND_BACK } from "../worker/link.js";
import { Replay } from "../workflow/replay.js";

const WARM_MS = 20;
const KILLED = "the test kills the attempt after each entry";

/** It suspends a job that waits without keeping it warm, which would take a second each time. */
export class Impatient extends Replay {
  protected override async askToWait(positions: number[]): Promise<OperationResult> {
    const answer = this.attempt.operate({ case: "wait", value: { positions } });
    // A branch that is busy would have this one ask again and again.
    if ((await within(WARM_MS, answer)) || this.parallel) return this.accept(await answer);
    return create(OperationResultSchema, { suspend: true });
  }
}

/** It gives the job back after each entry that it records, and after each wait that ends. */
export class Killing extends Impatient {
  override async recorded(result: OperationResult): Promise<Entry> {
    await super.recorded(result);
    return this.branches.end(KILLED, HAND_BACK);
  }

  protected override async askToWait(positions: number[]): Promise<OperationResult> {
    const result = await super.askToWait(positions);
    return result.entries.length ? this.branches.end(KILLED, HAND_BACK) : result;
  }
}
