// Forms. A refresh leaves what has been typed in them alone.

import { html } from "../dom.js";
import { outcome, perform } from "./actions.js";

const PLAIN = { autocapitalize: "off", autocomplete: "off", spellcheck: "false" };

export function input(name, attributes) {
  return html("input", { name, ...PLAIN, ...attributes });
}

export function field(label, name, attributes = {}) {
  return html("label", {}, label, input(name, attributes));
}

export function textArea(label, name, rows) {
  return html("label", { class: "wide" }, label, html("textarea", { name, rows, ...PLAIN }));
}

// `options` are [value, words].
export function choice(label, name, options, chosen) {
  const option = ([value, words]) => html("option", { value, selected: value === chosen }, words);
  return html("label", {}, label, html("select", { name }, options.map(option)));
}

export function suggestions(id, values) {
  const options = values.map((value) => html("option", { value }));
  return html("datalist", { key: id, id }, options);
}

// For a field that has `list: "kinds"`.
export function kindSuggestions(status) {
  const names = status.cluster.kinds.map(({ kind }) => kind);
  return suggestions("kinds", names);
}

// Leaves out the fields that are empty.
export function valuesOf(form) {
  return Object.fromEntries([...new FormData(form)].filter(([, value]) => value !== ""));
}

export function form(button, onSubmit, ...fields) {
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit(valuesOf(event.target), event.target);
  };
  const submit = html("button", { class: "primary", type: "submit" }, button);
  return html("form", { key: button, class: "card", onsubmit }, fields, submit);
}

// One that changes something. `run` is as for an action, but gets the values and the form.
export function actionForm(visit, button, run, ...fields) {
  const submit = (values, element) => perform(visit, button, () => run(values, element));
  const element = form(button, submit, fields);
  if (visit.actions.get(button)?.pending) element.lastChild.setAttribute("aria-disabled", "true");
  element.append(outcome(visit, button));
  return element;
}

export function folded(title, ...children) {
  return html("details", { key: title }, html("summary", {}, title), children);
}
