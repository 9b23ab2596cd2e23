// The current state, or the first rows of a query over it.

/** @import { Filter, State, StateStatus } from "../client.js" */
/** @import { Tone } from "./dom.js" */
/** @import { Data } from "./json.js" */

import { chosen } from "./address.js";
import { browse } from "./browse.js";
import { byId, field, onPress, say } from "./dom.js";
import { ENTITY_ROW } from "./event.js";
import { showLosses } from "./losses.js";
import { advise, client } from "./reader.js";

/** @type {Record<StateStatus["phase"], Tone>} */
const TONES = { loading: "", live: "good", incomplete: "warn", stale: "warn", failed: "bad" };

const INCOMPLETE = "The bridge may have missed events of this state. Writing or deleting an entity ends its loss. A reset or a finished snapshot makes a subject complete again.";

/** How many rows are read at first. A state with no more than these is shown, and searched, whole. */
const FIRST_ROWS = 2000;

export const enteredQuery = () => ({ where: field("where").value.trim(), order: field("order").value.trim().replace(/\s*,\s*/g, ","), type: field("type").value.trim() });

/** @type {(filter: Filter, signal: AbortSignal) => void} */
export function showState(filter, signal) {
  const { where, order, type } = chosen;
  // The client throws for some bad queries, and the footer must not keep the last one's figures.
  byId("state-count").textContent = "";
  say("state-phase", "");
  say("state-notice", "");
  byId("state-more").hidden = true;
  const setIncomplete = showLosses(filter, signal);
  /** @type {State<Data["value"]>} */
  const state = client.state({ ...filter, ...(where && { where }), ...(order && { order }), ...(type && { type }), limit: FIRST_ROWS, count: true });
  /** The bridge cannot sort by id, so rows are shown newest first only when all are loaded and no order was chosen. */
  const byAge = () => !order && !state.getStatus().more;
  onPress("state-more", () => state.loadMore(state.getSnapshot().length), signal);
  const redraw = browse("state", {
    ...ENTITY_ROW,
    nouns: ["entity", "entities"],
    items: () => (byAge() ? state.getSnapshot().toSorted((a, b) => a.id - b.id) : state.getSnapshot().toReversed()),
    total: () => (state.getStatus().more ? state.getStatus().total : undefined),
    text: (entity) => `${entity.subject ?? ""} ${entity.type}/${entity.key} ${entity.value()}`,
    onDraw(paused) {
      const { phase, error, more } = state.getStatus();
      byId("state-more").hidden = !more;
      [byId("state-newer").textContent, byId("state-older").textContent] = byAge() ? ["Newer", "Older"] : ["Previous", "Next"];
      say("state-phase", paused ? "paused while a row is open" : phase, paused ? "warn" : TONES[phase]);
      say("state-notice", phase === "incomplete" ? INCOMPLETE : error && state.getSnapshot().length ? advise(error) : "", "warn");
      // Each further loss makes the store stale for a moment.
      if (phase !== "stale") setIncomplete(phase === "incomplete");
    },
    whyEmpty() {
      const { phase, error } = state.getStatus();
      if (error?.message.includes("with state: true")) return [`${filter.topic} keeps no state`, "Its events are under Live tail. To keep state, set state: true on the topic."];
      if (error) return ["No state to show", advise(error)];
      if (phase === "loading") return ["Reading the state"];
      return where || type ? ["No entity matches the query"] : ["No entities yet", "An insert or an update adds one here, and a delete takes it away."];
    },
  }, signal);
  signal.addEventListener("abort", state.subscribe(redraw));
}
