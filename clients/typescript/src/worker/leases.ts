import { create } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import {
  type Assignment as AssignmentMessage,
  type Lease,
  type LeaseTable,
  OperationResultSchema,
  type Welcome,
  type WorkResponse,
} from "../gen/gyre/v1/workers_pb.js";
import type { SharedLeases } from "../stalls/shared-leases.js";
import { NO_BYTES } from "../values/data.js";
import { idOfNumber } from "../values/job-info.js";
import {
  type Answer,
  type Assignment,
  type Ending,
  HAND_BACK,
  keyOfQuestion,
  type LeaseKey,
  type LinkListener,
  NO_WORKFLOWS,
  type Outlet,
  type Question,
  type QuestionKey,
  type Terms,
} from "./link.js";
import type { Notes } from "./notes.js";
import type { Item, NumberedLease } from "./work-batches.js";

interface Held {
  readonly lease: NumberedLease;
  /** Among the shared leases. */
  readonly row: number;
  ending: Ending | undefined;
  notes: Notes | undefined;
  unanswered: Map<QuestionKey, Question> | undefined;
}

/** The assignments that have no receipt, and all that is owed for them. It outlasts the streams. */
export class Leases implements Outlet {
  accepting = true;
  readonly #held = new Map<LeaseKey, Held>();
  #terms: Terms = { maxBytes: 0, workflows: false };
  /** While the stream is in doubt: what has been handed back since. */
  #probes: Set<LeaseKey> | undefined;

  constructor(
    private readonly listener: LinkListener,
    private readonly shared: SharedLeases | undefined,
    private readonly send: (item: Item) => void,
  ) {}

  get size(): number {
    return this.#held.size;
  }

  /** For a new stream: sends again all that earlier ones left open, and gives the leases. */
  resume(): Lease[] {
    this.#probes = undefined;
    return Array.from(this.#held.values(), ({ lease, ending, notes, unanswered }) => {
      for (const question of unanswered?.values() ?? []) this.send({ lease, question });
      if (ending) this.send({ lease, ending, notes });
      return lease;
    });
  }

  /**
   * Assignments that have lain unread may be running elsewhere by now. So all are handed back,
   * until the receipt for one of them shows that the stream is alive.
   */
  doubt(): void {
    this.#probes = new Set();
  }

  ask(key: LeaseKey, question: Question): void {
    const held = this.#held.get(key);
    if (!held) return;
    held.unanswered ??= new Map();
    held.unanswered.set(keyOfQuestion(question), question);
    this.send({ lease: held.lease, question });
  }

  note(key: LeaseKey, notes: Notes): void {
    const held = this.#held.get(key);
    if (held) this.send({ lease: held.lease, notes });
  }

  finish(key: LeaseKey, ending: Ending, notes?: Notes): void {
    const held = this.#held.get(key);
    if (!held) return;
    held.ending = ending;
    held.notes = notes;
    held.unanswered = undefined;
    this.send({ lease: held.lease, ending, notes });
  }

  take(response: WorkResponse): void {
    if (response.welcome) this.#takeWelcome(response.welcome);
    const assignments = this.#admit(response);
    for (const lease of leasesOf(response.recorded)) this.#release(keyOf(lease));
    for (const { lease } of response.receipts) this.#release(keyOf(lease));
    if (assignments.length) this.#start(assignments);
    for (const { lease, number, report } of response.answers) {
      if (report) this.#answer(keyOf(lease), `call ${number}`, report);
    }
    for (const result of response.results) {
      this.#answer(keyOf(result.lease), `operation ${result.number}`, result);
    }
    for (const { lease, reason } of response.revocations) this.#revoke(keyOf(lease), reason);
  }

  #takeWelcome({ maxPayloadBytes, workflows }: Welcome): void {
    this.#terms = { maxBytes: Number(maxPayloadBytes), workflows };
    if (workflows) return;
    const code = status.UNIMPLEMENTED;
    const refusal = create(OperationResultSchema, { code, message: NO_WORKFLOWS });
    for (const [lease, { unanswered }] of this.#held) {
      for (const [key, { type }] of unanswered ?? []) {
        if (type === "operation") this.#answer(lease, key, refusal);
      }
    }
  }

  #admit({ assignments, tables }: WorkResponse): Assignment[] {
    const all: Assignment[] = [];
    for (const one of assignments) {
      const lease = one.lease && { ...one.lease, id: BigInt(`0x${one.lease.job}`) };
      if (lease) all.push(this.#hold(lease, one, one.key, one.payload, one.state));
    }
    for (const { shared, leases, keys, payloads, states } of tables) {
      leasesOf(leases).forEach((lease, i) => {
        if (shared) all.push(this.#hold(lease, shared, keys[i], payloads[i], states[i]));
      });
    }
    return all;
  }

  #start(assignments: Assignment[]): void {
    if (this.accepting && !this.#probes) {
      this.listener.assigned(assignments);
      return;
    }
    for (const { lease } of assignments) {
      this.#probes?.add(lease);
      this.finish(lease, HAND_BACK);
    }
  }

  #release(key: LeaseKey): void {
    const held = this.#held.get(key);
    if (!held) return;
    this.#held.delete(key);
    this.shared?.remove(held.row);
    if (this.#probes?.has(key)) this.#probes = undefined;
  }

  #hold(
    lease: NumberedLease,
    { kind, group, attempt, metadata, history, delayed }: AssignmentMessage,
    key = "",
    payload: Uint8Array = NO_BYTES,
    state: Uint8Array = NO_BYTES,
  ): Assignment {
    const name = keyOf(lease);
    const row = this.shared
      ? (this.#held.get(name)?.row ?? this.shared.add(lease.id, lease.number))
      : 0;
    this.#held.set(name, {
      lease,
      row,
      ending: undefined,
      notes: undefined,
      unanswered: undefined,
    });
    const [id, terms] = [lease.job, this.#terms];
    return {
      lease: name,
      id,
      kind,
      key,
      group,
      payload,
      state,
      attempt,
      metadata,
      history,
      delayed,
      terms,
    };
  }

  #answer(lease: LeaseKey, question: QuestionKey, answer: Answer): void {
    if (!this.#held.get(lease)?.unanswered?.delete(question)) return;
    // It may come ahead of the revocation.
    if (answer.code === status.ABORTED) this.#revoke(lease, answer.message);
    else this.listener.answered(lease, question, answer);
  }

  #revoke(lease: LeaseKey, reason: string): void {
    const held = this.#held.get(lease);
    if (!held || held.ending) return;
    held.unanswered = undefined;
    this.listener.revoked(lease, reason);
  }
}

function keyOf(lease: Lease | undefined): LeaseKey {
  return lease ? lease.job + lease.number.toString(16) : "";
}

function leasesOf(table: LeaseTable | undefined): NumberedLease[] {
  if (!table) return [];
  return table.jobs.map((job, i) => ({
    $typeName: "gyre.v1.Lease",
    job: idOfNumber(job),
    number: table.numbers[i] ?? 0n,
    id: job,
  }));
}
