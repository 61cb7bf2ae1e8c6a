// One job: why it waits, how it failed, what it has logged, and its history.

import { IdempotencyKeys, path, request } from "../api.js";
import { html } from "../dom.js";
import { between } from "../format.js";
import * as basics from "../parts/basics.js";
import { bytes, PREVIEW_BYTES } from "../parts/bytes.js";
import { jobActions } from "../parts/changes.js";
import { actionForm, field, folded, suggestions, textArea } from "../parts/forms.js";
import { loadLog, logLines } from "../parts/log.js";
import { progressOf } from "../parts/progress.js";
import { loadHistory, timeline, tree } from "../parts/timeline.js";

const { actorLink, jobLink, kindLink, link } = basics;
const { badge, card, facts, quiet, section, text, time, warning } = basics;

const addressOf = (id) => path`v1/jobs/${id}`;

// What changes whenever anything but its progress does.
function stateOf({ status, attempt, finished, next_attempt, waiting_for, cancelling, unserved }) {
  return JSON.stringify([
    status,
    attempt,
    finished,
    next_attempt,
    waiting_for,
    cancelling,
    unserved,
  ]);
}

async function load({ parameters: { id, from }, loaded: before, signal }) {
  const ask = (rest) => request(addressOf(id) + rest, { signal });
  const log = await loadLog(id, before?.log, signal);
  const unchanged = before && stateOf(before.job) === stateOf(log.job);
  if (unchanged && log.job.finished) return { ...before, log };
  // The server reads a large payload whole, even to show its start.
  const isLarge = unchanged && before.job.payload_bytes;
  const [job, why, history] = await Promise.all([
    isLarge ? { ...before.job, progress: log.job.progress } : ask(`?max_bytes=${PREVIEW_BYTES}`),
    !log.job.finished && ask("/why"),
    loadHistory(id, from, signal),
  ]);
  const hasChildren = history.entries.some(({ type }) => ["child", "call"].includes(type));
  return { job, why, history, log, family: hasChildren && (await ask("/tree")) };
}

function reason(why) {
  if (!why || ["running", "finished"].includes(why.reason)) return undefined;
  const view = { paused: "flow", limited: "flow", no_worker: "workers", no_slot: "workers" };
  return [
    text(why.explanation),
    (why.jobs ?? []).slice(0, 5).map((id) => [" ", jobLink(id)]),
    view[why.reason] && [" ", link(view[why.reason], {}, "Show")],
  ];
}

function summary(visit, job, why) {
  const { id, kind, group } = job;
  const datum = (pair) => html("div", {}, link("jobs", { metadata: pair }, text(pair)));
  const metadata = Object.entries(job.metadata ?? {}).map((pair) => datum(pair.join("=")));
  const details = facts([
    ["Status", badge(job.status)],
    ["Why it waits", reason(why)],
    ["Cancelling", job.cancelling && "It has been asked to end, and may be undoing its work."],
    ["Progress", progressOf(job)],
    ["Running since", job.started && [time(job.started), job.worker && [" on ", text(job.worker)]]],
    ["Error", job.error && html("pre", { class: "bad" }, job.error)],
    ["Kind", kindLink(kind)],
    ["Group", group && link("jobs", { group }, text(group))],
    ["Key", actorLink(kind, job.key)],
    ["Parent", job.parent && jobLink(job.parent)],
    ["Attempt", job.attempt > 0 && job.attempt],
    ["Priority", job.priority],
    ["Accepted", time(job.created)],
    ["Next attempt", time(job.next_attempt)],
    ["Finished", time(job.finished)],
    ["Metadata", metadata.length > 0 && metadata],
    ["Payload", bytes(visit, addressOf(id), job, "payload")],
    ["Result", bytes(visit, addressOf(id), job, "result")],
  ]);
  return card(html("h3", {}, html("code", {}, id), jobActions(visit, job)), details);
}

function failure(error, index) {
  const circumstances = [
    time(error.time),
    error.started && `, after ${between(error.started, error.time)}`,
    error.worker && [", on ", text(error.worker)],
  ];
  return html(
    "details",
    { key: error.time, class: "card failure", open: index === 0 && "" },
    html("summary", {}, html("b", {}, `Attempt ${error.attempt} `), quiet(circumstances)),
    // A traceback nearly always ends with the error.
    !error.traceback?.includes(error.error) && html("pre", { class: "bad" }, error.error),
    error.traceback && html("pre", { class: "traceback", tabindex: 0 }, error.traceback),
  );
}

function signalForm(visit, job, why) {
  const run = async ({ name, payload = "" }, form) => {
    visit.kept.keys ??= new IdempotencyKeys();
    const headers = { "Idempotency-Key": visit.kept.keys.for([name, payload]) };
    const address = addressOf(job.id) + path`/signals/${name}`;
    const { duplicate } = await request(address, { method: "POST", headers, body: payload });
    visit.kept.keys.used();
    form.reset();
    return duplicate ? "The job already had this signal, from the last try." : "Sent.";
  };
  const name = field("Name", "name", { required: true, list: "signals" });
  return folded(
    "Send a signal",
    actionForm(visit, "Send", run, name, textArea("Payload", "payload", 2)),
    suggestions("signals", why?.signals ?? []),
  );
}

export const job = {
  title: "Job",
  under: "jobs",
  load,
  render(visit) {
    const { job, why, history, family, log } = visit.loaded;
    return [
      visit.parameters.duplicate &&
        warning("This job had been accepted before, so no second one was made."),
      section("Job", summary(visit, job, why), !job.finished && signalForm(visit, job, why)),
      job.errors && section("Failed attempts, latest first", job.errors.toReversed().map(failure)),
      history.entries.length > 0 && section("History", timeline(visit, job, history)),
      family && section("Children", tree(family)),
      log.lines.length > 0 && section("Log", logLines(log)),
    ];
  },
};
