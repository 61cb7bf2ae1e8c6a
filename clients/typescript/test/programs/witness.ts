// witness HISTORY: the TypeScript worker of tests/outside, whose worker.py has the same handlers.
import { randomInt } from "node:crypto";
import { openSync, writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { type Job, Worker } from "gyre";

const worker = new Worker({ concurrency: 128 });
const history = openSync(String(process.argv[2]), "a");

function saw(...words: unknown[]): void {
  writeSync(history, `${words.join(" ")}\n`);
}

function newToken(): string {
  return String(randomInt(1, 2 ** 47));
}

function firstWord(job: Job): string {
  return String(job.text().split(" ")[0]);
}

worker.handle("ledger", (job) => {
  const state = job.state.text() || "0 0";
  saw("ran", job.key, job.text(), job.attempt, state);
  const entry = `${job.text()} ${newToken()}`;
  job.setState(entry);
  job.send("mirror", entry, { key: String(job.key) });
  job.emit(entry);
  return `${entry} ${state}`;
});

for (const kind of ["mirror", "booking"]) {
  worker.handle(kind, (job) => {
    saw(kind, job.key, job.state.text() || 0, job.text());
    job.setState(firstWord(job));
  });
}

worker.handle("plain", (job) => saw("plain", job.text(), job.id));

worker.handle("order", async (job) => {
  const wentOnWith = (entry: string, value: string): string => {
    saw("entry", job.text(), entry, value);
    return value;
  };
  const reserved = wentOnWith("reserve", await job.step("reserve", newToken));
  await job.sleep("rest", 20);
  const child = wentOnWith("child", (await (await job.spawn("part", job.text())).result()).text());
  const call = (await job.call("counter", "1", { key: firstWord(job) })).text();
  const signals = (await job.receive("go")).text() + (await job.receive("go")).text();
  const shipped = wentOnWith("ship", await job.step("ship", newToken));
  return `${reserved} ${child} ${call} ${signals} ${shipped}`;
});

worker.handle("part", (job) => {
  saw("entry", job.text(), "child", job.id);
  return job.id;
});

for (const kind of ["narrow", "paced"]) {
  worker.handle(kind, async () => {
    const startNs = process.hrtime.bigint();
    await sleep(20);
    return `${startNs} ${process.hrtime.bigint()}`;
  });
}

worker.handle("poison", () => void process.kill(process.pid, "SIGKILL"));

await worker.run();
