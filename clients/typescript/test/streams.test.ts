import assert from "node:assert/strict";
import { test } from "node:test";
import { fromBinary } from "@bufbuild/protobuf";
import { Client } from "gyre";
import {
  SubmitStreamRequestSchema,
  SubmitStreamResponseSchema,
} from "../dist/gen/gyre/v1/jobs_pb.js";
import { WorkRequestSchema, WorkResponseSchema } from "../dist/gen/gyre/v1/workers_pb.js";
import { Relay } from "./relay.js";
import { all, serve, workerOf } from "./support.js";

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
