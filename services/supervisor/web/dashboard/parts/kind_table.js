// The cluster's jobs, by kind and status.

import { count, duration } from "../format.js";
import { badge, empty, kindLink, known, link, quiet, warning } from "./basics.js";
import { tableOr } from "./table.js";

function workers(kind) {
  if (kind.worker_slots > 0) return link("workers", {}, `${count(kind.worker_slots)} slots`);
  const unserved = badge(kind.queued > 0 ? "failed" : "cancelled", "no worker is connected");
  return known(kind.served, (served) => (served ? quiet("in the server") : unserved));
}

function jobs(heading, status, view = "jobs") {
  const cell = ({ kind, [status]: figure }) =>
    known(figure, () => figure && link(view, { kind, status }, count(figure)));
  return [heading, cell, "number"];
}

const COLUMNS = [
  [
    "Kind",
    ({ kind, paused_seconds }) => [
      kindLink(kind),
      paused_seconds > 0 && [" ", link("flow", {}, badge("retrying", "paused"))],
    ],
  ],
  ["Finished a second", (kind) => known(kind.finished_per_second, count), "number"],
  jobs("Running", "running"),
  jobs("Queued", "queued"),
  jobs("Behind a key", "blocked"),
  jobs("Scheduled", "scheduled"),
  jobs("Waiting", "waiting"),
  jobs("Retrying", "retrying", "errors"),
  jobs("Failed", "failed", "errors"),
  [
    "Longest in the queue",
    (kind) => known(kind.oldest_queued_seconds, (age) => (kind.queued ? duration(age) : "–")),
    "number",
  ],
  ["Workers", workers],
];

// `nothing` stands for no kinds, when that is known.
export function kindTable({ cluster, narrowed }, kinds, nothing) {
  const beyond = empty([
    "Your token does not reach these counts. ",
    link("jobs", {}, "List its jobs"),
    ".",
  ]);
  return [
    tableOr(narrowed ? beyond : !cluster.incomplete && nothing, COLUMNS, kinds, ({ kind }) => kind),
    cluster.incomplete &&
      warning("The numbers of jobs are unknown: some partitions have no owner that answers."),
  ];
}
