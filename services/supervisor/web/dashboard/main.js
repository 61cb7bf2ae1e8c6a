// Keeps the node's figures fresh, and shows the view that the address names.
//
// A view has a title and render(node, loaded, parameters). It may have load(parameters), which is
// repeated every `everyMs`, and controls(parameters), which is built once so that typing is safe.

import { request, waitingForToken } from "./api.js";
import { SPAN_MS } from "./chart.js";
import { html, patch } from "./dom.js";
import { moment } from "./format.js";
import { actors, job, jobs, schedules, submit } from "./job_views.js";
import { kinds, nodes, overview, stalls } from "./node_views.js";
import { badge, notify } from "./parts.js";

const VIEWS = new Map(
  Object.entries({ "": overview, stalls, kinds, jobs, job, actors, schedules, nodes, submit }),
);
const EVERY_MS = 1000;

const find = (selector) => document.querySelector(selector);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const node = { status: undefined, stalls: [], samples: [], updated: undefined, trouble: "" };
// What the address names, and what has been loaded for it.
let visit;

function health() {
  if (waitingForToken()) return ["stopping", "Needs a token"];
  if (node.trouble) return ["failed", "Disconnected"];
  if (!node.status) return ["stopping", "Connecting"];
  const blocked = node.status.kernels.filter((kernel) => kernel.status === "blocked").length;
  if (blocked > 0) return ["failed", `${blocked} blocked`];
  return node.status.ready ? ["succeeded", "Ready"] : ["failed", "Not ready"];
}

function draw() {
  const { view, name, loaded, error, parameters } = visit;
  const tab = ([path, { title, under }]) =>
    !under &&
    html(
      "a",
      { href: `#/${path}`, "aria-current": path === (view.under ?? name) && "page" },
      title,
    );
  patch(find("nav"), [...VIEWS].map(tab));
  const [style, words] = health();
  patch(find("#health"), badge(style, words));
  document.title = `${style === "failed" ? `${words} · ` : ""}${view.title} · gyre`;

  const since = node.updated ? ` What you see is from ${moment(node.updated)}.` : "";
  const lost = node.trouble && !waitingForToken();
  patch(find("#trouble"), lost && `Disconnected: ${node.trouble}.${since} Trying again…`);
  find("#live").classList.toggle("stale", Boolean(node.trouble || (error && loaded)));

  const ready = node.status && (loaded || !view.load);
  const waiting = !error && !node.trouble && html("p", { class: "quiet" }, "Loading…");
  const failure = error && !node.trouble && html("p", { class: "bad", role: "alert" }, error);
  patch(find("#live"), [
    html("div", {}, failure),
    ready ? view.render(node, loaded, parameters) : waiting,
  ]);
}

async function refreshNode() {
  // After a break it may be another server, with another clock.
  const known = node.trouble ? [] : node.samples;
  try {
    const status = await request("v1/status");
    const kept = status.pid === node.status?.pid ? known : [];
    const [{ stalls }, { samples }] = await Promise.all([
      request("v1/stalls"),
      request(`dashboard/history?${kept.at(-1)?.time ?? 0}`),
    ]);
    const all = [...kept, ...samples];
    const recent = all.filter((sample) => sample.time >= all.at(-1).time - SPAN_MS);
    Object.assign(node, { status, stalls, samples: recent, updated: Date.now(), trouble: "" });
  } catch (error) {
    node.trouble = error.message;
  }
  draw();
}

async function refreshView(own) {
  try {
    Object.assign(own, { loaded: await own.view.load(own.parameters), error: "" });
  } catch (error) {
    own.error = error.message;
  }
  draw();
}

async function show() {
  const [, name, search] = location.hash.match(/^#?\/?([^?]*)(.*)$/s);
  const parameters = Object.fromEntries(new URLSearchParams(search));
  const own = { name, parameters, view: VIEWS.get(name) ?? overview };
  visit = own;
  notify("");
  const lostFocus = find("main").contains(document.activeElement);
  find("#controls").replaceChildren(own.view.controls?.(parameters) ?? "");
  find("#live").replaceChildren();
  if (lostFocus) find("main").focus();
  draw();
  while (own.view.load && visit === own) {
    const looking = !document.hidden && !waitingForToken();
    if (looking) await refreshView(own);
    await sleep(looking && !own.error ? (own.view.everyMs ?? EVERY_MS) : EVERY_MS);
  }
}

find("#live").addEventListener("click", async ({ target }) => {
  if (!target.dataset.post) return;
  const own = visit;
  try {
    await request(target.dataset.post, { method: "POST" });
    notify("");
  } catch (error) {
    notify(error.message);
  }
  await refreshView(own);
});

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  find("#theme").textContent = theme === "dark" ? "Light" : "Dark";
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const followSystem = () => setTheme(localStorage.theme ?? (prefersDark.matches ? "dark" : "light"));
prefersDark.addEventListener("change", followSystem);
find("#theme").addEventListener("click", () => {
  localStorage.theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  followSystem();
});
followSystem();

addEventListener("hashchange", show);
show();
for (;;) {
  if (!waitingForToken()) await refreshNode();
  await sleep(waitingForToken() ? 100 : EVERY_MS);
}
