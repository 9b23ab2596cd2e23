// The live tail: one page of a topic's events. The newest page comes from a subscription, and others from /history.

/** @import { Event, Filter, Position } from "../client.js" */
/** @import { Data } from "./json.js" */

import { choose, chosen } from "./address.js";
import { deliveryForm } from "./delivery.js";
import { MAX_ROWS, byId, enable, explain, onPress, paced, say } from "./dom.js";
import { EVENT_ROW } from "./event.js";
import { count, number, sentence } from "./format.js";
import { advise, client, readHistory, reader } from "./reader.js";
import { Rows } from "./rows.js";

/** @type {(filter: Filter, since: string, signal: AbortSignal) => void} */
export function showTail(filter, since, signal) {
  const name = filter.subject ? `${filter.topic}:${filter.subject}` : filter.topic;
  const rows = new Rows("tail-rows", {
    ...EVENT_ROW,
    detail: (event) => [...EVENT_ROW.detail(event), deliveryForm({ topic: event.topic, id: String(event.id), epoch: cursor.epoch ?? "" })],
  }, () => draw(), signal);
  const redraw = paced(draw, signal);
  /** @type {Event<Data>[]} The newest events, oldest first. */
  let latest = [];
  /** @type {Event<Data>[]} The events shown. */
  let page = [];
  /** The id of the first event that the tail can show, once that is known. */
  let firstId = 0;
  let received = 0;
  let receivedAtPause = 0;
  /** Whether the user has paused, or has gone to another page. */
  let stopped = false;
  /** Counts the user's moves, so that only the answer to the last one is shown. */
  let moves = 0;
  const linked = chosen.view === "tail" ? Number(chosen.open) : 0;
  /** @type {{ since?: number | string, epoch?: string }} */
  const cursor = since ? { since } : {};
  let unsubscribe = () => {};

  /** @param {Event<Data>[]} events */
  function show(events) {
    page = events;
    rows.show(events.toReversed());
  }

  function draw() {
    const paused = stopped || Boolean(rows.openKey);
    if (!paused && !byId("tail").hidden) show(latest.slice(-MAX_ROWS));
    if (!paused) receivedAtPause = received;
    if (page.length) explain("tail-empty");
    byId("tail-count").textContent = `${count(received, "event")} received`;
    byId("pause").textContent = paused ? `Resume (${number(received - receivedAtPause)} new)` : "Pause";
    say("tail-phase", stopped ? "paused" : paused ? "paused while a row is open" : "", "warn");
    for (const id of ["tail-oldest", "tail-older"]) enable(id, page[0]?.id > firstId);
    enable("tail-newer", paused && Number(latest.at(-1)?.id) > Number(page.at(-1)?.id));
  }

  /**
   * Returns no events if they cannot be read, and then says why.
   * @param {{ before: number } | { since: number }} where
   */
  async function read(where) {
    try {
      const answer = await readHistory(filter, where);
      if (signal.aborted) return { events: [] };
      const events = answer.events.filter(({ id }) => id > Number(since));
      if ("before" in where ? !answer.more : where.since === Number(since)) firstId = events[0]?.id ?? ("before" in where ? where.before : 0);
      say("tail-page-notice", "");
      return { events, truncated: answer.truncated };
    } catch (error) {
      if (!signal.aborted) say("tail-page-notice", `Cannot read the stored events. ${sentence(error)}`, "bad");
      return { events: [], failed: true };
    }
  }

  /** @param {{ before: number } | { since: number }} where */
  async function turn(where) {
    const move = ++moves;
    const { events, truncated } = await read(where);
    if (signal.aborted || move !== moves) return;
    if (truncated) say("tail-page-notice", "The stream has removed messages in or before this page, so events may be missing there.", "info");
    if (events.length) {
      stopped = true;
      show(events);
      rows.scrollToTop();
    }
    draw();
  }

  /** @param {number} head The id after which the subscription began. */
  async function loadFirstPage(head) {
    const { events } = since ? { events: [] } : await read({ before: head + 1 });
    if (signal.aborted) return;
    latest = [...events, ...latest];
    received += events.length;
    if (!received) explain("tail-empty", `Waiting for events on ${name}`, "Publish a message from this page or through NATS, and it appears here.");
    draw();
    if (linked) openLinked();
  }

  async function openLinked() {
    const { events, failed } = await read({ before: linked + 1 });
    const event = events.at(-1);
    if (signal.aborted || failed) return;
    if (event?.id !== linked) return say("tail-page-notice", `The linked event, id ${linked}, is not here. It may have been removed, or you may not be allowed to read it.`, "info");
    show(events);
    rows.open(event);
  }

  /** @param {Event<Data>} event */
  function onEvent(event) {
    // A replay begins with the first event. So does a topic that was found to be empty.
    if (!received && (since || firstId)) firstId = event.id;
    cursor.since = event.id;
    received++;
    if (latest.push(event) >= 2 * MAX_ROWS) latest = latest.slice(-MAX_ROWS);
    redraw();
  }

  /** @param {unknown} error */
  function onError(error) {
    if (received) say("tail-notice", `The tail has stopped. ${advise(error)}`, "bad");
    else explain("tail-empty", `Cannot follow ${name}`, advise(error));
  }

  /** @param {Position} position */
  function onTruncated({ head, epoch }) {
    const replaced = cursor.epoch !== undefined && epoch !== cursor.epoch;
    if (!replaced && head >= Number(cursor.since)) {
      say("tail-notice", `Truncated: the stream no longer has all the events between ids ${cursor.since} and ${head}. The tail shows those that remain.`, "warn");
      return;
    }
    const cause = cursor.epoch === undefined ? `Since is ${since}, but the newest id is ${head}` : `Truncated: the stream was ${replaced ? "replaced" : "rolled back"}`;
    say("tail-notice", `${cause}. The tail shows new events from here on.`, "warn");
    // Ids may now repeat, so the events from before cannot share a list with those to come.
    [latest, received, firstId, stopped, since] = [[], 0, 0, false, String(head)];
    cursor.since = head;
    moves++;
    show([]);
    explain("tail-empty", `Waiting for events on ${name}`);
    draw();
  }

  /** @param {Position} position */
  function onSubscribed({ head, epoch }) {
    if (cursor.epoch === undefined) loadFirstPage(head);
    cursor.epoch = epoch;
    cursor.since ??= head;
  }

  function subscribe() {
    unsubscribe();
    try {
      unsubscribe = client.subscribe({ ...filter, ...cursor }, { onEvent, onError, onTruncated, onSubscribed });
    } catch (error) {
      onError(error);
    }
  }

  onPress("tail-oldest", () => turn({ since: Number(since) }), signal);
  onPress("tail-older", () => turn({ before: page[0].id }), signal);
  onPress("tail-newer", () => turn({ since: Number(page.at(-1)?.id) }), signal);
  onPress("pause", () => {
    moves++;
    stopped = !stopped && !rows.openKey;
    if (!stopped) show([]);
    say("tail-page-notice", "");
    draw();
  }, signal);
  byId("tab-tail").addEventListener("click", () => {
    choose({ open: rows.openKey });
    draw();
  }, { signal });
  // A renewed token continues from the cursor, so the events in between are replayed.
  reader.addEventListener("signin", () => {
    if (byId("tail-notice").dataset.tone === "bad") say("tail-notice", "");
    subscribe();
  }, { signal });
  signal.addEventListener("abort", () => unsubscribe());

  for (const id of ["tail-notice", "tail-page-notice"]) say(id, "");
  explain("tail-empty", `Subscribing to ${name}`);
  draw();
  subscribe();
}
