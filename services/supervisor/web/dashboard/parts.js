// Pieces that several views share.

import { query } from "./api.js";
import { html } from "./dom.js";

export function link(view, parameters, ...children) {
  return html("a", { href: `#/${view}${query(parameters)}` }, children);
}

export function jobLink(id) {
  return link("job", { id }, html("code", {}, id));
}

export function actorLink(kind, key) {
  return key && link("actors", { kind, key }, html("bdi", {}, key));
}

export function badge(status, words = status) {
  return html("span", { class: `badge ${status}` }, words);
}

export function section(title, ...children) {
  return html("section", {}, html("h2", {}, title), children);
}

export function empty(words, command) {
  return html("div", { class: "empty" }, html("p", {}, words), command && html("pre", {}, command));
}

// Each column is [heading, a function from an item to its cell, a class].
export function table(columns, items) {
  const heading = ([name, , style]) => html("th", { scope: "col", class: style }, name);
  const cell =
    (item) =>
    ([, content, style]) =>
      html("td", { class: style }, content(item));
  const head = html("thead", {}, html("tr", {}, columns.map(heading)));
  const rows = items.map((item) => html("tr", {}, columns.map(cell(item))));
  return html("div", { class: "card table" }, html("table", {}, head, html("tbody", {}, rows)));
}

// Leaves out the pairs that have no value.
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  const items = given.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]);
  return html("dl", {}, items);
}

// The field `name` of a job or an actor, which comes as NAME_base64 if it is not text.
export function bytes(object, name) {
  const encoded = object[`${name}_base64`];
  if (encoded) return [html("p", { class: "quiet" }, "In base64:"), html("pre", {}, encoded)];
  return object[name] && html("pre", {}, object[name]);
}

export function field(label, name, attributes = {}) {
  const plain = { name, autocapitalize: "off", spellcheck: "false" };
  return html("label", {}, label, html("input", { ...plain, ...attributes }));
}

// `options` are [value, words].
export function choice(label, name, options, chosen) {
  const option = ([value, words]) => html("option", { value, selected: value === chosen }, words);
  return html("label", {}, label, html("select", { name }, options.map(option)));
}

export function form(button, onSubmit, ...fields) {
  const submit = html("button", { class: "primary", type: "submit" }, button);
  const element = html("form", { class: "card" }, fields, submit);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    onSubmit(Object.fromEntries(new FormData(element)), submit);
  });
  return element;
}

export function go(view, parameters) {
  location.hash = `#/${view}${query(parameters)}`;
}

export function notify(words) {
  document.querySelector("#notice").textContent = words;
}
