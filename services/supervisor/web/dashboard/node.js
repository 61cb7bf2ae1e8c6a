// What the supervisor says of its node and the cluster. It answers while loops are blocked.

import { request } from "./api.js";
import { SPAN_MS } from "./parts/chart.js";
import { waitingForToken } from "./token.js";

const QUICK = { timeoutMs: 4000 };
// A kernel that has died this recently may well die again.
const UNSTEADY_MS = 30_000;

export const node = {
  status: undefined,
  stalls: [],
  samples: [],
  updated: undefined,
  trouble: "",
};

export async function refreshNode() {
  try {
    const [status, { stalls }] = await Promise.all([
      request("v1/status", QUICK),
      request("v1/stalls?cluster=true", QUICK),
    ]);
    if (!status.kernels || !stalls) throw new Error("the answer was not gyre's");
    // After a break it may be another server, with another clock.
    const kept = !node.trouble && status.pid === node.status?.pid ? node.samples : [];
    const { samples } = await request(`dashboard/history?${kept.at(-1)?.time ?? 0}`, QUICK);
    const all = [...kept, ...samples];
    const recent = all.filter((sample) => sample.time >= all.at(-1).time - SPAN_MS);
    Object.assign(node, { status, stalls, samples: recent, updated: Date.now(), trouble: "" });
  } catch (error) {
    node.trouble = error.message;
  }
}

export function isRunning(kernel) {
  return ["serving", "blocked"].includes(kernel.status);
}

function diedRecently() {
  const now = node.samples.at(-1);
  const before = node.samples.find((sample) => sample.time >= now.time - UNSTEADY_MS);
  return now !== undefined && now.deaths > before.deaths;
}

// A badge's style, and its words.
export function health() {
  if (waitingForToken()) return ["stopping", "Needs a token"];
  if (node.trouble) return ["failed", "Disconnected"];
  const { status } = node;
  if (!status) return ["stopping", "Connecting"];
  const others = status.nodes.filter((each) => !each.self && !each.stopping);
  const kernels = [status, ...others.map((each) => each.status)].flatMap((s) => s?.kernels ?? []);
  const that = (are) => kernels.filter((kernel) => kernel.status === are).length;
  if (that("blocked") > 0) return ["failed", `${that("blocked")} blocked`];
  if (!status.ready) return ["failed", "Not ready"];
  if (that("down") > 0 || diedRecently()) return ["failed", "A kernel has died"];
  const unwell = others.filter((each) => !each.status?.ready).length;
  if (unwell > 0) return ["failed", `${unwell} of ${status.nodes.length} nodes not ready`];
  return status.cluster.incomplete ? ["stopping", "Partitions are moving"] : ["succeeded", "Ready"];
}
