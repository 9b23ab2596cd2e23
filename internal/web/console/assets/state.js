// The current state.

/** @import { Filter, State, StateStatus } from "../client.js" */
/** @import { Tone } from "./dom.js" */
/** @import { Data } from "./json.js" */

import { browse } from "./browse.js";
import { say } from "./dom.js";
import { ENTITY_ROW } from "./event.js";
import { advise, client } from "./reader.js";

/** @type {Record<StateStatus["phase"], Tone>} */
const TONES = { loading: "", live: "good", incomplete: "warn", stale: "warn", failed: "bad" };

const INCOMPLETE = "The bridge may have missed events of this state. A reset or a finished snapshot makes a subject complete again.";

/** @type {(filter: Filter, signal: AbortSignal) => void} */
export function showState(filter, signal) {
  /** @type {State<Data["value"]>} */
  const state = client.state(filter);
  const redraw = browse("state", {
    ...ENTITY_ROW,
    nouns: ["entity", "entities"],
    items: state.getSnapshot,
    text: ({ subject, type, key, value }) => `${subject ?? ""} ${type}/${key} ${value()}`,
    onDraw(paused) {
      const { phase, error } = state.getStatus();
      say("state-phase", paused ? "paused while a row is open" : phase, paused ? "warn" : TONES[phase]);
      say("state-notice", phase === "incomplete" ? INCOMPLETE : error && state.getSnapshot().length ? advise(error) : "", "warn");
    },
    whyEmpty() {
      const { phase, error } = state.getStatus();
      if (error?.message.includes("with state: true")) return [`${filter.topic} keeps no state`, "Its events are under Live tail. To keep state, set state: true on the topic."];
      if (error) return ["No state to show", advise(error)];
      return phase === "loading" ? ["Reading the state"] : ["No entities yet", "An insert or an update adds one here, and a delete takes it away."];
    },
  }, signal);
  signal.addEventListener("abort", state.subscribe(redraw));
}
