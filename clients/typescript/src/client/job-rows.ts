/**
 * Jobs as plain rows, and their two forms on the wire. A row becomes part of a table, or a message
 * of its own, only when it leaves, because each stream settles whether it allows the compact form.
 */

import { create, toBinary } from "@bufbuild/protobuf";
import {
  type JobSpec,
  JobSpecSchema,
  type JobTable,
  JobTableSchema,
} from "../gen/gyre/v1/jobs_pb.js";
import { checkText } from "../values/checks.js";
import { NO_BYTES, toBytes } from "../values/data.js";
import { type JobOptions, sizeOfSpec, specOf } from "../values/job-spec.js";

/** What the jobs of a table have in common. */
interface Shared {
  readonly spec: JobSpec;
  readonly size: number;
  /** Equal for equal specs. */
  readonly identity: string;
}

export interface JobRow {
  readonly shared: Shared;
  readonly key: string;
  readonly idempotencyKey: string;
  readonly size: number;
  /** Dropped at the job's first report, so that a long wait keeps no payload. */
  payload: Uint8Array;
}

const MAX_REMEMBERED = 1024;
const remembered = new Map<string, Shared>();

export function rowOf(kind: string, value: unknown, options: JobOptions = {}): JobRow {
  const { key = "", idempotencyKey = "" } = options;
  const shared = sharedOf(kind, options);
  const payload = toBytes(value);
  const keys = checkText(key, "key") + checkText(idempotencyKey, "idempotencyKey");
  const size = shared.size + payload.length + Buffer.byteLength(keys);
  return { shared, key, idempotencyKey, size, payload };
}

export function plainJobs(rows: readonly JobRow[]): JobSpec[] {
  return rows.map(({ shared, payload, key, idempotencyKey }) => ({
    ...shared.spec,
    payload,
    key,
    idempotencyKey,
  }));
}

export function jobTables(rows: readonly JobRow[]): JobTable[] {
  const tables: JobTable[] = [];
  let run: { table: JobTable; first: JobRow } | undefined;
  for (const row of rows) {
    if (!run || !alike(run.first, row)) {
      run = { table: create(JobTableSchema, { shared: row.shared.spec }), first: row };
      tables.push(run.table);
    }
    run.table.payloads.push(row.payload);
    if (row.key) run.table.keys.push(row.key);
    if (row.idempotencyKey) run.table.idempotencyKeys.push(row.idempotencyKey);
  }
  return tables;
}

function alike(a: JobRow, b: JobRow): boolean {
  return (
    a.shared.identity === b.shared.identity &&
    !a.key === !b.key &&
    !a.idempotencyKey === !b.idempotencyKey
  );
}

/** Most jobs have only a kind and a group to share, and those cost a lookup. */
function sharedOf(kind: string, options: JobOptions): Shared {
  const { delay, at, priority, maxAttempts, timeout, metadata, debounce, expireAfter } = options;
  const other = delay ?? at ?? priority ?? maxAttempts ?? timeout ?? metadata ?? debounce;
  if ((other ?? expireAfter) !== undefined) return newShared(kind, options);
  const { group = "" } = options;
  const name = `${checkText(kind, "kind").length} ${kind}${checkText(group, "group")}`;
  let shared = remembered.get(name);
  if (!shared) {
    if (remembered.size >= MAX_REMEMBERED) remembered.clear();
    shared = newShared(kind, options);
    remembered.set(name, shared);
  }
  return shared;
}

function newShared(kind: string, options: JobOptions): Shared {
  const spec = specOf(kind, NO_BYTES, { ...options, key: "", idempotencyKey: "" });
  const identity = Buffer.from(toBinary(JobSpecSchema, spec)).toString("latin1");
  return { spec, size: sizeOfSpec(spec), identity };
}
