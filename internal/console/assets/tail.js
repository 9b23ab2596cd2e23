// The live tail: one page of a topic's events, which is the newest unless the tail is paused.

/** @import { Event, Filter } from "../client.js" */
/** @import { Data } from "./json.js" */

import { choose, chosen } from "./address.js";
import { MAX_ROWS, byId, enable, explain, onPress, paced, say } from "./dom.js";
import { EVENT_ROW } from "./event.js";
import { count, number } from "./format.js";
import { advise, client, reader } from "./reader.js";
import { Rows } from "./rows.js";

/** Without Since, the tail begins so many ids before the head. */
const RECENT_IDS = 1000;
const MAX_KEPT = 10_000;
const MAX_KEPT_CHARACTERS = 32e6;

/** @type {(filter: Filter, since: string, signal: AbortSignal) => void} */
export function showTail(filter, since, signal) {
  const name = filter.subject ? `${filter.topic}:${filter.subject}` : filter.topic;
  const rows = new Rows("tail-rows", EVENT_ROW, () => draw(), signal);
  const redraw = paced(draw, signal);
  /** @type {Event<Data>[]} The latest events, oldest first. */
  let kept = [];
  let keptSize = 0;
  /** @type {Event<Data>[]} */
  let page = [];
  let linked = chosen.view === "tail" ? Number(chosen.open) : 0;
  let received = 0;
  let receivedAtPause = 0;
  let stopped = false;
  /** @type {{ since?: number | string, epoch?: string }} */
  let cursor = since ? { since } : {};
  let unsubscribe = () => {};

  /** @param {Event<Data>[]} events */
  function show(events) {
    page = events;
    rows.show(events.toReversed());
  }

  function draw() {
    const paused = stopped || Boolean(rows.openKey);
    if (!paused && !byId("tail").hidden) show(kept.slice(-MAX_ROWS));
    if (!paused) receivedAtPause = received;
    if (page.length) explain("tail-empty");
    byId("tail-count").textContent = `${count(received, "event")} received`;
    byId("pause").textContent = paused ? `Resume (${number(received - receivedAtPause)} new)` : "Pause";
    say("tail-phase", stopped ? "paused" : paused ? "paused while a row is open" : "", "warn");
    for (const id of ["tail-oldest", "tail-older"]) enable(id, kept[0]?.id < page[0]?.id);
    enable("tail-newer", paused && Number(kept.at(-1)?.id) > Number(page.at(-1)?.id));
  }

  /** @param {Event<Data>[]} events */
  function turn(events) {
    const dropped = received > kept.length && events[0] === kept[0];
    if (dropped) say("tail-notice", `This page keeps only the latest ${count(kept.length, "event")}, so those before id ${kept[0].id} are left out.`, "info");
    stopped = true;
    show(events);
    rows.scrollToTop();
    draw();
  }

  /** @param {Event<Data>} event */
  function onEvent(event) {
    cursor.since = event.id;
    received++;
    kept.push(event);
    keptSize += event.data.size;
    while (kept.length > MAX_KEPT || (keptSize > MAX_KEPT_CHARACTERS && kept.length > MAX_ROWS)) keptSize -= Number(kept.shift()?.data.size);
    if (event.id === linked) {
      linked = 0;
      say("tail-notice", "");
      show(kept.slice(-MAX_ROWS));
      rows.open(event);
      receivedAtPause = received;
    }
    redraw();
  }

  /** @param {unknown} error */
  function onError(error) {
    if (received) say("tail-notice", `The tail has stopped. ${advise(error)}`, "bad");
    else explain("tail-empty", `Cannot follow ${name}`, advise(error));
  }

  /** @type {(position: { head: number, epoch: string }) => void} */
  function onTruncated({ head, epoch }) {
    const replaced = cursor.epoch !== undefined && epoch !== cursor.epoch;
    if (!replaced && head >= Number(cursor.since)) {
      say("tail-notice", `Truncated: the stream no longer has all the events between ids ${cursor.since} and ${head}. The tail shows those that remain.`, "warn");
      return;
    }
    const cause = cursor.epoch === undefined ? `Since is ${since}, but the newest id is ${head}` : `Truncated: the stream was ${replaced ? "replaced" : "rolled back"}`;
    say("tail-notice", `${cause}. The tail shows new events from here on.`, "warn");
    // Ids may now repeat, so the events from before cannot share a list with those to come.
    [kept, keptSize, received, stopped] = [[], 0, 0, false];
    cursor.since = head;
    show([]);
    draw();
  }

  /** @param {boolean} lookingBack Whether the tail chose its own start, so that nobody misses events removed from there. */
  function subscribe(lookingBack) {
    unsubscribe();
    try {
      unsubscribe = client.subscribe({ ...filter, ...cursor }, {
        onEvent,
        onError,
        onTruncated: (position) => lookingBack || onTruncated(position),
        onSubscribed({ head, epoch }) {
          cursor.epoch = epoch;
          if (cursor.since === undefined) {
            cursor = { since: Math.max(0, Math.min(head, linked || head) - RECENT_IDS), epoch };
            return subscribe(true);
          }
          lookingBack = false;
          if (linked) say("tail-notice", `The linked event, id ${linked}, has not arrived. It may have been removed, or you may not be allowed to read it.`, "info");
          const replay = since ? "" : " To replay all that the stream retains, set Since to 0.";
          if (!received) explain("tail-empty", `Waiting for events on ${name}`, `Publish a message from this page or through NATS, and it appears here.${replay}`);
        },
      });
    } catch (error) {
      onError(error);
    }
  }

  onPress("tail-oldest", () => turn(kept.slice(0, MAX_ROWS)), signal);
  onPress("tail-older", () => turn(kept.filter(({ id }) => id < page[0].id).slice(-MAX_ROWS)), signal);
  onPress("tail-newer", () => turn(kept.filter(({ id }) => id > Number(page.at(-1)?.id)).slice(0, MAX_ROWS)), signal);
  onPress("pause", () => {
    stopped = !stopped && !rows.openKey;
    if (!stopped) show([]);
    draw();
  }, signal);
  byId("tab-tail").addEventListener("click", () => {
    choose({ open: rows.openKey });
    draw();
  }, { signal });
  // A renewed token continues from the cursor, so the events in between are replayed.
  reader.addEventListener("signin", () => {
    if (byId("tail-notice").dataset.tone === "bad") say("tail-notice", "");
    subscribe(false);
  }, { signal });
  signal.addEventListener("abort", () => unsubscribe());

  say("tail-notice", "");
  explain("tail-empty", `Subscribing to ${name}`);
  draw();
  subscribe(false);
}
