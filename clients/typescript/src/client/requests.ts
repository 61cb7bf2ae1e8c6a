import {
  create,
  type DescMessage,
  type MessageInitShape,
  type MessageShape,
} from "@bufbuild/protobuf";
import { GyreError, NotFoundError } from "../errors.js";
import type { Report } from "../gen/gyre/v1/jobs_pb.js";
import { type CallOptions, callUnary, type Method } from "../transport/calls.js";
import type { Connection } from "../transport/connection.js";
import { errorOfReport, mayHaveArrived } from "../transport/status.js";
import { Tries } from "../transport/tries.js";
import { type JobInfo, jobInfo } from "../values/job-info.js";

/** Makes a client's unary requests, and sends them again while the server is away. */
export class Requests {
  constructor(
    readonly connection: Connection,
    private readonly patienceMs: number,
  ) {}

  tries({ signal }: CallOptions = {}): Tries {
    return new Tries(this.connection, this.patienceMs, signal);
  }

  /** `once` makes one try, and is told whether an earlier one may have taken effect. */
  async repeat<T>(
    options: CallOptions | undefined,
    once: (tries: Tries, inDoubt: boolean) => Promise<T>,
  ): Promise<T> {
    const tries = this.tries(options);
    for (let inDoubt = false; ; ) {
      try {
        const answer = await once(tries, inDoubt);
        tries.answered();
        return answer;
      } catch (error) {
        inDoubt ||= error instanceof GyreError && mayHaveArrived(error);
        await tries.pauseOrThrow(error);
      }
    }
  }

  /** For a request that is safe to repeat. */
  ask<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    options?: CallOptions,
  ): Promise<MessageShape<O>> {
    return this.repeat(options, (tries) => callUnary(tries, method, request));
  }

  /** For a removal, whose unanswered try may be why there is nothing left to remove. */
  remove<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    options?: CallOptions,
  ): Promise<MessageShape<O>> {
    return this.repeat(options, async (tries, inDoubt) => {
      try {
        return await callUnary(tries, method, request);
      } catch (error) {
        if (!(inDoubt && error instanceof NotFoundError)) throw error;
        return create(method.output);
      }
    });
  }
}

export async function* pages<Page extends { nextPageToken: string }>(
  fetch: (pageToken: string) => Promise<Page>,
): AsyncGenerator<Page> {
  let token = "";
  do {
    const page = await fetch(token);
    yield page;
    token = page.nextPageToken;
  } while (token);
}

/** The job in the answer to a request about one id. */
export function reportedJob({ reports: [report] }: { reports: Report[] }): JobInfo {
  if (report?.code) throw errorOfReport(report);
  return jobInfo(report?.job);
}
