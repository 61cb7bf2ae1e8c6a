/** Describes what the current thread is in the middle of. It costs nothing until it is asked. */

import { findSourceMap } from "node:module";
import { fileURLToPath } from "node:url";
import type { Running } from "../worker/running.js";
import { attemptOfStep } from "../workflow/steps.js";
import type { Snapshot } from "./messages.js";

// The server's limits.
const MAX_FRAMES = 64;
const LONGEST_FRAME = 512;
// A handler's frame may lie far below those that are shown.
const FRAMES_SEARCHED = 20_000;
const TAG = "gyre job ";

/** The frames from `above` up are left out. */
export function captureSnapshot(running: readonly Running[], above: Callable): Snapshot {
  // V8 keeps each frame's `this`, across `await` too, but reveals only the name of its type.
  running.forEach((each, index) => {
    each[Symbol.toStringTag] = TAG + index;
  });
  const sites = callSites(above);
  const tag = sites.map((site) => site.getTypeName()).find((name) => name?.startsWith(TAG));
  const attempt = tag ? running[Number(tag.slice(TAG.length))]?.execution.attempt : attemptOfStep();
  for (const each of running) each[Symbol.toStringTag] = undefined;
  const { id = "", kind = "", key = "" } = attempt?.assignment ?? {};
  return { job: id, kind, key, stack: shownOf(sites).map(describe) };
}

export type Callable = (...args: never[]) => unknown;

function callSites(above: Callable): NodeJS.CallSite[] {
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    Error.prepareStackTrace = (_, sites) => sites;
    Error.stackTraceLimit = FRAMES_SEARCHED;
    const holder = { stack: [] };
    Error.captureStackTrace(holder, above);
    return holder.stack;
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

/** They begin with the line that has called into Node.js, since that is the one to change. */
function shownOf(sites: NodeJS.CallSite[]): NodeJS.CallSite[] {
  const inFiles = sites.filter((site) => site.getFileName());
  const first = inFiles.findIndex((site) => !site.getFileName()?.startsWith("node:"));
  return inFiles.slice(Math.max(first, 0)).slice(0, MAX_FRAMES);
}

function describe(site: NodeJS.CallSite): string {
  let [file, line] = [site.getFileName() ?? "", site.getLineNumber() ?? 1];
  const source = findSourceMap(file)?.findEntry(line - 1, (site.getColumnNumber() ?? 1) - 1);
  if (source && "originalSource" in source) {
    [file, line] = [source.originalSource, source.originalLine + 1];
  }
  const path = file.startsWith("file:///") ? fileURLToPath(file) : file;
  return `${site.getFunctionName() || "<anonymous>"} at ${path}:${line}`.slice(0, LONGEST_FRAME);
}
