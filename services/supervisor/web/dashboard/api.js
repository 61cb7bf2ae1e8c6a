// Talks to the server, and asks the user for a token when that is wanted.

const PATIENCE_MS = 4000;

const dialog = document.querySelector("dialog");
const form = dialog.querySelector("form");

form.addEventListener("submit", (event) => {
  event.preventDefault();
  // A header can hold nothing else, and no token does.
  sessionStorage.token = form.token.value.trim().replace(/[^!-~]/g, "?");
  form.reset();
  dialog.close();
});

function askForToken(refusal) {
  if (dialog.open) return;
  document.querySelector("#refusal").textContent = refusal;
  dialog.showModal();
}

export function waitingForToken() {
  return dialog.open;
}

export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return given.length > 0 ? `?${new URLSearchParams(given)}` : "";
}

// Gives the JSON, or throws an error that has the server's own words. Paths are relative, so that
// a proxy can put the server under a prefix.
export async function request(path, { method, body, patience = PATIENCE_MS } = {}) {
  const token = sessionStorage.token;
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  let response;
  let answer;
  try {
    response = await fetch(path, { method, body, headers, signal: AbortSignal.timeout(patience) });
    answer = await response.json();
  } catch (error) {
    if (response) throw new Error(`the answer was not gyre's (HTTP ${response.status})`);
    const late = error.name === "TimeoutError";
    throw new Error(late ? "the server did not answer in time" : "the server cannot be reached");
  }
  if (response.status === 401 && token === sessionStorage.token) {
    askForToken(token ? "That token was refused." : "");
  }
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
