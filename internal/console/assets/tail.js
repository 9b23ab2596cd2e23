// The live tail.

/** @import { Client, Event, Filter, Start } from "../client.js" */
/** @import { Tone } from "./dom.js" */

import { MAX_ROWS, badge, byId, element, explain, paced, say } from "./dom.js";
import { clip, count, number, sentence, time } from "./format.js";

/** @type {Map<unknown, Tone>} */
const TONES = new Map([["insert", "good"], ["update", "info"], ["delete", "bad"], ["reset", "warn"], ["snapshot-start", "warn"], ["snapshot-end", "warn"]]);

/**
 * A topic with a payload_schema may carry any JSON, so nothing about `data` is taken for granted.
 * @param {Event} event
 */
function describe({ data }) {
  const kind = data?.headers?.operation ?? data?.headers?.control;
  const tone = TONES.get(kind);
  if (tone && typeof data.key === "string" && typeof data.type === "string") {
    return { kind, tone, entity: `${data.type}/${data.key}`, preview: JSON.stringify(data.value) ?? "" };
  }
  if (tone === "warn") return { kind: "control", tone, entity: "", preview: kind };
  return { kind: "event", tone: undefined, entity: "", preview: JSON.stringify(data) };
}

/**
 * @param {Event} event
 * @param {() => void} onOpen
 */
function row(event, onOpen) {
  const { kind, tone, entity, preview } = describe(event);
  const details = element("details", {}, element("summary", {},
    element("span", { className: "quiet" }, String(event.id)),
    element("time", { className: "quiet", dateTime: event.occurred_at }, time(event.occurred_at)),
    badge(kind, tone),
    element("span", {}, element("b", {}, clip(event.subject ?? "")), " ", clip(entity)),
    element("span", { className: "quiet" }, clip(preview)),
  ));
  details.addEventListener("toggle", () => details.append(element("pre", {}, JSON.stringify(event, null, 2))), { once: true });
  details.addEventListener("toggle", () => details.open && onOpen());
  return element("li", {}, details);
}

/** @type {(client: Client, from: Filter & Start, signal: AbortSignal) => void} */
export function showTail(client, from, signal) {
  const rows = byId("tail-rows");
  const name = from.subject ? `${from.topic}:${from.subject}` : from.topic;
  /** @type {Event[]} The newest of the events that are not yet drawn. */
  let waiting = [];
  let received = 0;
  let drawn = 0;
  let paused = false;

  function draw() {
    if (!paused && waiting.length && !byId("tail").hidden) {
      // An open row would be pushed away by the next events, so opening one pauses.
      rows.prepend(...waiting.slice(-MAX_ROWS).reverse().map((event) => row(event, () => setPaused(true))));
      while (rows.childElementCount > MAX_ROWS) rows.lastElementChild?.remove();
      waiting = [];
      drawn = received;
      explain("tail-empty");
    }
    byId("tail-count").textContent = `${count(received, "event")} received${received > MAX_ROWS ? `, ${MAX_ROWS} shown` : ""}`;
    byId("pause").textContent = paused ? `Resume (${number(received - drawn)} new)` : "Pause";
  }

  /** @param {boolean} value */
  function setPaused(value) {
    paused = value;
    draw();
  }

  rows.replaceChildren();
  say("tail-notice", "");
  explain("tail-empty", `Subscribing to ${name}`);
  draw();
  byId("pause").addEventListener("click", () => setPaused(!paused), { signal });

  /** @param {unknown} error */
  function onError(error) {
    if (received) say("tail-notice", `The tail has stopped. ${sentence(error)}`, "bad");
    else explain("tail-empty", `Cannot follow ${name}`, `${sentence(error)} To read as someone else, enter a token under Credentials.`);
  }

  const redraw = paced(draw, signal);
  byId("tab-tail").addEventListener("click", redraw, { signal });
  try {
    signal.addEventListener("abort", client.subscribe(from, {
      onEvent(event) {
        received++;
        if (waiting.push(event) >= 2 * MAX_ROWS) waiting = waiting.slice(-MAX_ROWS);
        redraw();
      },
      onSubscribed() {
        const replay = from.since ? "" : " To replay what the stream retains, set Since to 0.";
        if (!received) explain("tail-empty", `Waiting for events on ${name}`, `Publish a message from this page or through NATS, and it appears here.${replay}`);
      },
      onTruncated({ head }) {
        say("tail-notice", `Truncated: some events up to id ${head} are gone from the stream, or the stream was replaced. The tail goes on with what there is.`, "warn");
      },
      onError,
    }));
  } catch (error) {
    explain("tail-empty", `Cannot follow ${name}`, sentence(error));
  }
}
