import { AttemptEndedError } from "../errors.js";
import type { JobSpec, Report } from "../gen/gyre/v1/jobs_pb.js";
import type { OperationResult } from "../gen/gyre/v1/workers_pb.js";
import { type Deferred, deferred } from "../promises.js";
import type { AttemptTrace } from "../tracing/attempt-trace.js";
import { MESSAGE_SLACK_BYTES } from "../transport/limits.js";
import {
  type Action,
  type Answer,
  type Assignment,
  type Ending,
  keyOfQuestion,
  type Outlet,
  type Question,
  type QuestionKey,
} from "./link.js";
import { NoteBuffer, type NotePacer } from "./notes.js";
import { sizeOfEnding, sizeOfNotes } from "./sizes.js";

// Room for a request's framing, its slots, a lease and a trace's context.
const FRAMING_BYTES = 8192;

/** Where a worker reports what goes wrong. `console` is one. */
export interface Logger {
  warn(message: string, error?: unknown): void;
}

/** What the attempts of one worker share. */
export interface Host extends Outlet {
  readonly logger: Logger;
  readonly pacer: NotePacer;
  /** The process has had a signal to stop, which may have reached its children too. */
  readonly interrupted: boolean;
}

/** One assignment, from its arrival to its outcome. */
export class Attempt {
  /** Set once the outcome is no longer wanted. */
  revoked: AttemptEndedError | undefined;
  finished = false;
  // These are made on demand, since most jobs need none of them.
  #notes: NoteBuffer | undefined;
  #controller: AbortController | undefined;
  #unanswered: Map<QuestionKey, Deferred<Answer>> | undefined;
  #abortReason: AttemptEndedError | string | undefined;
  #calls = 0;
  #operations = 0;

  constructor(
    readonly assignment: Assignment,
    readonly host: Host,
    readonly trace?: AttemptTrace,
  ) {}

  get maxMessageBytes(): number {
    return this.assignment.terms.maxBytes + MESSAGE_SLACK_BYTES - FRAMING_BYTES;
  }

  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      if (this.#abortReason) this.abort(this.#abortReason);
    }
    return this.#controller.signal;
  }

  call(job: JobSpec): Promise<Report> {
    return this.#ask({ type: "call", number: this.#calls++, job }) as Promise<Report>;
  }

  operate(action: Action): Promise<OperationResult> {
    const number = this.#operations++;
    return this.#ask({ type: "operation", number, action }) as Promise<OperationResult>;
  }

  answer(question: QuestionKey, answer: Answer): void {
    this.#unanswered?.get(question)?.resolve(answer);
    this.#unanswered?.delete(question);
  }

  /** Has `write` add to the job's log or progress, unless the attempt is over. */
  note(write: (notes: NoteBuffer) => void): void {
    if (this.finished || this.revoked) return;
    this.#notes ??= new NoteBuffer((notes) => this.host.note(this.assignment.lease, notes));
    write(this.#notes);
    this.host.pacer.add(this.#notes);
  }

  /** The first outcome stands. What has been asked and not answered never settles. */
  finish(ending: Ending): void {
    if (this.finished) return;
    this.finished = true;
    this.#unanswered = undefined;
    this.trace?.end(ending, this.revoked);
    if (this.#notes) this.host.pacer.remove(this.#notes);
    const notes = this.#notes?.take();
    // The result matters more than the last lines.
    const fits = notes && sizeOfEnding(ending) + sizeOfNotes(notes) <= this.maxMessageBytes;
    this.host.finish(this.assignment.lease, ending, fits ? notes : undefined);
  }

  /** What has been asked and not answered rejects, so that the handler comes to its end. */
  revoke(reason: string): void {
    if (this.revoked || this.finished) return;
    this.revoked = new AttemptEndedError(reason);
    for (const answer of this.#unanswered?.values() ?? []) answer.reject(this.revoked);
    this.#unanswered = undefined;
    this.abort(this.revoked);
  }

  /** Tells whatever the handler has running to stop. */
  abort(reason: AttemptEndedError | string): void {
    this.#abortReason ??= reason;
    this.#controller?.abort(typeof reason === "string" ? new AttemptEndedError(reason) : reason);
  }

  warn(message: string, error?: unknown): void {
    const { id, kind, attempt } = this.assignment;
    const text = `gyre: job ${id} of kind ${kind}, attempt ${attempt}: ${message}`;
    if (error === undefined) this.host.logger.warn(text);
    else this.host.logger.warn(text, error);
  }

  #ask(question: Question): Promise<Answer> {
    if (this.revoked) return Promise.reject(this.revoked);
    const answer = deferred<Answer>();
    if (!this.finished) {
      this.#unanswered ??= new Map();
      this.#unanswered.set(keyOfQuestion(question), answer);
      this.host.ask(this.assignment.lease, question);
    }
    return answer.promise;
  }
}
