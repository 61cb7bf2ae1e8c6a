/** The program of the watchdog's thread. */

import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import type { ToWatchdog, WatchdogData } from "./messages.js";
import { Watchdog } from "./watchdog.js";

const port = parentPort as MessagePort;
const watchdog = new Watchdog(workerData as WatchdogData, (stall) => port.postMessage(stall));

port.on("message", (message: ToWatchdog) => {
  switch (message.type) {
    case "pace":
      // The loop may be blocked already, with its leases in the messages that follow.
      setImmediate(() => watchdog.watch(message.pace));
      break;
    case "leases":
      watchdog.leases = message.memory;
      break;
    case "announce":
      watchdog.announced = message.sample;
      break;
    case "close":
      // This ends only the thread, and with it any stream that it has.
      process.exit();
  }
});
