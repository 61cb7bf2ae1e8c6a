import type { Runtime } from "node:inspector";
import type { Sample } from "./messages.js";

/**
 * Has the main thread run its probe, which interrupts JavaScript and `Atomics.wait`. Other native
 * code must return first. No port is opened, and no debugger enabled.
 */
export async function inspectMainThread(probe: string): Promise<Sample | undefined> {
  const expression = `globalThis[Symbol.for(${JSON.stringify(probe)})]?.()`;
  try {
    const { Session } = await import("node:inspector");
    // One that stayed connected would have Node.js print a line about it when the process exits.
    const session = new Session();
    session.connectToMainThread();
    const sample = await new Promise<Sample | undefined>((resolve) => {
      const request = { expression, returnByValue: true, silent: true };
      session.post("Runtime.evaluate", request, (_, answer) =>
        resolve((answer as Runtime.EvaluateReturnType | undefined)?.result.value),
      );
    });
    setImmediate(() => session.disconnect());
    return sample;
  } catch {
    // This Node.js has no inspector, or forbids it.
    return undefined;
  }
}
