import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { type Handler, Worker, type WorkerOptions } from "gyre";
import { TestServer } from "gyre/testing";

export async function serve(t: TestContext, ...flags: string[]): Promise<TestServer> {
  const server = await TestServer.start(...flags);
  t.after(() => server.close());
  return server;
}

/** It logs nothing, since failures are what many tests are about. */
export function workerOf(handlers: Record<string, Handler>, options: WorkerOptions = {}): Worker {
  const worker = new Worker({ logger: { warn() {} }, ...options });
  for (const [kind, handler] of Object.entries(handlers)) worker.handle(kind, handler);
  return worker;
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const found: T[] = [];
  for await (const item of items) found.push(item);
  return found;
}

export async function until(condition: () => unknown): Promise<void> {
  const deadline = Date.now() + 120_000;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${condition}`);
    await sleep(10);
  }
}
