/** Adds to accounts, through a follow-up, until SIGUSR2. Then it prints what it was told of each job. */

import { Client, Worker } from "gyre";

interface Ledger {
  add: { payload: number; result: number; state: number };
  audit: { payload: number; state: number };
}

const worker = new Worker<Ledger>({ concurrency: 50 });
worker.handle("add", async (job) => {
  const total = (job.state.json() ?? 0) + (await job.step("price", () => job.json()));
  job.setState(total);
  job.send("audit", 1, { key: job.key });
  return total;
});
worker.handle("audit", (job) => job.setState((job.state.json() ?? 0) + job.json()));
const working = worker.run();

let going = true;
process.on("SIGUSR2", () => {
  going = false;
});
const client = new Client<Ledger>({ patience: "5m" });

async function oneByOne(key: string): Promise<number[]> {
  const totals: number[] = [];
  while (going) {
    const jobs = await Promise.all([1, 2, 3].map(() => client.submit("add", 1, { key })));
    for (const job of jobs) totals.push((await client.wait(job)).result.json());
  }
  return totals;
}

async function streamed(key: string): Promise<number[]> {
  const totals: number[] = [];
  function* some() {
    for (let i = 0; i < 20; i++) yield { kind: "add", payload: 1, key } as const;
  }
  while (going) {
    for await (const job of client.submitMany(some(), { wait: true }))
      totals.push(job.result.json());
  }
  return totals;
}

const totals = await Promise.all([oneByOne("0"), oneByOne("1"), streamed("2"), streamed("3")]);
for (const key of totals.keys())
  await client.wait(await client.submit("audit", 0, { key: `${key}` }));
console.log(JSON.stringify(totals));
await worker.stop();
await working;
