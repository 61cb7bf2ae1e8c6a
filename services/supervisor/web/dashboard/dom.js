// Builds and updates the page. Strings only ever become text nodes and attribute values, so users'
// text cannot turn into markup.
//
// Besides attributes, an element may be given `checked`, handlers such as `onclick`, and a `key`.
// One with a key is never reused for another, so focus and clicks stay with what it shows.

import { isUnderPointer } from "./pointer.js";

const keys = new WeakMap();
const properties = new WeakMap();

function fill(element, { key, ...attributes }, children) {
  if (key !== undefined) keys.set(element, String(key));
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "checked" || name.startsWith("on")) {
      properties.set(element, { ...properties.get(element), [name]: value });
      element[name] = value;
    } else if (value !== undefined && value !== false) {
      element.setAttribute(name, value);
    }
  }
  element.append(...flatten(children));
  return element;
}

function flatten(children) {
  return [children]
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : new Text(child)));
}

export function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// By key, or else by tag and place among those without one.
function identify(nodes) {
  const seen = new Map();
  return new Map(
    nodes.map((node) => {
      const name = `${node.nodeName} ${keys.get(node) ?? ""}`;
      seen.set(name, (seen.get(name) ?? 0) + 1);
      return [`${seen.get(name)} ${name}`, node];
    }),
  );
}

// Changes only what differs, so that focus, selection and scrolling outlive a refresh.
export function patch(parent, children) {
  const present = identify([...parent.childNodes]);
  const wanted = identify(flatten(children));
  const held = parent.nodeName === "TBODY" && isUnderPointer(parent);
  if (parent.nodeName === "TBODY") {
    const same = [...present.keys()].join("\n") === [...wanted.keys()].join("\n");
    parent.classList.toggle("held", held && !same);
  }
  for (const [identity, old] of present) {
    if (wanted.has(identity)) update(old, wanted.get(identity));
    else if (held) markGone(old);
    else old.remove();
  }
  if (held) return;
  arrange(
    parent,
    [...wanted].map(([identity, node]) => present.get(identity) ?? node),
  );
}

// Moving a node would take the focus from it, so the others are moved round it.
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function markGone(row) {
  row.classList.add("gone");
  for (const control of row.querySelectorAll("button, input")) control.disabled = true;
}

function update(old, node) {
  if (node instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  // Whether details are open is the user's choice.
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  Object.assign(old, properties.get(node));
  patch(old, [...node.childNodes]);
}
