// A kernel's loop as a ring of its phases. Each is filled by its share of the loop's working time.

import { html, svg } from "../dom.js";
import { count, duration, percent } from "../format.js";
import { isRunning } from "../node.js";
import { badge, facts } from "./basics.js";

const INNER = 52;
const OUTER = 88;
const GAP = 0.035;

function point(angle, radius) {
  return [radius * Math.sin(angle), -radius * Math.cos(angle)].map((each) => each.toFixed(1));
}

function sector(from, to, radius, style) {
  const path = [
    `M${point(from, INNER)} L${point(from, radius)}`,
    `A${radius},${radius} 0 0 1 ${point(to, radius)} L${point(to, INNER)}`,
    `A${INNER},${INNER} 0 0 0 ${point(from, INNER)}Z`,
  ];
  return svg("path", { d: path.join(" "), class: style });
}

function phase(name, share, index, total) {
  const [from, to] = [index, index + 1].map((edge) => (2 * Math.PI * edge) / total);
  const middle = (from + to) / 2;
  // Labels are wider than they are tall.
  const [x, y] = point(middle, OUTER + 20 + 14 * Math.abs(Math.sin(middle)));
  const shown = share >= 0.005;
  return svg(
    "g",
    { class: `hue${index}` },
    sector(from + GAP, to - GAP, OUTER, "track"),
    shown && sector(from + GAP, to - GAP, INNER + 2 + (OUTER - INNER - 2) * share, "share"),
    svg("text", { x, y, dy: shown ? -2 : 4, class: "name" }, name),
    shown && svg("text", { x, y, dy: 11, class: "figure" }, percent(share)),
  );
}

function ring(kernel, stall) {
  const blocked = kernel.status === "blocked";
  const busy = Object.values(kernel.phases).reduce((sum, share) => sum + share, 0);
  const phases = Object.entries(kernel.phases).map(([name, share], index, all) => {
    const own = blocked ? Number(name === stall?.phase) : share / (busy || 1);
    return phase(name, own, index, all.length);
  });
  const [figure, words] = {
    serving: [percent(kernel.utilization), "busy"],
    blocked: [duration(kernel.blocked_seconds), "blocked"],
  }[kernel.status] ?? ["–", kernel.status];
  return svg(
    "svg",
    {
      class: "ring",
      viewBox: "-150 -124 300 250",
      role: "img",
      "aria-label": `${figure} ${words}`,
    },
    phases,
    svg("text", { y: 4, class: "centre" }, figure),
    svg("text", { y: 22, class: "name" }, words),
  );
}

// `stall` is the one that holds this kernel now, if any.
export function kernelCard(kernel, poolThreads, stall) {
  const waiting =
    kernel.pool_queued_tasks > 0 ? `, ${count(kernel.pool_queued_tasks)} waiting` : "";
  const running = isRunning(kernel);
  return html(
    "article",
    { key: kernel.id, class: `card kernel ${kernel.status}` },
    html("h3", {}, `Kernel ${kernel.id}`, badge(kernel.status)),
    ring(kernel, stall),
    facts([
      ["Held by", stall && [stall.kind || "no job", " ", html("bdi", {}, stall.key)]],
      ["Lag", running ? duration(kernel.lag_seconds) : "–"],
      ["Pool", running ? `${kernel.pool_busy_threads} of ${poolThreads} busy${waiting}` : "–"],
      ["Partitions", kernel.partitions],
      ["Restarts", kernel.restarts],
      ["Last failure", !running && kernel.last_failure],
    ]),
  );
}
