// Joins the console's parts, and keeps them in step with the URL, the credentials and the bridge.

import { choose, chosen, onNavigate } from "./address.js";
import { poll } from "./api.js";
import { byId, explain, field } from "./dom.js";
import { clip } from "./format.js";
import { showIdentity } from "./identity.js";
import { aimPublish } from "./publish.js";
import { advise, identity, reader, signIn } from "./reader.js";
import { showRejected } from "./rejected.js";
import { enteredQuery, showState } from "./state.js";
import { firstTopic, showStats } from "./stats.js";
import { showTail } from "./tail.js";
import { loadTopics, markTopic, topics } from "./topics.js";

const VIEWS = ["tail", "state", "rejected", "identity"];
const TOPICS_POLL_MS = 5000;

/** @type {Map<string, { inputs: string, controller: AbortController }>} The parts of the page that `run` has started, by name. */
const running = new Map();
/** An input of the parts that must start again with new credentials. */
let signIns = 0;

/**
 * Starts the part of the page with this name again if its inputs have changed.
 * @type {(name: string, inputs: unknown[], start: (signal: AbortSignal) => void) => void}
 */
function run(name, inputs, start) {
  const part = { inputs: JSON.stringify(inputs), controller: new AbortController() };
  if (running.get(name)?.inputs === part.inputs) return;
  stop(name);
  running.set(name, part);
  start(part.controller.signal);
}

/** @param {string[]} names */
function stop(...names) {
  for (const name of names) {
    running.get(name)?.controller.abort();
    running.delete(name);
  }
}

function render() {
  if (!VIEWS.includes(chosen.view)) choose({ view: VIEWS[0] });
  const { subject, since, view } = chosen;
  const topic = topics.find(({ name }) => name === chosen.topic);
  const needsTopic = view === "tail" || view === "state";
  for (const name of VIEWS) {
    Object.assign(byId(`tab-${name}`), { ariaSelected: String(name === view), tabIndex: name === view ? 0 : -1 });
    byId(name).hidden = name !== view || (needsTopic && !topic);
  }
  for (const control of byId("filter").querySelectorAll("label, button")) {
    control.toggleAttribute("hidden", !control.getAttribute("data-views")?.includes(view));
  }
  const unknown = needsTopic && !topic && chosen.topic && topics.length;
  explain("no-topic", unknown ? `This bridge has no topic “${clip(chosen.topic, 60)}”` : "", "Choose one from the list of topics.");
  markTopic(chosen.topic);

  const filter = { topic: chosen.topic, subject: subject || null };
  run("stats", [signIns], showStats);
  run("publish", [topic, subject], () => aimPublish(topic, subject));
  // The live tail keeps running while another view is shown, so that it misses no event.
  run("tail", [topic, subject, since, identity()], (signal) => topic && showTail(filter, since, signal));
  run("view", [view, view !== "rejected" && [topic, subject], chosen.identity, signIns], (signal) => {
    if (view === "rejected") showRejected(signal);
    if (view === "identity") showIdentity(chosen.identity, topic?.name ?? "");
    try {
      if (view === "state" && topic) showState(filter, signal);
    } catch (error) {
      byId("state-rows").replaceChildren();
      explain("state-empty", "No state to show", advise(error));
    }
  });
}

/** @param {Partial<typeof chosen>} changes */
function go(changes) {
  choose({ page: "", open: "", ...changes }, { step: true });
  for (const name of /** @type {const} */ (["search", "where", "order", "type"])) field(name).value = chosen[name];
  render();
}

async function refreshTopics() {
  await loadTopics();
  if (!chosen.topic && topics.length) {
    const topic = (await firstTopic()) ?? topics[0].name;
    if (!chosen.topic) choose({ topic });
  }
  render();
}

function followLink() {
  for (const name of /** @type {const} */ (["subject", "since", "search", "where", "order", "type"])) field(name).value = chosen[name];
  field("who").value = chosen.identity;
  stop("view", ...(chosen.view === "tail" || !chosen.view ? ["tail"] : []));
  render();
  refreshTopics();
}

for (const [index, view] of VIEWS.entries()) {
  const tab = byId(`tab-${view}`);
  tab.addEventListener("click", () => view === chosen.view || go({ view, search: "" }));
  tab.addEventListener("keydown", (event) => {
    const target = { ArrowLeft: index - 1, ArrowRight: (index + 1) % VIEWS.length, Home: 0, End: -1 }[event.key];
    if (target === undefined) return;
    event.preventDefault();
    const next = byId(`tab-${VIEWS.at(target)}`);
    next.focus();
    next.click();
  });
}

byId("topics").addEventListener("change", ({ target }) => {
  // An id means nothing on another topic's stream, and nor do a query's fields.
  field("since").value = "";
  go({ topic: /** @type {HTMLInputElement} */ (target).value, since: "", where: "", order: "", type: "" });
});
byId("filter").addEventListener("submit", (event) => {
  event.preventDefault();
  if (chosen.view === "rejected") return;
  stop(chosen.view === "tail" ? "tail" : "view");
  if (chosen.view === "identity") go({ identity: field("who").value.trim() });
  else go({ subject: field("subject").value.trim(), since: field("since").value.trim(), ...enteredQuery() });
});

signIn();
reader.addEventListener("signin", () => {
  signIns++;
  render();
});
// A bridge that has restarted may have other topics.
reader.addEventListener("open", refreshTopics);
onNavigate(followLink);
followLink();
setTimeout(() => poll(refreshTopics, TOPICS_POLL_MS, new AbortController().signal), TOPICS_POLL_MS);
