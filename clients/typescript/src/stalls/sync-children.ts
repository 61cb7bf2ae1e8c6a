/**
 * Tells of each wait for a child process. The inspector cannot interrupt one, so the only time to
 * see who waits is before it begins.
 */

import childProcess from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
import type { Callable } from "./snapshot.js";

const NAMES = ["execSync", "execFileSync", "spawnSync"] as const;

export interface WaitListener {
  /** @param wrapper The function that the program has called. */
  beforeWait(wrapper: Callable): void;
  afterWait(): void;
}

const listeners = new Set<WaitListener>();
let wrapped = false;

/** Returns the function that stops listening. The wrappers stay, as others may have wrapped them. */
export function onSyncChild(listener: WaitListener): () => void {
  if (!wrapped) {
    wrapped = true;
    for (const name of NAMES) {
      Reflect.set(childProcess, name, new Proxy(childProcess[name], { apply }));
    }
    syncBuiltinESMExports();
  }
  listeners.add(listener);
  return () => listeners.delete(listener);
}

function apply(original: Callable, self: unknown, args: unknown[]): unknown {
  for (const listener of listeners) listener.beforeWait(apply);
  try {
    return Reflect.apply(original, self, args);
  } finally {
    for (const listener of listeners) listener.afterWait();
  }
}
