// The publish form.

import { Problem, call } from "./api.js";
import { byId, element, field, say } from "./dom.js";
import { sentence } from "./format.js";

const SAMPLES = {
  insert: { type: "order", key: "1001", value: { item: "espresso", status: "new" }, headers: { operation: "insert" } },
  update: { type: "order", key: "1001", value: { item: "espresso", status: "ready" }, headers: { operation: "update" } },
  delete: { type: "order", key: "1001", headers: { operation: "delete" } },
};

const form = /** @type {HTMLFormElement} */ (byId("publish"));
const message = field("message");
let topic = "";
let sending = false;

/** @param {object} sample */
function offer(sample) {
  message.value = JSON.stringify(sample, null, 2);
  message.ariaInvalid = null;
}

async function publish() {
  const subject = field("publish-subject").value.trim();
  const audience = byId("audience-field").hidden ? "" : field("audience").value.trim();
  // A URL would take these as steps in the path, and so publish somewhere else.
  if (subject === "." || subject === "..") throw new Error("the subject has an empty part between its dots");
  const { ids } = await call(`publish/${topic}${subject && `/${encodeURIComponent(subject)}`}`, {
    method: "POST",
    body: message.value,
    // fetch takes a header as bytes, one to a character.
    headers: audience ? { "Jetbridge-Audience": String.fromCharCode(...new TextEncoder().encode(audience)) } : {},
  });
  return ids.length === 1 ? `Published as id ${ids[0]}.` : `Published as ids ${ids[0]} to ${ids.at(-1)}.`;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (sending || !topic) return;
  sending = true;
  say("publish-result", "Publishing…");
  try {
    say("publish-result", await publish(), "good");
    message.ariaInvalid = null;
  } catch (error) {
    say("publish-result", sentence(error), "bad");
    message.ariaInvalid = String(error instanceof Problem && [400, 413, 422].includes(error.status));
  }
  sending = false;
  byId("publish-result").scrollIntoView({ block: "nearest" });
});

form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  form.requestSubmit();
});

byId("samples").append(...Object.entries(SAMPLES).map(([name, sample]) => element("button", { type: "button", onclick: () => offer(sample) }, name)));
offer(SAMPLES.insert);

/** @type {(to: { name: string, reach: string }, subject: string) => void} */
export function aimPublish({ name, reach }, subject) {
  if (name !== topic) say("publish-result", "");
  topic = name;
  byId("publish-topic").textContent = name;
  byId("audience-field").hidden = reach !== "principal";
  if (subject) field("publish-subject").value = subject;
}
