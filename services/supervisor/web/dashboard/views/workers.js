// The workers that are connected to any node.

import { request } from "../api.js";
import { html } from "../dom.js";
import { duration, plural } from "../format.js";
import {
  badge,
  empty,
  kindLink,
  link,
  quiet,
  section,
  text,
  time,
  warning,
} from "../parts/basics.js";
import { tableOr } from "../parts/table.js";

function load({ running, slots }) {
  if (slots === 0) return [running, " ", badge("stopping", "takes no more")];
  const meter = html("meter", { max: slots, value: running, "aria-hidden": true });
  return [meter, ` ${running} of ${slots}`];
}

function stallsOf({ name }, stalls) {
  const own = stalls.filter((stall) => stall.worker === name);
  const words = own.some((stall) => stall.ongoing) ? badge("failed", "blocked now") : own.length;
  return own.length > 0 && link("stalls", { worker: name }, words);
}

export const workers = {
  title: "Workers",
  everyMs: 2000,
  load: ({ signal }) => request("v1/workers", { signal }),
  render({ loaded: { workers, incomplete } }, { stalls }) {
    const kinds = (worker) => worker.kinds.map((kind) => [kindLink(kind), " "]);
    const lag = ({ lag_seconds }) => (lag_seconds === null ? quiet("–") : duration(lag_seconds));
    const columns = [
      ["Worker", (worker) => text(worker.name), "long"],
      ["Host", (worker) => text(worker.host), "long"],
      ["Version", (worker) => text(worker.version), "long"],
      ["Kinds", kinds, "wrap"],
      ["Slots taken", load],
      ["Loop's lag", lag, "number"],
      ["Recent stalls", (worker) => stallsOf(worker, stalls), "number"],
      ["Connected", (worker) => time(worker.connected)],
    ];
    const none = !incomplete && empty("None is connected.", "gyre work shout -- tr a-z A-Z");
    return section(
      "Workers",
      tableOr(none, columns, workers, (worker) => `${worker.name}\n${worker.host}`),
      workers.length > 0 && html("p", {}, quiet(plural(workers.length, "worker"))),
      incomplete && warning("There may be more workers: not every kernel has answered."),
    );
  },
};
