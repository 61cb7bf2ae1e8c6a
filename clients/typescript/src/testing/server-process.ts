import { spawn } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { deferred, within } from "../promises.js";

const START_MS = 120_000;
const LOG_KEPT = 20_000;
// Or a job that finished early in a long advance would have expired before the test looked at it.
const DEFAULTS = { "--kernels": "1", "--keep": "365d", "--keep-failed": "365d" };

export interface ServerProcess {
  readonly address: string;
  /** Ends the server, and deletes its store. */
  stop(): Promise<void>;
}

export async function startServer(flags: readonly string[]): Promise<ServerProcess> {
  const program = process.env.GYRE_BINARY || "gyre";
  const folder = await mkdtemp(join(tmpdir(), "gyre-"));
  const given = new Set(flags.map((flag) => flag.split("=")[0]));
  const words = [
    ...["serve", "--test-clock", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"],
    ...["--store", join(folder, "store")],
    ...Object.entries(DEFAULTS).flatMap((pair) => (given.has(pair[0]) ? [] : pair)),
    ...flags,
  ];
  // Settings that are meant for a real server must not reach this one.
  const variables = Object.entries(process.env).filter(([name]) => !name.startsWith("GYRE_"));
  const env = Object.fromEntries(variables);
  const child = spawn(program, words, { env, stdio: ["ignore", "pipe", "pipe"] });
  const kill = () => void child.kill();
  process.on("exit", kill);

  const closed = deferred();
  const listening = deferred<string>();
  let output = "";
  let log = "";
  child.stdout.setEncoding("utf8").on("data", (text: string) => {
    output += text;
    const address = /^ {2}gRPC {2}(\S+)\n/m.exec(output)?.[1];
    if (address) listening.resolve(address);
  });
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    log = (log + text).slice(-LOG_KEPT);
  });
  child.on("error", (cause) => {
    const advice = "put gyre on the PATH, or set GYRE_BINARY";
    listening.reject(new Error(`cannot run ${program}: ${advice}`, { cause }));
  });
  child.on("close", () => {
    listening.reject(new Error(`${program} serve did not start:\n${log}`));
    closed.resolve();
  });

  async function stop(): Promise<void> {
    process.off("exit", kill);
    kill();
    await closed.promise;
    await rm(folder, { recursive: true, force: true });
  }

  try {
    if (await within(START_MS, listening.promise)) {
      return { address: await listening.promise, stop };
    }
    throw new Error(`${program} serve did not start in time:\n${log}`);
  } catch (error) {
    await stop();
    throw error;
  }
}
