// What is due when, and a form to add more.

import { pages, path, query, request, send } from "../api.js";
import { html } from "../dom.js";
import { momentIn } from "../format.js";
import { actions, confirm } from "../parts/actions.js";
import { actorLink, empty, kindLink, nextPage, quiet, section, text } from "../parts/basics.js";
import { actionForm, choice, field, suggestions, textArea, valuesOf } from "../parts/forms.js";
import { tableOr } from "../parts/table.js";

const OWN_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;
const ZONES = ["UTC", ...Intl.supportedValuesOf("timeZone")];
const OVERLAPS = [
  ["allow", "Submit another"],
  ["skip", "Skip this time"],
];

async function exists(name) {
  for await (const page of pages("v1/schedules", { max_bytes: 1 })) {
    if (page.schedules.some((schedule) => schedule.name === name)) return true;
  }
  return false;
}

async function add(visit, { name, ...schedule }, form) {
  const replacing = [`Replace ${name}?`, "There is a schedule of that name.", "Replace"];
  if ((await exists(name)) && !(await confirm(...replacing))) return;
  await send("PUT", path`v1/schedules/${name}`, schedule);
  form.reset();
  visit.kept.preview = undefined;
  return `Added ${name}.`;
}

async function remove({ name }) {
  const consequence = "It submits no more jobs. Those that it has submitted stay.";
  if (!(await confirm(`Delete the schedule ${name}?`, consequence, "Delete"))) return;
  await send("DELETE", path`v1/schedules/${name}`);
  return "Deleted.";
}

async function preview(visit, form) {
  const { cron, zone = "UTC" } = valuesOf(form);
  const latest = { times: [] };
  visit.kept.preview = latest;
  try {
    const { times } = cron ? await request(`v1/cron${query({ cron, zone, count: 3 })}`) : latest;
    latest.times = times.map((time) => momentIn(zone, time));
  } catch (error) {
    latest.error = error.message;
  }
  visit.draw();
}

function addForm(visit) {
  const onchange = ({ target }) => preview(visit, target.form);
  const { times = [], error = "" } = visit.kept.preview ?? {};
  const next = times.length > 0 ? `Due next: ${times.join("; ")}` : error;
  return actionForm(
    visit,
    "Add",
    (values, form) => add(visit, values, form),
    field("Name", "name", { required: true }),
    field("Cron", "cron", { required: true, placeholder: "0 9 * * mon-fri", onchange }),
    field("Zone", "zone", { value: OWN_ZONE, list: "zones", onchange }),
    choice("If its last job is unfinished", "overlap", OVERLAPS),
    html("p", { class: error ? "wide bad" : "wide quiet", role: "status" }, next),
    field("Kind", "kind", { required: true }),
    field("Key", "key", { placeholder: "none" }),
    field("Group", "group", { placeholder: "none" }),
    textArea("Payload", "payload", 2),
  );
}

export const schedules = {
  title: "Schedules",
  everyMs: 5000,
  load: ({ parameters: { page_token }, signal }) =>
    request(`v1/schedules${query({ page_token, max_bytes: 200 })}`, { signal }),
  render(visit) {
    const deletion = (schedule) => ["Delete…", () => remove(schedule)];
    const columns = [
      ["Name", (schedule) => schedule.name],
      ["Cron", (schedule) => html("code", {}, schedule.cron)],
      ["Next", ({ zone, next }) => momentIn(zone, next)],
      ["Kind", ({ kind }) => kindLink(kind)],
      ["Key", ({ kind, key }) => actorLink(kind, key), "long"],
      ["Payload", ({ payload }) => text(payload) ?? quiet("(not text)"), "long fill"],
      ["Actions", (schedule) => actions(visit, schedule.name, [deletion(schedule)]), "acts"],
    ];
    const { loaded } = visit;
    const list = tableOr(empty("There are none."), columns, loaded.schedules, ({ name }) => name);
    return [
      section("Schedules", list, nextPage("schedules", {}, loaded)),
      section("Add a schedule", addForm(visit), suggestions("zones", ZONES)),
    ];
  },
};
