import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { create } from "@bufbuild/protobuf";
import { ChildFailedError, type Handler, PermanentError } from "gyre";
import { check } from "gyre/testing";
import { EntrySchema, JobSpecSchema } from "../dist/gen/gyre/v1/jobs_pb.js";
import { ByTarget, digestOf } from "../dist/workflow/by-target.js";
import { Turns } from "../dist/workflow/turns.js";
import { all, serve, until, workerOf } from "./support.js";

test("a handler that is killed after each entry repeats no step, over a month", async (t) => {
  const server = await serve(t);
  const ran: string[] = [];
  const trial: Handler = async (job) => {
    const month = job.json();
    await job.step("bill", () => ran.push(`bill ${month}`));
    if (month === 2) return (await job.first(["stop"], { timeout: "1d" })).value;
    await job.sleep("month", "30d");
    return job.restart(month + 1);
  };
  server.work(workerOf({ trial }), { killAfterEntries: true });
  const job = await server.client.submit("trial", 1);
  await server.advance("29d");
  assert.deepEqual(ran, ["bill 1"]);
  await server.advance("1d");
  await server.client.signal(job, "stop", "bye");
  assert.equal(`${(await server.client.wait(job)).result}`, "bye");
  assert.deepEqual(ran, ["bill 1", "bill 2"]);
});

test("neither a passing fault nor a suspension reaches a catch", async (t) => {
  const server = await serve(t);
  const caught: unknown[] = [];
  const ids: string[] = [];
  const signals = new Set<AbortSignal>();
  const flaky: Handler = async (job) => {
    signals.add(job.signal);
    try {
      await job.step("charge", ({ id }) => ids.push(id) < 3 && Promise.reject(new Error("busy")));
      await job.sleep("nap", "1d");
    } catch (error) {
      caught.push(error);
    }
  };
  server.work(workerOf({ flaky }));
  const job = await server.client.submit("flaky");
  await server.advance("2d");
  await server.client.wait(job);
  assert.deepEqual([caught, ids], [[], Array(3).fill(`${job.id}/0/charge/0`)]);
  // A test's worker suspends a wait that is not answered at once, so there may be more attempts.
  const aborted = [...signals].map((signal) => signal.aborted);
  assert.match(aborted.join(" "), /^(true ){3,}false$/);
});

test("a step that is running when another fails is recorded first", async (t) => {
  const server = await serve(t);
  let runs = 0;
  const both: Handler = (job) => {
    const failed = async () => (await all(server.client.history(job))).length > 0;
    return Promise.all([
      job.step("slow", () => until(failed).then(() => ++runs)),
      job.step("flaky", () => runs || Promise.reject(new Error("busy"))),
    ]);
  };
  server.work(workerOf({ both }));
  const job = await server.client.submit("both");
  await server.advance("1m");
  assert.deepEqual((await server.client.wait(job)).result.json(), [1, 1]);
});

test("a race has the same winner in a replay", async (t) => {
  const server = await serve(t);
  const winners: string[] = [];
  const race: Handler = async (job) => {
    const slow = job.step("slow", () => until(() => winners.length).then(() => "slow"));
    winners.push(await Promise.race([slow, job.step("fast", () => "fast")]));
    await slow;
    await job.sleep("nap", "1d");
  };
  server.work(workerOf({ race }));
  const job = await server.client.submit("race");
  await server.advance("2d");
  await server.client.wait(job);
  assert.deepEqual(winners, ["fast", "fast"]);
});

test("a step cannot use an operation, even after an await", async (t) => {
  const server = await serve(t);
  const nested: Handler = (job) => job.step("outer", () => nextTurn().then(() => job.setState(1)));
  server.work(workerOf({ nested }));
  const job = await server.client.submit("nested", "", { key: "k" });
  await assert.rejects(server.client.wait(job), /setState cannot be used inside step "outer"/);
});

test("children are signalled and cancelled, and make a tree", async (t) => {
  const server = await serve(t);
  const parent: Handler = async (job) => {
    const [told, dropped] = [await job.spawn("child"), await job.spawn("nobody")];
    await job.sendSignal(told, "word", "hello");
    await dropped.cancel();
    await assert.rejects(dropped.result(), ChildFailedError);
    const { winner, value } = await job.first([told, "never"]);
    return winner === told && value;
  };
  server.work(workerOf({ parent, child: (job) => job.receive("word") }));
  const done = await server.client.wait(await server.client.submit("parent"));
  const { children } = await server.client.tree(done);
  assert.equal(`${done.result}`, "hello");
  assert.deepEqual(
    children.map(({ job }) => job.status),
    ["succeeded", "cancelled"],
  );
});

test("retry goes on from the step behind an error's cause, and rewind from any", async (t) => {
  const server = await serve(t);
  const { client } = server;
  const ran: string[] = [];
  const order: Handler = async (job) => {
    await job.step("a", () => ran.push("a"));
    await job
      .step("b", () => ran.push("b") < 4 && Promise.reject(new PermanentError("no")))
      .catch((cause) => Promise.reject(new PermanentError("wrapped", { cause })));
  };
  server.work(workerOf({ order }));
  const job = await client.submit("order");
  await assert.rejects(client.wait(job), /wrapped/);
  await assert.rejects(client.wait(await client.retry(job)), /wrapped/);
  await client.wait(await client.rewind(job, "a"));
  assert.deepEqual(ran, ["a", "b", "b", "a", "b"]);
});

test("changed code is found by the check, stops the job, and can be declared", async (t) => {
  const server = await serve(t);
  const { client } = server;
  let runs = 0;
  const version = (name: string, was?: string) =>
    workerOf({
      async order(job) {
        const value = await job.step(name, () => ++runs, { was });
        await job.receive("go");
        return value;
      },
    });
  const words = async (worker: ReturnType<typeof version>) =>
    (await all(check(worker, { server: server.address }))).map(({ word }) => word);
  let working = server.work(version("charge"));
  const job = await client.submit("order");
  await server.settle();
  await working.stop();
  assert.deepEqual(await words(version("bill")), ["mismatch"]);
  assert.deepEqual(await words(version("bill", "charge")), ["ok"]);
  assert.deepEqual(await words(workerOf({ order: () => JSON.parse("{") })), ["fails"]);

  working = server.work(version("bill"));
  await client.signal(job, "go");
  await until(async () => /has not reached step "charge"/.test((await client.get(job)).error));
  await working.stop();
  server.work(version("bill", "charge"));
  await server.advance("2m");
  assert.deepEqual([(await client.wait(job)).result.json(), runs], [1, 1]);
});

test("branches take turns by time, then position, then arrival", async () => {
  const turns = new Turns(() => false);
  const woken: string[] = [];
  const take = async (name: string, position: number, seconds?: bigint) => {
    const finished = seconds === undefined ? undefined : { seconds };
    await turns.take([create(EntrySchema, { position, finished })], "finished");
    woken.push(name);
  };
  await Promise.all([
    take("f", 0),
    take("d", 2, 5n),
    take("a", 9, 1n),
    take("e", 2, 5n),
    take("g", 1),
    take("c", 1, 5n),
    take("b", 0, 2n),
  ]);
  assert.equal(woken.join(""), "abcdefg");
});

test("a full history of like children is matched in order", () => {
  const job = create(JobSpecSchema, { kind: "child" });
  const digest = digestOf(job);
  const payloadDigest = Buffer.from(digest, "hex");
  const entries = Array.from({ length: 100_000 }, (_, position) =>
    create(EntrySchema, { position, kind: job.kind, payloadDigest }),
  );
  const children = new ByTarget();
  for (const entry of entries) children.add(entry);
  for (const entry of entries) assert.equal(children.take(job, digest), entry);
  assert.equal(children.take(job), undefined);
});
