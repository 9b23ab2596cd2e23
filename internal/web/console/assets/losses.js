// Why a state is incomplete.

/** @import { Filter } from "../client.js" */

import { call, poll } from "./api.js";
import { byId, element } from "./dom.js";
import { clip, number, sentence } from "./format.js";

/** @typedef {{ id: number, subject: string, entity: boolean, type?: string, key?: string, reason?: string }} Loss */

const POLL_MS = 5000;
/** The bridge gives a reason for only this many losses. */
const MAX_SHOWN = 20;

const WHOLE_TOPIC = "Any subject may have missed changes. The relay loads a Postgres table by itself. Otherwise, publish the entities again, and mark the topic complete.";

/** @param {Loss} loss */
function describe({ id, subject, entity, type = "", key = "", reason }) {
  const what = entity ? `${clip(`${type}/${key}`, 100)}${subject && ` of ${subject}`}` : `All of ${subject}`;
  return `${what}, at id ${id}${reason ? `: ${clip(reason)}` : ""}`;
}

/** @type {(filter: Filter) => Promise<string[]>} */
async function readLosses({ topic, subject }) {
  /** @type {{ whole_topic: boolean, total: number, losses: Loss[] }} */
  const { whole_topic, total, losses } = await call(`admin/state/${encodeURIComponent(topic)}/losses?${new URLSearchParams(subject ? { subject } : {})}`);
  const rest = `${number(total - MAX_SHOWN)} more; jetbridge losses ${topic} lists them.`;
  return [...(whole_topic ? [WHOLE_TOPIC] : []), ...losses.slice(0, MAX_SHOWN).map(describe), ...(total > MAX_SHOWN ? [rest] : [])];
}

/**
 * Returns a function to call with whether the state is incomplete. While it is, the page lists its losses.
 * @type {(filter: Filter, signal: AbortSignal) => (incomplete: boolean) => void}
 */
export function showLosses(filter, signal) {
  const list = byId("state-losses");
  /** @type {AbortController | undefined} */
  let polling;

  /** @param {string[]} lines */
  function draw(lines) {
    list.hidden = !lines.length;
    // Drawing the same lines again would drop what the user has selected.
    if (list.textContent !== lines.join("")) list.replaceChildren(...lines.map((line) => element("li", {}, line)));
  }

  draw([]);
  return (incomplete) => {
    if (incomplete === Boolean(polling)) return;
    polling?.abort();
    polling = incomplete ? new AbortController() : undefined;
    if (!polling) return draw([]);
    const pollSignal = AbortSignal.any([signal, polling.signal]);
    poll(async () => {
      const lines = await readLosses(filter).catch((error) => [`Cannot list the losses. ${sentence(error)}`]);
      if (!pollSignal.aborted) draw(lines);
    }, POLL_MS, pollSignal);
  };
}
