// What holds jobs back, or orders them: pauses, limits, weights and kinds' settings.

import { path, query, request, send } from "../api.js";
import { duration } from "../format.js";
import { actions, confirm } from "../parts/actions.js";
import * as basics from "../parts/basics.js";
import { actionForm, choice, field, folded, kindSuggestions } from "../parts/forms.js";
import { table, tableOr } from "../parts/table.js";

const { badge, empty, kindLink, link, nextPage, quiet, section, text, time } = basics;

const SCOPES = [
  ["", "All groups together"],
  ["each", "Each group apart"],
];

const number = (digits) => digits && Number(digits);
const counting = { type: "number", min: 1 };

async function apply(method, address, json, form) {
  const { warnings = [] } = await send(method, address, json);
  form?.reset();
  return ["Done.", ...warnings].join(" ");
}

function groupIn({ group, each_group }) {
  if (group === undefined) return quiet(each_group ? "each apart" : "all");
  return group === "" ? quiet("none") : link("jobs", { group }, text(group));
}

function pauses(visit, holds) {
  const keyOf = ({ kind, group, until }) => JSON.stringify([kind, group, Boolean(until)]);
  const resume = ({ kind, group }) => ["Resume", () => apply("POST", "v1/resume", { kind, group })];
  const columns = [
    ["Kind", ({ kind }) => (kind ? kindLink(kind) : quiet("all"))],
    ["Group", groupIn, "long"],
    ["Since", (hold) => time(hold.since)],
    ["Until", (hold) => time(hold.until) ?? quiet("it is resumed"), "fill"],
    ["Actions", (hold) => actions(visit, keyOf(hold), [resume(hold)]), "acts"],
  ];
  const pause = async (selection, form) => {
    const everything = ["Pause all jobs?", "No job of any kind or group will start.", "Pause all"];
    if (Object.keys(selection).length === 0 && !(await confirm(...everything))) return;
    return apply("POST", "v1/pause", selection, form);
  };
  const kind = field("Kind", "kind", { placeholder: "all", list: "kinds" });
  const form = actionForm(
    visit,
    "Pause",
    pause,
    kind,
    field("Group", "group", { placeholder: "all" }),
  );
  const list = tableOr(empty("Nothing is paused."), columns, holds, keyOf);
  return section("Pauses and snoozes", list, folded("Pause some jobs", form));
}

function limitForm(visit) {
  const set = ({ name, kinds, group, scope, concurrency, rate }, form) => {
    const limit = {
      kinds: kinds.split(/[\s,]+/).filter(Boolean),
      group,
      each_group: scope === "each",
      concurrency: number(concurrency),
      rate,
    };
    return apply("PUT", path`v1/limits/${name}`, limit, form);
  };
  return actionForm(
    visit,
    "Set the limit",
    set,
    field("Name", "name", { required: true }),
    field("Kinds", "kinds", { required: true, placeholder: "mail, sms", list: "kinds" }),
    field("Only the group", "group", { placeholder: "any" }),
    choice("Counts", "scope", SCOPES),
    field("Most at once", "concurrency", counting),
    field("Rate", "rate", { placeholder: "such as 20/s" }),
  );
}

function limits(visit, all) {
  const remove = async ({ name }) =>
    (await confirm(`Remove the limit ${name}?`, "The jobs that it holds will start.", "Remove")) &&
    apply("DELETE", path`v1/limits/${name}`);
  const removal = (limit) =>
    actions(visit, `limit ${limit.name}`, [["Remove…", () => remove(limit)]]);
  const holding = ({ holding_seconds: seconds }) =>
    seconds !== undefined && badge("retrying", `for ${duration(seconds)}`);
  const columns = [
    ["Name", (limit) => limit.name],
    ["Kinds", (limit) => limit.kinds.map((kind) => [kindLink(kind), " "]), "wrap"],
    ["Group", groupIn, "long"],
    [
      "Running",
      ({ in_use, concurrency }) => concurrency && `${in_use} of ${concurrency}`,
      "number",
    ],
    ["Rate", ({ rate, burst }) => [rate, burst && quiet(`, ${burst} at once`)]],
    ["Holding jobs back", holding, "fill"],
    ["Actions", removal, "acts"],
  ];
  const list = tableOr(empty("There are none."), columns, all, (limit) => limit.name);
  return section("Limits", list, folded("Add or replace a limit", limitForm(visit)));
}

function weights(visit, groups) {
  const columns = [
    ["Group", groupIn, "long"],
    ["Weight", (group) => group.weight, "fill"],
  ];
  const set = ({ group, weight }, form) =>
    apply("PUT", path`v1/groups/${group}`, { weight: number(weight) }, form);
  const fields = [
    field("Group", "group", { required: true }),
    field("Weight", "weight", { required: true, ...counting }),
  ];
  return section(
    "Groups' weights",
    tableOr(empty("Each group has a weight of 1."), columns, groups, ({ group }) => group),
    folded("Set a weight", actionForm(visit, "Set the weight", set, fields)),
  );
}

function settings(kinds) {
  const columns = [
    ["Kind", ({ kind }) => kindLink(kind)],
    ["Most attempts", (kind) => kind.max_attempts],
    ["Backoff", (kind) => kind.backoff],
    ["Longest backoff", (kind) => kind.max_backoff],
    ["Timeout", (kind) => kind.timeout],
    ["Most crashes", (kind) => kind.max_crashes],
  ];
  const list = table(columns, kinds, ({ kind }) => kind);
  return kinds.length > 0 && section("Kinds' settings", list);
}

export const flow = {
  title: "Flow",
  everyMs: 2000,
  load: ({ parameters: { page_token }, signal }) =>
    request(`v1/flow${query({ page_token })}`, { signal }),
  render(visit, { status }) {
    const { loaded } = visit;
    return [
      pauses(visit, loaded.holds),
      limits(visit, loaded.limits),
      weights(visit, loaded.groups),
      settings(loaded.kinds),
      nextPage("flow", {}, loaded, "There is more on the next page"),
      kindSuggestions(status),
    ];
  },
};
