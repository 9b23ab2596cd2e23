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

/** @typedef {{ before: number } | { since: number }} Where The place of a page of history. */

/** @param {Where} where */
const nameOfPage = (where) => ("before" in where ? `before-${where.before}` : `after-${where.since}`);

/** @type {(name: string) => Where | undefined} */
function pageNamed(name) {
  const [, side, id] = name.match(/^(before|after)-(\d{1,16})$/) ?? [];
  return side === "before" ? { before: Number(id) } : side ? { since: Number(id) } : undefined;
}

/** @type {(filter: Filter, since: string, signal: AbortSignal) => void} */
export function showTail(filter, since, signal) {
  const name = filter.subject ? `${filter.topic}:${filter.subject}` : filter.topic;
  const rows = new Rows("tail-rows", {
    ...EVENT_ROW,
    detail: (event) => [deliveryForm({ topic: event.topic, id: String(event.id), epoch: cursor.epoch ?? "" }), ...EVENT_ROW.detail(event)],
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
  /** Counts the user's page turns and pauses, so that only the answer to the last one is shown. */
  let moves = 0;
  /** Counts the times that the stream was replaced or rolled back, so that a read from before then is dropped. */
  let restarts = 0;
  /** The name of the page at which the tail has stopped. */
  let pageName = "";
  /** The event and the page that the URL names, until the first page has loaded. */
  let linkTarget = chosen.view === "tail" ? { id: Number(chosen.open), where: pageNamed(chosen.page) } : undefined;
  /** @type {{ since?: number | string, epoch?: string }} */
  const cursor = since ? { since } : {};
  let unsubscribe = () => {};

  /** @param {Event<Data>[]} events */
  function show(events) {
    page = events;
    rows.show(events.toReversed());
  }

  /** @param {Where} [where] */
  function namePage(where) {
    pageName = where ? nameOfPage(where) : "";
    if (chosen.view === "tail") choose({ page: pageName });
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
   * @param {Where} where
   */
  async function read(where) {
    try {
      const restartsBefore = restarts;
      const answer = await readHistory(filter, where);
      if (signal.aborted || restartsBefore !== restarts) return { events: [], failed: true };
      const events = answer.events.filter(({ id }) => id > Number(since));
      // Nothing lies before this page, so it tells where the tail begins.
      if ("before" in where ? !answer.more : where.since === Number(since)) firstId = events[0]?.id ?? ("before" in where ? where.before : 0);
      say("tail-page-notice", "");
      return { events, truncated: answer.truncated };
    } catch (error) {
      if (!signal.aborted) say("tail-page-notice", `Cannot read the stored events. ${sentence(error)}`, "bad");
      return { events: [], failed: true };
    }
  }

  /** @param {Where} where */
  async function turnPage(where) {
    const move = ++moves;
    const { events, truncated } = await read(where);
    if (signal.aborted || move !== moves) return;
    if (truncated) say("tail-page-notice", "The stream has removed messages in or before this page, so events may be missing there.", "info");
    if (events.length) {
      stopped = true;
      namePage(where);
      show(events);
      rows.scrollToTop();
    }
    draw();
  }

  const sayWaiting = () => explain("tail-empty", `Waiting for events on ${name}`, "Publish a message from this page or through NATS, and it appears here.");

  /** @param {number} head The id after which the subscription began. */
  async function loadFirstPage(head) {
    const { events } = since ? { events: [] } : await read({ before: head + 1 });
    if (signal.aborted) return;
    latest = [...events, ...latest];
    received += events.length;
    if (!received) sayWaiting();
    draw();
    const { id, where } = linkTarget ?? {};
    linkTarget = undefined;
    if (where) await turnPage(where);
    if (id) openLinked(id);
  }

  /** @param {number} linked */
  async function openLinked(linked) {
    const shown = stopped && page.find(({ id }) => id === linked);
    if (shown) return rows.open(shown);
    const { events, failed } = await read({ before: linked + 1 });
    const event = events.at(-1);
    if (signal.aborted || failed) return;
    if (event?.id !== linked) return say("tail-page-notice", `The linked event, id ${linked}, is not here. It may have been removed, or you may not be allowed to read it.`, "info");
    show(events);
    rows.open(event);
  }

  /** @param {Event<Data>} event */
  function onEvent(event) {
    // The first event received is the oldest that can be shown, if the tail replays from `since` or found the topic empty.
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
      say("tail-notice", `Truncated: events between ids ${cursor.since} and ${head} were removed, rejected or lost. The tail shows those that remain.`, "warn");
      return;
    }
    const cause = cursor.epoch === undefined ? `Since is ${since}, but the newest id is ${head}` : `Truncated: the stream was ${replaced ? "replaced" : "rolled back"}`;
    say("tail-notice", `${cause}. The tail shows the stream's newest events.`, "warn");
    // Ids may now repeat, so the events from before cannot share a list with those to come.
    [latest, received, firstId, stopped, since] = [[], 0, 0, false, ""];
    Object.assign(cursor, { since: head, epoch });
    moves++;
    restarts++;
    namePage();
    show([]);
    draw();
    loadFirstPage(head);
  }

  /** @param {Position} position */
  function onSubscribed({ head, epoch }) {
    if (cursor.epoch === undefined) loadFirstPage(head);
    else if (!received) sayWaiting();
    cursor.epoch = epoch;
    cursor.since ??= head;
  }

  function subscribe() {
    unsubscribe();
    try {
      unsubscribe = client.subscribe({ ...filter, ...cursor }, { onEvent, onError, onTruncated, onSubscribed });
    } catch (error) {
      return onError(error);
    }
    const { error } = client.getStatus();
    if (error?.code === "token_expired") onError(error);
  }

  onPress("tail-oldest", () => turnPage({ since: Number(since) }), signal);
  onPress("tail-older", () => turnPage({ before: page[0].id }), signal);
  onPress("tail-newer", () => turnPage({ since: Number(page.at(-1)?.id) }), signal);
  onPress("pause", () => {
    moves++;
    stopped = !stopped && !rows.openKey;
    if (!stopped) show([]);
    namePage(stopped && page.length ? { before: Number(page.at(-1)?.id) + 1 } : undefined);
    say("tail-page-notice", "");
    draw();
  }, signal);
  byId("tab-tail").addEventListener("click", () => {
    choose({ page: pageName, open: rows.openKey });
    draw();
  }, { signal });
  // A renewed token continues from the cursor, so the events in between are replayed.
  reader.addEventListener("signin", () => {
    if (byId("tail-notice").dataset.tone === "bad") say("tail-notice", "");
    subscribe();
  }, { signal });
  // The client keeps the subscription, and waits for a token that only the user can give.
  reader.addEventListener("expired", () => onError(client.getStatus().error), { signal });
  signal.addEventListener("abort", () => unsubscribe());

  for (const id of ["tail-notice", "tail-page-notice"]) say(id, "");
  explain("tail-empty", `Subscribing to ${name}`);
  draw();
  subscribe();
}
