// The cluster's nodes, and each one's kernels.

import { html } from "../dom.js";
import { count, duration, percent } from "../format.js";
import { isRunning } from "../node.js";
import { badge, empty, known, section, text } from "../parts/basics.js";
import { table } from "../parts/table.js";

function share(partitions) {
  return [html("meter", { max: 256, value: partitions, "aria-hidden": true }), ` ${partitions}`];
}

function readiness({ status, stopping }) {
  if (stopping) return badge("stopping");
  if (!status) return badge("failed", "unknown: it did not answer");
  return status.ready
    ? badge("serving", "ready")
    : [badge("failed", "not ready"), " ", status.cause];
}

function total(heading, field) {
  const sum = ({ kinds }) => count(kinds.reduce((all, kind) => all + kind[field], 0));
  return [heading, ({ status }) => known(status?.ready ? status : null, sum), "number"];
}

const NODES = [
  [
    "Node",
    (node) => [html("code", {}, node.address), " ", node.self && badge("running", "this node")],
  ],
  ["Status", readiness, "long"],
  ["Version", (node) => node.version],
  ["Kernels", (node) => node.kernels, "number"],
  total("Running", "running"),
  total("Queued", "queued"),
  total("Workers' slots", "worker_slots"),
  ["Partitions", (node) => share(node.partitions)],
];

const ifRunning = (show) => (kernel) => (isRunning(kernel) ? show(kernel) : "–");

const KERNELS = [
  ["Kernel", (kernel) => kernel.id],
  ["Status", (kernel) => badge(kernel.status)],
  ["Process", (kernel) => kernel.pid || "–", "number"],
  ["Busy", ifRunning((kernel) => percent(kernel.utilization)), "number"],
  ["Lag, p99", ifRunning((kernel) => duration(kernel.lag_seconds)), "number"],
  ["Restarts", (kernel) => kernel.restarts, "number"],
  ["Partitions", (kernel) => share(kernel.partitions)],
  ["Last failure", (kernel) => text(kernel.last_failure), "wrap"],
];

function kernelsOf(whose, { version, kernels }) {
  const list = table(KERNELS, kernels, (kernel) => kernel.id);
  return section(`Kernels of ${whose}, on gyre ${version}`, list);
}

export const nodes = {
  title: "Nodes",
  render(_, { status }) {
    if (status.narrowed) return empty("Nodes and kernels are for a token that has no scope.");
    const alone = status.ready
      ? empty(
          "This server is in no cluster. Servers that share a PostgreSQL database form one:",
          "gyre serve --store postgresql://…",
        )
      : empty("No other node is known.");
    const cluster = table(NODES, status.nodes, (node) => node.address);
    const others = status.nodes.filter((node) => !node.self && node.status);
    return [
      section("Cluster", status.nodes.length > 0 ? cluster : alone),
      kernelsOf("this node", status),
      others.map((node) => kernelsOf(node.address, node.status)),
    ];
  },
};
