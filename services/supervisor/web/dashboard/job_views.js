// The views that ask the kernels: jobs, actors and schedules.

import { query, request } from "./api.js";
import { html } from "./dom.js";
import { moment } from "./format.js";
import * as parts from "./parts.js";

const { actorLink, badge, bytes, empty, facts, field, form, go, link, section, table } = parts;

const STATUSES =
  "scheduled blocked queued running waiting retrying succeeded failed cancelled".split(" ");
const AGES = [
  ["", "At any time"],
  ["10", "In the last 10 seconds"],
  ["600", "In the last 10 minutes"],
  ["3600", "In the last hour"],
  ["86400", "In the last day"],
];
// These wait for a kernel, which may be blocked or being replaced.
const SLOW = { patience: 15_000 };

function actions(job) {
  const button = (words, verb) =>
    html("button", { type: "button", "data-post": `v1/jobs/${job.id}/${verb}` }, words);
  return [
    ["failed", "cancelled"].includes(job.status) && button("Retry", "retry"),
    job.status === "retrying" && button("Retry now", "retry"),
    !job.finished && !job.cancelling && button("Cancel", "cancel"),
    job.cancelling && button("End at once", "cancel?force=true"),
  ];
}

function nextPage(view, parameters, page) {
  const page_token = page.next_page_token;
  return page_token && html("p", {}, link(view, { ...parameters, page_token }, "Next page"));
}

export const jobs = {
  title: "Jobs",
  // A list makes every kernel fold its journal.
  everyMs: 3000,
  controls: ({ kind, key, status, age }) =>
    form(
      "Filter",
      (values) => go("jobs", values),
      field("Kind", "kind", { value: kind }),
      field("Key", "key", { value: key }),
      parts.choice("Status", "status", [["", "Any"], ...STATUSES.map((s) => [s, s])], status),
      parts.choice("Accepted", "age", AGES, age),
    ),
  load({ kind, key, status, age, page_token }) {
    const since = age > 0 && new Date(Date.now() - 1000 * age).toISOString();
    return request(`v1/jobs${query({ kind, key, status, since, page_token, limit: 50 })}`, SLOW);
  },
  render(_, page, parameters) {
    const list = table(
      [
        ["Job", (job) => parts.jobLink(job.id)],
        ["Status", (job) => badge(job.status)],
        ["Kind", (job) => job.kind],
        ["Key", (job) => actorLink(job.kind, job.key), "long"],
        ["Attempt", (job) => job.attempt, "number"],
        ["Accepted", (job) => moment(job.created)],
        ["Error or wait", (job) => job.waiting_for ?? job.error, "long"],
        ["Actions", actions],
      ],
      page.jobs,
    );
    const none = page.next_page_token
      ? empty("None of the jobs read so far matches.")
      : empty(["No job matches. ", link("submit", {}, "Submit one"), "."]);
    const more = nextPage("jobs", parameters, page);
    return section("Jobs, oldest first", page.jobs.length > 0 ? list : none, more);
  },
};

export const job = {
  title: "Job",
  under: "jobs",
  load: ({ id }) => request(`v1/jobs/${encodeURIComponent(id)}`, SLOW),
  render(_, job) {
    const metadata = Object.entries(job.metadata ?? {}).map((pair) => pair.join("="));
    const errors = table(
      [
        ["Attempt", (error) => error.attempt],
        ["Time", (error) => moment(error.time)],
        ["Error", (error) => html("pre", {}, error.error)],
      ],
      job.errors ?? [],
    );
    const details = facts([
      ["Status", [badge(job.status), job.unserved && " No worker is connected for its kind."]],
      ["Waits for", job.waiting_for && html("bdi", {}, job.waiting_for)],
      ["Cancelling", job.cancelling && "It has been asked to end, and may be undoing its work."],
      ["Parent", job.parent && parts.jobLink(job.parent)],
      ["Kind", link("jobs", { kind: job.kind }, job.kind)],
      ["Key", actorLink(job.kind, job.key)],
      ["Attempt", job.attempt],
      ["Priority", job.priority],
      ["Accepted", moment(job.created)],
      ["Next attempt", moment(job.next_attempt)],
      ["Finished", moment(job.finished)],
      ["Metadata", metadata.length > 0 && html("pre", {}, metadata.join("\n"))],
      ["Payload", bytes(job, "payload")],
      ["Result", bytes(job, "result")],
      ["Error", bytes(job, "error")],
    ]);
    const title = html("h3", {}, html("code", {}, job.id), html("span", {}, actions(job)));
    return [
      section("Job", html("div", { class: "card" }, title, details)),
      job.errors && section("Failed attempts", errors),
    ];
  },
};

export const actors = {
  title: "Actors",
  controls: ({ kind, key }) =>
    form(
      "Show",
      (values) => go("actors", values),
      field("Kind", "kind", { value: kind, required: true }),
      field("Key", "key", { value: key, required: true }),
    ),
  async load({ kind, key }) {
    if (!kind || !key) return {};
    return request(`v1/actors/${encodeURIComponent(kind)}/${encodeURIComponent(key)}`, SLOW);
  },
  render(_, actor) {
    const { kind, key } = actor;
    if (!kind) {
      const words = "An actor is a kind and a key, and keeps state between its jobs. To make one:";
      return section("Actor", empty(words, "gyre submit counter 5 --key acct-7"));
    }
    const details = facts([
      ["Kind", kind],
      ["Key", html("bdi", {}, key)],
      ["Version", actor.version],
      ["State", bytes(actor, "state") || html("span", { class: "quiet" }, "It has none.")],
      ["Jobs", link("jobs", { kind, key }, "List them")],
    ]);
    return section("Actor", html("div", { class: "card" }, details));
  },
};

export const schedules = {
  title: "Schedules",
  everyMs: 5000,
  load: ({ page_token }) => request(`v1/schedules${query({ page_token })}`, SLOW),
  render(_, page) {
    const list = table(
      [
        ["Name", (schedule) => schedule.name],
        ["Cron", (schedule) => html("code", {}, schedule.cron)],
        ["Zone", (schedule) => schedule.zone],
        ["Next", (schedule) => moment(schedule.next)],
        ["Kind", ({ kind }) => link("jobs", { kind }, kind)],
        ["Key", ({ kind, key }) => actorLink(kind, key), "long"],
        ["Payload", (schedule) => schedule.payload ?? "(not text)", "long"],
      ],
      page.schedules,
    );
    const none = empty("There are none. To add one:", "gyre schedule add tick @hourly echo hello");
    const more = nextPage("schedules", {}, page);
    return section("Schedules", page.schedules.length > 0 ? list : none, more);
  },
};

async function send(values, button) {
  const given = Object.entries(values).filter(([, value]) => value !== "");
  const body = JSON.stringify(Object.fromEntries(given));
  button.disabled = true;
  try {
    go("job", { id: (await request("v1/jobs", { ...SLOW, method: "POST", body })).id });
  } catch (error) {
    parts.notify(`The job was not acknowledged: ${error.message}`);
  }
  button.disabled = false;
}

export const submit = {
  title: "Submit",
  controls: () =>
    section(
      "Submit a job",
      form(
        "Submit",
        send,
        field("Kind", "kind", { required: true, placeholder: "echo", list: "kinds" }),
        field("Key", "key", { placeholder: "none" }),
        field("Idempotency key", "idempotency_key", { placeholder: "none" }),
        html("label", { class: "wide" }, "Payload", html("textarea", { name: "payload", rows: 6 })),
        field("Delay", "delay", { placeholder: "such as 30s" }),
        field("Priority", "priority", { placeholder: "-100 to 100" }),
        field("Most attempts", "max_attempts", { placeholder: "the kind's" }),
        field("Timeout", "timeout", { placeholder: "the kind's" }),
      ),
    ),
  render({ status }) {
    const options = status.kinds.map(({ kind }) => html("option", { value: kind }));
    return html("datalist", { id: "kinds" }, options);
  },
};
