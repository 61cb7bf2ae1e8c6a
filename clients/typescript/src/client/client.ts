import { randomUUID } from "node:crypto";
import { type GyreError, UnavailableError } from "../errors.js";
import { Actors } from "../gen/gyre/v1/actors_pb.js";
import { Jobs } from "../gen/gyre/v1/jobs_pb.js";
import { abortable } from "../promises.js";
import { traceMany } from "../tracing/many.js";
import { Span } from "../tracing/span.js";
import { type CallOptions, callUnary } from "../transport/calls.js";
import { Connection } from "../transport/connection.js";
import { type ConnectionOptions, endpointOf } from "../transport/endpoint.js";
import { checkInteger, checkText } from "../values/checks.js";
import { Data, toBytes } from "../values/data.js";
import { idOf, type JobInfo, type JobRef, jobInfo } from "../values/job-info.js";
import type { JobOptions } from "../values/job-spec.js";
import type {
  AnyKinds,
  JobArguments,
  KindName,
  Kinds,
  PayloadOf,
  ResultOf,
  StateOf,
  Untyped,
} from "../values/kinds.js";
import { type Duration, toLimitMs } from "../values/time.js";
import { type State, type Update, watch } from "./actors.js";
import { FlowControl } from "./flow.js";
import { type Entry, entryOf, historyPages, type Tree, treeOf } from "./histories.js";
import { retry, rewind, type WaitOptions, wait } from "./job-requests.js";
import { rowOf } from "./job-rows.js";
import { type ListOptions, type LogLine, linesOf, list } from "./listing.js";
import { type Purged, type PurgeTarget, purge } from "./purge.js";
import { Requests, reportedJob } from "./requests.js";
import { Scheduler } from "./schedules.js";
import { type JobSpec, type Source, type SubmitManyOptions, submitMany } from "./submit-many.js";
import { type Sender, Submitter } from "./submitter.js";
import { Waiter } from "./waiter.js";
import { type Why, whyOf } from "./why.js";

export interface ClientOptions extends ConnectionOptions {
  /** How long to try for a server that it has reached before. By default 10 s; may be Infinity. */
  patience?: Duration;
}

export interface SubmitOptions extends JobOptions, CallOptions {}

/** Submits jobs and reads them back. While it is idle, it does not keep the process alive. */
export class Client<K extends Kinds<K> = AnyKinds> {
  readonly flow: FlowControl;
  readonly schedules: Scheduler<K>;
  /** @internal */
  readonly requests: Requests;
  readonly #submitter: Submitter;
  /** Of calls of submitMany that have ended. The server remembers each sender for minutes. */
  readonly #spareSenders: Sender[] = [];
  readonly #waiter = new Waiter();

  /** It connects at the first request. */
  constructor(options: ClientOptions = {}) {
    const connection = new Connection(endpointOf(options));
    const requests = new Requests(connection, toLimitMs(options.patience ?? "10s", "patience"));
    this.requests = requests;
    this.flow = new FlowControl(requests);
    this.schedules = new Scheduler(requests);
    this.#submitter = new Submitter(() => requests.tries(), { wait: false, independent: true });
  }

  /** Resolves once the job is on disk. Jobs from one tick share a batch, and keep their order. */
  submit<Name extends KindName<K>>(
    kind: Name,
    ...[payload, options]: JobArguments<PayloadOf<K, Name>, SubmitOptions>
  ): Promise<JobInfo<ResultOf<K, Name>, PayloadOf<K, Name>>> {
    try {
      const span = Span.send({ kind, key: options?.key });
      if (!span) return this.#submit(kind, payload, options);
      return span.cover(() =>
        this.#submit(kind, payload, { ...options, metadata: span.carriedIn(options?.metadata) }),
      );
    } catch (error) {
      return Promise.reject(error);
    }
  }

  #submit(kind: string, payload: unknown, options: SubmitOptions | undefined): Promise<JobInfo> {
    options?.signal?.throwIfAborted();
    return abortable(this.#submitter.add(rowOf(kind, payload, options)), options?.signal);
  }

  /**
   * Sends jobs while the result is iterated over, and gives them back in the same order. One that
   * is refused or fails throws in its turn, when later ones may have been accepted.
   */
  submitMany<Name extends KindName<K>>(
    jobs: Source<JobSpec<K, Name> & { kind: Name }>,
    options?: SubmitManyOptions & { returnErrors?: false },
  ): AsyncGenerator<JobInfo<ResultOf<K, Name>>, void>;
  submitMany<Name extends KindName<K>>(
    jobs: Source<JobSpec<K, Name> & { kind: Name }>,
    options: SubmitManyOptions,
  ): AsyncGenerator<JobInfo<ResultOf<K, Name>> | GyreError, void>;
  submitMany(
    jobs: Source<Untyped>,
    options: SubmitManyOptions = {},
  ): AsyncGenerator<unknown, void> {
    return traceMany(jobs, (traced) =>
      submitMany(this.requests, this.#spareSenders, traced, options),
    );
  }

  /** The job as it is now, with its payload, metadata and past errors. */
  async get<Result = Untyped, Payload = Untyped>(
    job: JobInfo<Result, Payload> | JobRef,
    options?: CallOptions,
  ): Promise<JobInfo<Result, Payload>> {
    return jobInfo((await this.requests.ask(Jobs.method.get, { id: idOf(job) }, options)).job);
  }

  /** Resolves once the job has succeeded. Rejects with JobFailedError or WaitTimeoutError. */
  async wait<Result = Untyped, Payload = Untyped>(
    job: JobInfo<Result, Payload> | JobRef,
    options: WaitOptions = {},
  ): Promise<JobInfo<Result, Payload>> {
    return wait(this.requests, this.#waiter, idOf(job), options);
  }

  /**
   * Ends an unfinished job, even a running one, and its children that are not detached. A workflow
   * is only asked to end, so that it can undo its work, unless it is forced.
   */
  async cancel(job: JobRef, options: CallOptions & { force?: boolean } = {}): Promise<JobInfo> {
    const request = { ids: [idOf(job)], force: Boolean(options.force) };
    return this.requests.repeat(options, async (tries) =>
      reportedJob(await callUnary(tries, Jobs.method.cancel, request)),
    );
  }

  /** Gives a failed or cancelled job its attempts again, or runs a retrying one now. */
  async retry(job: JobRef, options?: CallOptions): Promise<JobInfo> {
    return retry(this.requests, idOf(job), options);
  }

  /**
   * Gives an unfinished job a signal, and resolves once that is on disk. A kind and a key name the
   * job that has that actor's turn.
   */
  async signal(
    to: JobRef | { kind: KindName<K>; key: string },
    name: string,
    payload?: unknown,
    options: CallOptions & { idempotencyKey?: string } = {},
  ): Promise<JobInfo> {
    const request = {
      ...(typeof to === "object" && !("id" in to)
        ? { kind: checkText(to.kind, "kind"), key: checkText(to.key, "key") }
        : { id: idOf(to) }),
      name: checkText(name, "name"),
      payload: toBytes(payload),
      // So that it may be sent again.
      idempotencyKey: checkText(options.idempotencyKey || randomUUID(), "idempotencyKey"),
    };
    return jobInfo((await this.requests.ask(Jobs.method.signal, request, options)).job);
  }

  /** A job's entries, in order. */
  async *history(job: JobRef, options?: CallOptions): AsyncGenerator<Entry, void> {
    for await (const page of historyPages(this.requests, idOf(job), options)) {
      yield* page.entries.map(entryOf);
    }
  }

  /** A job with all that descend from it. */
  async tree(job: JobRef, options?: CallOptions): Promise<Tree> {
    return treeOf(await this.requests.ask(Jobs.method.tree, { id: idOf(job) }, options));
  }

  /** Has a job forget an entry, given by name or position, and all later ones, and run on. */
  async rewind(job: JobRef, to: string | number, options?: CallOptions): Promise<JobInfo> {
    return rewind(this.requests, idOf(job), to, options);
  }

  /** What a job is waiting for. */
  async why(job: JobRef, options?: CallOptions): Promise<Why> {
    return whyOf(await this.requests.ask(Jobs.method.why, { id: idOf(job) }, options));
  }

  /** The jobs that match, oldest first unless the options say otherwise. */
  list(options: ListOptions = {}): AsyncGenerator<JobInfo, void> {
    return list(this.requests, options);
  }

  /** Erases an actor and its jobs, or a group's jobs and actors, for good. */
  purge(target: PurgeTarget, options: CallOptions = {}): Promise<Purged> {
    return purge(this.requests, target, options);
  }

  /** What is kept of a job's log, from the line with the number `first` on. */
  async logs(job: JobRef, options: CallOptions & { first?: number } = {}): Promise<LogLine[]> {
    const first = checkInteger(options.first ?? 0, "first", 0, Number.MAX_SAFE_INTEGER);
    const request = { id: idOf(job), first: BigInt(first) };
    return linesOf(await this.requests.ask(Jobs.method.log, request, options));
  }

  /** The state that an actor's finished jobs have left. */
  async state<Name extends KindName<K>>(
    kind: Name,
    key: string,
    options?: CallOptions,
  ): Promise<State<StateOf<K, Name>>> {
    const actor = { kind: checkText(kind, "kind"), key: checkText(key, "key") };
    const { state, version } = await this.requests.ask(Actors.method.getState, actor, options);
    return { data: new Data(state), version };
  }

  /** An actor's state, and then its events. The state comes again wherever some may be missing. */
  watch<Name extends KindName<K>>(
    kind: Name,
    key: string,
    options?: CallOptions,
  ): AsyncGenerator<Update<StateOf<K, Name>>, void> {
    return watch(this.requests.tries(options), checkText(kind, "kind"), checkText(key, "key"));
  }

  /** Ends the connection. Requests that are under way reject. */
  close(): void {
    this.#submitter.abandon(
      new UnavailableError("the client was closed before the server answered"),
    );
    this.requests.connection.close();
  }
}
