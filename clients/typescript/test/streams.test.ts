import assert from "node:assert/strict";
import { test } from "node:test";
import { fromBinary } from "@bufbuild/protobuf";
import { Client, JobFailedError, RefusedError } from "gyre";
import {
  SubmitStreamRequestSchema,
  SubmitStreamResponseSchema,
} from "../dist/gen/gyre/v1/jobs_pb.js";
import { WorkRequestSchema, WorkResponseSchema } from "../dist/gen/gyre/v1/workers_pb.js";
import { Relay } from "./relay.js";
import { all, serve, until, workerOf } from "./support.js";

const SUBMIT = "/gyre.v1.Jobs/SubmitStream";
const WORK = "/gyre.v1.Workers/Work";

test("one tick's jobs share a batch, which is a table once the server has agreed", async (t) => {
  const relay = await Relay.start(t, (await serve(t)).address, SUBMIT);
  const client = new Client({ server: relay.address });
  for (const _ of ["plain", "compact"]) {
    await Promise.all(Array.from({ length: 50 }, (_, i) => client.submit("idle", i)));
  }
  const batches = relay.requests.map((bytes) => fromBinary(SubmitStreamRequestSchema, bytes));
  assert.deepEqual(
    batches.map(({ jobs, tables }) => [jobs.length, tables.map(({ payloads }) => payloads.length)]),
    [
      [50, []],
      [0, [50]],
    ],
  );
  assert.ok(
    relay.responses.some((bytes) => fromBinary(SubmitStreamResponseSchema, bytes).accepted),
  );
});

test("waits share a stream, and all go on when it breaks", async (t) => {
  const server = await serve(t);
  const relay = await Relay.start(t, server.address, SUBMIT);
  relay.loses = () => relay.streams === 1;
  const client = new Client({ server: relay.address });
  const jobs = await Promise.all(
    Array.from({ length: 1500 }, (_, i) => server.client.submit("echo", i)),
  );
  const bad = ["0000000000000100", "junk"].map((id) =>
    assert.rejects(client.wait(id), RefusedError),
  );
  const done = await Promise.all(jobs.map((job) => client.wait(job)));
  await Promise.all(bad);
  assert.deepEqual(
    done.map(({ result }) => result.json()),
    [...jobs.keys()],
  );
  assert.equal(relay.streams, 2);
});

test("waits that were given up do not pile up on the server, or end the others", async (t) => {
  const server = await serve(t);
  const relay = await Relay.start(t, server.address, SUBMIT);
  const client = new Client({ server: relay.address });
  const job = await server.client.submit("idle");
  const patient = [assert.rejects(client.wait(job), JobFailedError)];
  const controller = new AbortController();
  const { signal } = controller;
  const given = Array.from({ length: 1000 }, () => assert.rejects(client.wait(job, { signal })));
  controller.abort();
  await Promise.all(given);
  patient.push(assert.rejects(client.wait(job), JobFailedError));
  await until(() => relay.streams === 2);
  await server.client.cancel(job);
  await Promise.all(patient);
});

test("jobs whose acceptance was lost are sent again, and accepted once", async (t) => {
  const server = await serve(t);
  const relay = await Relay.start(t, server.address, SUBMIT);
  relay.loses = (bytes) =>
    relay.streams === 1 && !!fromBinary(SubmitStreamResponseSchema, bytes).accepted;
  const client = new Client({ server: relay.address });
  const jobs = await Promise.all(Array.from({ length: 50 }, (_, i) => client.submit("idle", i)));
  const kept = await all(server.client.list());
  assert.equal(relay.streams, 2);
  assert.deepEqual(kept.map(({ id }) => id).sort(), jobs.map(({ id }) => id).sort());
});

test("a worker whose stream breaks under a step and an outcome runs nothing twice", async (t) => {
  const server = await serve(t);
  const relay = await Relay.start(t, server.address, WORK);
  relay.loses = (bytes) => {
    const { results, recorded } = fromBinary(WorkResponseSchema, bytes);
    return relay.streams === 1 ? results.length > 0 : relay.streams === 2 && !!recorded;
  };
  const ran: string[] = [];
  const worker = workerOf(
    {
      async once(job) {
        ran.push("handler");
        return job.step("step", () => ran.push("step"));
      },
    },
    { server: relay.address },
  );
  void worker.run();
  await server.client.wait(await server.client.submit("once"));
  await worker.stop();
  assert.deepEqual([ran, relay.streams], [["handler", "step"], 3]);
  assert.ok(relay.requests.some((bytes) => fromBinary(WorkRequestSchema, bytes).successes.length));
});

test("submitMany goes on as the sender of the last call", async (t) => {
  const relay = await Relay.start(t, (await serve(t)).address, SUBMIT);
  const client = new Client({ server: relay.address });
  for (const _ of ["first", "second"]) await all(client.submitMany([{ kind: "idle" }]));
  const [first, second] = relay.requests.map(
    (bytes) => fromBinary(SubmitStreamRequestSchema, bytes).sender,
  );
  const marks = { firstSequence: 1n, answeredBelow: 1n, stream: 2, sentBelow: 1n };
  assert.deepEqual(second, { ...first, ...marks });
});
