// Talks to the server. Paths are relative, so that a proxy can put the server under a prefix.

import { askForToken, currentToken } from "./token.js";

// Long enough for a kernel to be replaced.
const TIMEOUT_MS = 15_000;

export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return given.length > 0 ? `?${new URLSearchParams(given)}` : "";
}

// For a template whose values are users' text: path`v1/jobs/${id}`.
export function path(parts, ...values) {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

// Gives the JSON, or throws an error that has the server's own words.
export async function request(address, options = {}) {
  const { method, body, timeoutMs = TIMEOUT_MS, signal } = options;
  const token = currentToken();
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const signals = [AbortSignal.timeout(timeoutMs), signal].filter(Boolean);
  let response;
  let answer;
  try {
    response = await fetch(address, { method, body, headers, signal: AbortSignal.any(signals) });
    answer = await response.json();
  } catch (error) {
    if (error.name === "TimeoutError") throw new Error("the server did not answer in time");
    if (!response) throw new Error("the server cannot be reached");
  }
  if (response.status === 401 && token === currentToken()) {
    askForToken(token ? "That token was refused." : "");
  }
  if (response.ok && answer) return answer;
  const words = typeof answer?.error === "string" && answer.error;
  throw new Error(words || `the answer was not gyre's (HTTP ${response.status})`);
}

export function send(method, address, json) {
  return request(address, { method, body: json && JSON.stringify(json) });
}

// Gives each page of a list in turn.
export async function* pages(address, parameters, options) {
  let { page_token } = parameters;
  do {
    const page = await request(address + query({ ...parameters, page_token }), options);
    yield page;
    page_token = page.next_page_token;
  } while (page_token);
}

// Goes on through short and empty pages until it has `limit` items. It gives them as one page.
export async function gather(address, name, parameters, limit, options) {
  const found = { [name]: [], next_page_token: parameters.page_token, lacking: false };
  do {
    const rest = { page_token: found.next_page_token, limit: limit - found[name].length };
    const page = await request(address + query({ ...parameters, ...rest }), options);
    found[name].push(...page[name]);
    found.next_page_token = page.next_page_token;
    found.lacking ||= Boolean(page.lacking_partitions);
  } while (found.next_page_token && found[name].length < limit);
  return found;
}

// Gives the same key for the same content, until that has been `used`. So to send again what went
// unanswered has no second effect.
export class IdempotencyKeys {
  #content;
  #key;

  for(content) {
    if (JSON.stringify(content) !== this.#content) {
      this.#content = JSON.stringify(content);
      this.#key = `dashboard-${crypto.getRandomValues(new BigUint64Array(2)).join("-")}`;
    }
    return this.#key;
  }

  used() {
    this.#content = undefined;
  }
}
