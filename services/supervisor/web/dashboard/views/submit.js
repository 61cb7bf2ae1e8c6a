// A form for one job.

import { IdempotencyKeys, send } from "../api.js";
import { go, section } from "../parts/basics.js";
import { actionForm, field, kindSuggestions, textArea } from "../parts/forms.js";

const keys = new IdempotencyKeys();

async function accept(values) {
  // A token for one group has idempotency keys that start with it.
  const prefix = values.group ? `${values.group}/` : "";
  const job = { idempotency_key: prefix + keys.for(values), ...values };
  const { id, duplicate } = await send("POST", "v1/jobs", job).catch((error) => {
    throw new Error(`The job was not acknowledged: ${error.message}. It is safe to submit again.`);
  });
  keys.used();
  go("job", { id, duplicate });
}

export const submit = {
  title: "Submit",
  render(visit, { status }) {
    const form = actionForm(
      visit,
      "Submit",
      accept,
      field("Kind", "kind", { required: true, placeholder: "echo", list: "kinds" }),
      field("Key", "key", { placeholder: "none" }),
      field("Group", "group", { placeholder: "none" }),
      field("Idempotency key", "idempotency_key", { placeholder: "a new one" }),
      textArea("Payload", "payload", 6),
      field("Delay", "delay", { placeholder: "such as 30s" }),
      field("Priority", "priority", { placeholder: "-100 to 100" }),
      field("Most attempts", "max_attempts", { placeholder: "the kind's" }),
      field("Timeout", "timeout", { placeholder: "the kind's" }),
    );
    return section("Submit a job", form, kindSuggestions(status));
  },
};
