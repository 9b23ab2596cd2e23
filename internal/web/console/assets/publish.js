// The publish form.

/** @import { Topic } from "./topics.js" */

import { Problem, call } from "./api.js";
import { byId, element, field, say } from "./dom.js";
import { sentence } from "./format.js";

const SAMPLES = {
  insert: { type: "order", key: "1001", value: { item: "espresso", status: "new" }, headers: { operation: "insert" } },
  update: { type: "order", key: "1001", value: { item: "espresso", status: "ready" }, headers: { operation: "update" } },
  delete: { type: "order", key: "1001", headers: { operation: "delete" } },
};

const RETRY_ADVICE = "The message may have been stored. Retry does not store it twice within the stream's duplicate window, usually 2 minutes.";

/** Presses that follow each other as closely as this count as one: a double click, a key that bounces or is held. */
const REPEAT_MS = 1000;

const form = /** @type {HTMLFormElement} */ (byId("publish"));
const message = field("message");
let topic = "";
let sending = false;
/** What the user had typed before a sample replaced it. */
let draft = "";
/** @type {{ request: string, key: string } | undefined} The last request, while nobody knows whether it was stored. */
let unsettled;
let lastPress = { request: "", at: 0 };

/** @param {object} sample */
const layOut = (sample) => JSON.stringify(sample, null, 2);

/** @param {string} text */
function replaceMessage(text) {
  if (message.value.trim() && !Object.values(SAMPLES).map(layOut).includes(message.value)) draft = message.value;
  byId("restore-draft").hidden = !draft || text === draft;
  message.focus();
  message.select();
  // Setting the value would empty the browser's undo history.
  document.execCommand("insertText", false, text);
  message.ariaInvalid = null;
}

function readForm() {
  const subject = field("publish-subject").value.trim();
  const audience = byId("audience-field").hidden ? "" : field("audience").value.trim();
  return { topic, subject, audience, body: message.value };
}

function labelButton() {
  byId("publish-label").textContent = unsettled?.request === JSON.stringify(readForm()) ? "Retry" : "Publish";
}

/** @param {string} key */
async function send(key) {
  const { subject, audience, body } = readForm();
  // A URL would take these as steps in the path, and so publish somewhere else.
  if (subject === "." || subject === "..") throw new Problem(422, "the subject has an empty part between its dots");
  const { ids, duplicate } = await call(`publish/${topic}${subject && `/${encodeURIComponent(subject.toWellFormed())}`}`, {
    method: "POST",
    body,
    // fetch takes a header as bytes, one to a character.
    headers: { "Idempotency-Key": key, ...(audience && { "Jetbridge-Audience": String.fromCharCode(...new TextEncoder().encode(audience)) }) },
  });
  return `${duplicate ? "Already published" : "Published"} as ${ids.length === 1 ? `id ${ids[0]}` : `ids ${ids[0]} to ${ids.at(-1)}`}.`;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const request = JSON.stringify(readForm());
  const repeated = request === lastPress.request && Date.now() - lastPress.at < REPEAT_MS;
  lastPress = { request, at: Date.now() };
  if (sending || repeated) return;
  if (!topic) return say("publish-result", "Choose a topic first.", "bad");
  sending = true;
  // crypto.randomUUID is missing from pages served over plain HTTP.
  const attempt = unsettled?.request === request ? unsettled : { request, key: `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}` };
  say("publish-result", "Publishing…");
  message.ariaInvalid = null;
  try {
    say("publish-result", await send(attempt.key), "good");
    unsettled = undefined;
  } catch (error) {
    const refused = error instanceof Problem && error.status < 500;
    if (!refused) unsettled = attempt;
    // After a failure, the next press counts however soon it comes.
    lastPress.at = 0;
    say("publish-result", refused ? sentence(error) : `${sentence(error)} ${RETRY_ADVICE}`, refused ? "bad" : "warn");
    message.ariaInvalid = String(refused && [400, 413, 422].includes(error.status));
  }
  sending = false;
  labelButton();
  byId("publish-result").scrollIntoView({ block: "nearest" });
});

form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  form.requestSubmit();
});
form.addEventListener("input", labelButton);

byId("samples").prepend(...Object.entries(SAMPLES).map(([name, sample]) => element("button", { type: "button", onclick: () => replaceMessage(layOut(sample)) }, name)));
byId("restore-draft").addEventListener("click", () => replaceMessage(draft));
message.value = layOut(SAMPLES.insert);

/** @type {(to: Topic | undefined, subject: string) => void} */
export function aimPublish(to, subject) {
  if (to?.name !== topic) say("publish-result", "");
  topic = to?.name ?? "";
  byId("publish-topic").textContent = topic || "…";
  byId("audience-field").hidden = to?.reach !== "principal";
  if (subject && !/[*>]/.test(subject)) field("publish-subject").value = subject;
  labelButton();
}
