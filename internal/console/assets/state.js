// The current state, as a table.

/** @import { Client, Entity, Filter, StateStatus } from "../client.js" */
/** @import { Tone } from "./dom.js" */

import { MAX_ROWS, byId, element, explain, paced, say } from "./dom.js";
import { clip, count, sentence } from "./format.js";

/** @type {Record<StateStatus["phase"], Tone>} */
const TONES = { loading: "", live: "good", incomplete: "warn", stale: "warn", failed: "bad" };

const INCOMPLETE = "The bridge may have missed events of this state. A reset or a whole snapshot completes a subject.";

/** @param {Entity} entity */
function row({ subject, type, key, value, id }) {
  return element("tr", {},
    ...[subject ?? "–", type, key].map((text) => element("td", {}, element("span", {}, clip(text)))),
    element("td", {}, clip(JSON.stringify(value))),
    element("td", { className: "quiet" }, String(id)),
  );
}

/** @type {(client: Client, filter: Filter, signal: AbortSignal) => void} */
export function showState(client, filter, signal) {
  const state = client.state(filter);
  /** @type {WeakMap<Entity, HTMLElement>} */
  const drawn = new WeakMap();

  function draw() {
    const entities = state.getSnapshot();
    const { phase, error } = state.getStatus();
    const rows = entities.slice(-MAX_ROWS).reverse().map((entity) => {
      const made = drawn.get(entity) ?? row(entity);
      drawn.set(entity, made);
      return made;
    });
    byId("state-rows").replaceChildren(...rows);
    byId("state-table").hidden = !rows.length;
    byId("state-count").textContent = count(entities.length, "entity", "entities") + (entities.length > MAX_ROWS ? `, the ${MAX_ROWS} last written shown` : "");
    say("state-phase", phase, TONES[phase]);
    say("state-notice", phase === "incomplete" ? INCOMPLETE : error && rows.length ? sentence(error) : "", "warn");
    if (rows.length) explain("state-empty");
    else if (error) explain("state-empty", "No state to show", sentence(error));
    else if (phase === "loading") explain("state-empty", "Reading the state");
    else explain("state-empty", "No entities yet", "An insert or an update adds one here, and a delete takes it away.");
  }

  signal.addEventListener("abort", state.subscribe(paced(draw, signal)));
  draw();
}
