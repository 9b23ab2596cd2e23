// The list of topics, from /schema.

import { call } from "./api.js";
import { badge, byId, element, span } from "./dom.js";
import { sentence } from "./format.js";

/** @typedef {{ name: string, description: string | null, reach: string }} Topic */

/** @type {Topic[]} Empty until the bridge has answered. */
export let topics = [];

const list = byId("topics");

/** @param {Topic} topic */
function choice({ name, description, reach }) {
  return element("label", {},
    element("input", { type: "radio", name: "topic", value: name }),
    span("name", element("strong", {}, name), badge(reach)),
    ...(description ? [element("p", {}, description)] : []),
  );
}

/** Reads the topics again, and redraws the list if they have changed. */
export async function loadTopics() {
  try {
    /** @type {{ events: Topic[] }} */
    const { events } = await call("schema");
    const latest = events.map(({ name, description, reach }) => ({ name, description, reach }));
    if (JSON.stringify(latest) === JSON.stringify(topics)) return;
    topics = latest;
    list.replaceChildren(...topics.map(choice));
  } catch (error) {
    if (!topics.length) list.replaceChildren(element("p", { className: "notice" }, sentence(error)));
  }
}

let marked = /** @type {HTMLInputElement | undefined} */ (undefined);

/**
 * Marks the chosen topic, and scrolls the list to it.
 * @param {string} name
 */
export function markTopic(name) {
  const inputs = [...list.querySelectorAll("input")];
  for (const input of inputs) input.checked = input.value === name;
  const previous = marked;
  marked = inputs.find(({ checked }) => checked);
  if (marked !== previous) marked?.parentElement?.scrollIntoView({ block: "nearest", inline: "center" });
}
