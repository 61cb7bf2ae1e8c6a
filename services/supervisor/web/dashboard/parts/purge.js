// Erasing an actor or a group.

import { query, request } from "../api.js";
import { plural } from "../format.js";
import { confirm } from "./actions.js";

const CONSEQUENCE =
  "Unfinished jobs are cancelled. Payloads, results, state, histories and logs are erased for good.";
// It may have to read every job.
const TIMEOUT_MS = 3_600_000;

// `what` has a kind and a key, or a group.
export function purge(what, name) {
  const run = async (say) => {
    if (!(await confirm(`Erase ${name}?`, CONSEQUENCE, "Erase for good"))) return;
    say("Erasing…");
    const options = { method: "POST", timeoutMs: TIMEOUT_MS };
    const { jobs, actors } = await request(`v1/purge${query(what)}`, options);
    return `Erased ${plural(jobs, "job")} and the state of ${plural(actors, "actor")}.`;
  };
  return [what.group ? "Purge the group…" : "Purge…", run];
}
