/** Runs one job through a worker, a client or both, which find their settings in the environment. */

import { Client, RefusedError, Worker } from "gyre";

const role = process.argv[2];
try {
  const worker = new Worker().handle("greet", (job) => `hello ${job.text()}`);
  const working = role === "client" ? undefined : worker.run();
  if (role !== "worker") {
    const client = new Client();
    console.log(`${(await client.wait(await client.submit("greet", "Ada"))).result}`);
    await worker.stop();
  }
  await working;
} catch (error) {
  if (!(error instanceof RefusedError)) throw error;
  console.log(`${error.code}: ${error.message}`);
}
