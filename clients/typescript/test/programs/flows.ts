/** The workflows of tests/e2e/handlers/flows.py. Each step's value names the language that ran it. */

import {
  CancelledError,
  type Job,
  PermanentError,
  ReceiveTimeoutError,
  StepFailedError,
  Worker,
} from "gyre";

const here = () => "typescript";
const worker = new Worker({ drain: "1s" });

worker.handle("everything", async (job) => {
  const values = await job.step("values", () => ({ big: 2n ** 63n + 1n, text: "é☃", by: here() }));
  const raw = await job.step("raw", () => Buffer.from([0, 255]));
  const nothing = await job.step("nothing", () => {});
  const id = await job.step("id", (step) => step.id);
  const loop = [await job.step("loop", here), await job.step("loop", here)];
  const sides = await Promise.all([job.step("left", here), job.step("right", here)]);
  await job.sleep("nap", 1);
  const named = await job.spawn("echo", { n: [1, "é"] }, { name: "named" });
  const children = await job.join([named, await job.spawn("echo", "unnamed")]);
  const called = await job.call("echo", "called");
  const { winner } = await job.first([await job.spawn("nobody"), "never"], { timeout: 1 });
  const go = await job.receive("go");
  return {
    values,
    raw: raw.toString("hex"),
    nothing,
    id,
    before: [...loop, ...sides],
    texts: [...children, called, go].map(String),
    timed_out: winner === undefined,
    after: await job.step("loop", here),
  };
});

async function undo(job: Job): Promise<void> {
  await job.receive("go");
  await job.step("release", here);
}

worker.handle("cancelled", async (job) => {
  await job.step("reserve", here);
  try {
    await job.sleep("long".repeat(63), "1d");
  } catch (error) {
    if (error instanceof CancelledError) await undo(job);
    throw error;
  }
});

worker.handle("saga", async (job) => {
  try {
    await job.step("charge", () => Promise.reject(new PermanentError(`declined in ${here()}`)));
  } catch (error) {
    if (error instanceof StepFailedError) await undo(job);
    throw error;
  }
});

worker.handle("late", async (job) => {
  try {
    return await job.receive("late", { timeout: 1 });
  } catch (error) {
    if (!(error instanceof ReceiveTimeoutError)) throw error;
    await job.receive("go");
    return "timed out";
  }
});

await worker.run();
