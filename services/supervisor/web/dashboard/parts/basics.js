// Small pieces that most views use.

import { query } from "../api.js";
import { html } from "../dom.js";
import { moment } from "../format.js";

export function go(view, parameters) {
  location.hash = `#/${view}${query(parameters)}`;
}

export function link(view, parameters, ...children) {
  const href = `#/${view}${query(parameters)}`;
  return html("a", { key: href, href }, children);
}

// Users' text, which must not turn round the words beside it.
export function text(words) {
  return words && html("bdi", {}, words);
}

export function quiet(...children) {
  return html("span", { class: "quiet" }, children);
}

export function jobLink(id) {
  return link("job", { id }, html("code", {}, id));
}

export function kindLink(kind) {
  return link("jobs", { kind }, kind);
}

export function actorLink(kind, key) {
  return key && link("actors", { kind, key }, text(key));
}

export function time(when) {
  return when && html("time", { datetime: when, title: when }, moment(when));
}

// The server has null for a figure that it does not know.
export function known(figure, show) {
  return figure === null ? quiet("unknown") : show(figure);
}

export function badge(status, words = status) {
  return html("span", { class: `badge ${status}` }, words);
}

export function section(title, ...children) {
  return html("section", { key: title }, html("h2", {}, title), children);
}

export function card(...children) {
  return html("div", { class: "card" }, children);
}

export function warning(...children) {
  return html("p", { key: "warning", class: "warning", role: "status" }, children);
}

export function empty(words, command) {
  const advice = command && html("pre", {}, command);
  return html("div", { key: "empty", class: "empty" }, html("p", {}, words), advice);
}

// Leaves out the pairs that have no value.
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  const item = ([key, value]) => [html("dt", { key }, key), html("dd", { key }, value)];
  return html("dl", {}, given.map(item));
}

export function nextPage(view, parameters, page, words = "Next page") {
  const page_token = page.next_page_token;
  return page_token && html("p", {}, link(view, { ...parameters, page_token }, words));
}
