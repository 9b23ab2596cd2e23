// Joins the console's parts: who is reading, which topic, and which view.

/** @import { Client } from "../client.js" */

import { connect } from "../client.js";
import { base, call, credentials, poll } from "./api.js";
import { badge, byId, element, field, say } from "./dom.js";
import { sentence } from "./format.js";
import { aimPublish } from "./publish.js";
import { showRejected } from "./rejected.js";
import { showState } from "./state.js";
import { showStats } from "./stats.js";
import { showTail } from "./tail.js";

/** @typedef {{ name: string, description: string | null, reach: string }} Topic */

const VIEWS = ["tail", "state", "rejected"];
const CATALOG_RETRY_MS = 2000;

const linked = new URLSearchParams(location.hash.slice(1));
const chosen = {
  topic: linked.get("topic") ?? "",
  subject: linked.get("subject") ?? "",
  since: linked.get("since") ?? "",
  view: VIEWS.find((view) => view === linked.get("view")) ?? "tail",
};

/** @type {Topic[]} */
let topics = [];
/** @type {Client} */
let client;

/** @type {Map<string, AbortController>} */
const running = new Map();

/**
 * Stops the part of the page with this name, and returns the signal for its successor.
 * @param {string} name
 */
function restart(name) {
  running.get(name)?.abort();
  const controller = new AbortController();
  running.set(name, controller);
  return controller.signal;
}

function showConnection() {
  const { phase, error } = client.getStatus();
  if (phase === "open") say("connection", "Connected", "good");
  else if (phase === "closed") say("connection", "Not admitted", "bad");
  else if (error?.code === "token_expired") say("connection", "Token expired", "bad");
  else say("connection", error ? "Reconnecting" : "Connecting", "warn");
  byId("connection").title = error ? sentence(error) : "";
}

function showView() {
  const { topic, subject, view } = chosen;
  history.replaceState(null, "", `#${new URLSearchParams(Object.entries(chosen).filter(([, value]) => value))}`);
  for (const name of VIEWS) {
    Object.assign(byId(`tab-${name}`), { ariaSelected: String(name === view), tabIndex: name === view ? 0 : -1 });
    byId(name).hidden = name !== view;
  }
  byId("filter").hidden = view === "rejected";
  byId("since-field").hidden = view !== "tail";
  const signal = restart("view");
  if (view === "rejected") showRejected(signal);
  if (view === "state" && topic) showState(client, { topic, subject: subject || null }, signal);
}

function showTopic() {
  const topic = topics.find(({ name }) => name === chosen.topic);
  if (topic) {
    aimPublish(topic, chosen.subject);
    // The tail runs behind the other views too, so that a look at them misses nothing.
    showTail(client, { topic: topic.name, subject: chosen.subject || null, since: chosen.since }, restart("tail"));
  }
  showView();
}

function signIn() {
  const signal = restart("reader");
  const mine = (client = connect(base, { token: () => credentials.token }));
  const unwatch = mine.watchStatus(showConnection);
  signal.addEventListener("abort", () => {
    unwatch();
    mine.close();
  });
  showConnection();
  showStats(signal);
  showTopic();
}

/** @param {Topic} topic */
function topicChoice({ name, description, reach }) {
  const onchange = () => {
    chosen.topic = name;
    showTopic();
  };
  const choice = element("label", {},
    element("input", { type: "radio", name: "topic", checked: name === chosen.topic, onchange }),
    element("span", { className: "name" }, element("strong", {}, name), badge(reach)),
  );
  if (description) choice.append(element("p", {}, description));
  return choice;
}

async function loadTopics() {
  try {
    topics = (await call("schema")).events;
    restart("catalog");
    if (!topics.some(({ name }) => name === chosen.topic)) chosen.topic = topics[0].name;
    byId("topics").replaceChildren(...topics.map(topicChoice));
    showTopic();
  } catch (error) {
    byId("topics").replaceChildren(element("p", { className: "notice" }, sentence(error)));
  }
}

for (const [index, view] of VIEWS.entries()) {
  const tab = byId(`tab-${view}`);
  tab.addEventListener("click", () => {
    chosen.view = view;
    showView();
  });
  tab.addEventListener("keydown", (event) => {
    const target = { ArrowLeft: index - 1, ArrowRight: (index + 1) % VIEWS.length, Home: 0, End: -1 }[event.key];
    if (target === undefined) return;
    event.preventDefault();
    const next = byId(`tab-${VIEWS.at(target)}`);
    next.focus();
    next.click();
  });
}

field("subject").value = chosen.subject;
field("since").value = chosen.since;
byId("filter").addEventListener("submit", (event) => {
  event.preventDefault();
  chosen.subject = field("subject").value.trim();
  chosen.since = field("since").value;
  showTopic();
});

const dialog = /** @type {HTMLDialogElement} */ (byId("credentials"));
byId("open-credentials").addEventListener("click", () => dialog.showModal());
byId("cancel-credentials").addEventListener("click", () => dialog.close());
byId("credentials-form").addEventListener("submit", () => {
  credentials.key = field("key").value.trim();
  credentials.token = field("token").value.trim();
  signIn();
});

signIn();
poll(loadTopics, CATALOG_RETRY_MS, restart("catalog"));
