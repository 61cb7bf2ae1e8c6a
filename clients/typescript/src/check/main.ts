#!/usr/bin/env node
/** The command gyre-check. */

import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { GyreError } from "../errors.js";
import { endpointOf } from "../transport/endpoint.js";
import { Worker } from "../worker/worker.js";
import { check } from "./check.js";

const USAGE = `usage: gyre-check MODULE [--server HOST:PORT]

Replays the history of every unfinished job of the workers that MODULE exports or runs, and lists
those that their code would break. It runs no step and changes nothing.`;

// As for the gyre command.
const WOULD_BREAK = 1;
const BAD_USAGE = 2;
const NO_ANSWER = 3;

async function main(): Promise<number> {
  let workers: Worker[];
  let server: string | undefined;
  try {
    const { values, positionals } = parseArgs({
      options: { server: { type: "string" }, help: { type: "boolean", short: "h" } },
      allowPositionals: true,
    });
    if (values.help) {
      console.log(USAGE);
      return 0;
    }
    const [module, ...rest] = positionals;
    if (!module || rest.length) throw new Error("name one module");
    server = values.server && endpointOf({ server: values.server, token: "", tls: false }).server;
    workers = await workersOf(module);
  } catch (error) {
    console.error("gyre-check:", error instanceof Error ? (error.cause ?? error.message) : error);
    console.error(USAGE);
    return BAD_USAGE;
  }
  try {
    return await report(workers, server);
  } catch (error) {
    if (!(error instanceof GyreError)) throw error;
    console.error(`gyre-check: ${error.message}`);
    return NO_ANSWER;
  }
}

async function workersOf(module: string): Promise<Worker[]> {
  const run: Worker[] = [];
  Worker.onlyImported = run;
  const exported: object = await import(pathToFileURL(module).href).catch((cause: unknown) => {
    throw new Error(`cannot import ${module}`, { cause });
  });
  const workers = [...new Set([...run, ...Object.values(exported)])].filter(
    (each) => each instanceof Worker && each.handlers.size,
  );
  if (!workers.length) throw new Error(`${module} neither exports nor runs a Worker with handlers`);
  return workers;
}

async function report(workers: Worker[], server: string | undefined): Promise<number> {
  const counts = { ok: 0, mismatch: 0, fails: 0, unknown: 0 };
  for (const worker of workers) {
    for await (const { job, word, reason } of check(worker, { server })) {
      counts[word]++;
      if (word !== "ok") console.log(printable(`${job.id}  ${job.kind}  ${word}  ${reason}`));
    }
  }
  const broken = counts.mismatch + counts.fails;
  const unknown = counts.unknown ? `, ${counts.unknown} unknown` : "";
  console.error(`${counts.ok + broken + counts.unknown} checked, ${broken} would break${unknown}`);
  return broken ? WOULD_BREAK : 0;
}

/** Names and errors are users' text, and must not reach a terminal as commands. */
function printable(text: string): string {
  return text.replace(/\p{C}/gu, (each) => `\\u{${each.codePointAt(0)?.toString(16)}}`);
}

const status = await main();
// The module may have opened connections that would keep the process alive.
process.stdout.write("", () => process.exit(status));
