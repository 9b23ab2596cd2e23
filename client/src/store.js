// A store is a copy of a state, or of a query over it, that is kept current while it has listeners.
//
// Events and answers (responses of /state) are queued as they come. `prepare` brings the table to a commit, and `publish` shows it. stores.js
// calls them, so that all the stores of a stream change together.

import { equal } from "./json.js";
import { createLoader } from "./loader.js";
import { startSource, stopSource } from "./source.js";
import { createTable } from "./table.js";
import { FIRST_PROBE_MS, MAX_SPARE_ROWS, PROBES_AFTER_EVENT, PROBE_WHEN_QUIET_MS, RECOUNT_MS, ROWS_PER_MS, backoff } from "./limits.js";

/** @import { Answer, ClientError, Entity, Filter, StateStatus } from "../jetbridge.js" */
/** @import { QueryParameters } from "./arguments.js" */
/** @import { Listeners } from "./listeners.js" */
/** @import { Source } from "./source.js" */
/** @import { Stores } from "./stores.js" */
/** @import { Commit } from "./subscription.js" */
/** @import { StoreEvent, Table } from "./table.js" */

/** @typedef {readonly Entity[]} Entities */
/** @typedef {{ filter: Filter, query?: QueryParameters, count?: boolean, present?: boolean }} StoreOptions `count` asks for `total` in the status. `present` marks a presence store. */
/** @typedef {{ cursor: number, epoch: string, complete: boolean, total?: number, askedAt?: number }} Basis The cursor as of which some rows are exact, with what their answer said, and when their read began. */

/**
 * @typedef {object} Store
 * @property {StoreOptions} options
 * @property {Listeners} listeners
 * @property {Entities} snapshot
 * @property {StateStatus} status
 * @property {number} wanted The query's limit, with what `loadMore` has added.
 * @property {Basis} [shown] The basis of the snapshot, once that is loaded.
 * @property {boolean} [inStep] Whether the snapshot agrees with those of the stream's other stores, so that they wait for this one.
 * @property {boolean} [published] Whether it has ever shown a commit. Until then, its snapshot is only `initial` or a first answer.
 * @property {number} awaited The cursor of its newest answer, until a commit has reached it, and then 0.
 * @property {Source} [source] Set while the store runs.
 * @property {() => void} start
 * @property {() => void} pause Stops following, and keeps the snapshot.
 * @property {(error: ClientError) => void} fail
 * @property {(error?: ClientError) => void} setBehind Sets the phase to stale, or to loading if nothing is shown yet.
 * @property {(event: StoreEvent) => void} onEvent
 * @property {(atOnce?: boolean) => void} reload Reads the state again. Only a read that begins from now on will do, as events may have been missed.
 * @property {(proven: number) => void} onSubscribed The bridge has checked that the stream was not rolled back to below this cursor.
 * @property {(commit: Commit) => unknown} prepare Brings the table to a commit, and returns whether it can be shown.
 * @property {() => void} publish Shows the table that `prepare` has readied, and plans the next probe or recount.
 */

/** @type {(stores: Stores, options: StoreOptions, initial?: Answer) => Store} `initial` is an answer that the page already has. It is kept until the store has reached a commit from it, or has missed events. */
export const createStore = (stores, options, initial) => {
  const { links, running, announce, schedule, context: { readRoute, user } } = stores;
  const { filter, query, count } = options;
  /** @type {Table | undefined} Absent until an answer is loaded, and again once events were missed or one could not be applied. */
  let table;
  /** @type {Basis} The basis of the table. */
  let basis;
  /** @type {StoreEvent[]} The events that the table has not had. */
  let pending = [];
  /** @type {{ events: StoreEvent[], askedAt?: number, answer?: Answer } | undefined} A read that is not yet loaded, with the events since it began. */
  let reading;
  /** Whether events have come, or following has resumed, since the last `publish`. */
  let changedSincePublish = false;
  /** How many rows are shown. */
  let limit = query?.limit ?? Infinity;
  /** How many more are read, so that most deletes need no read. */
  let spare = Math.min(10 + Math.ceil(limit / 4), MAX_SPARE_ROWS);
  /** The reads since the store last started afresh. Each doubles the wait before a probe: a read to learn whether a loss has ended. */
  let probes = 0;
  /** The least time between probes, or between reads for a new `total`, as the bridge scans the whole subject for each. */
  let scanPauseMs = 0;
  /** @type {{ more?: boolean, total?: number }} */
  let counts = {};

  /** @type {(phase: StateStatus["phase"], error?: ClientError) => void} */
  const setStatus = (phase, error) => {
    const status = { phase, ...(error && { error }), ...counts };
    if (error === store.status.error && equal(status, store.status)) return;
    store.status = status;
    announce(store);
  };

  /** @type {(answer: Answer, read?: { events: StoreEvent[], askedAt?: number }) => Table} */
  const load = (answer, read) => {
    const { cursor, epoch, complete, total, events, examined = events.length } = answer;
    scanPauseMs = examined / ROWS_PER_MS;
    basis = { cursor, epoch, complete, total, askedAt: read?.askedAt };
    pending = read?.events ?? [];
    reading = undefined;
    loader.attempts = 0;
    return (table = createTable(query, answer, store.snapshot));
  };

  /** @type {(current: Table, phase: StateStatus["phase"], error?: ClientError) => void} */
  const show = (current, phase, error) => {
    // The table keeps up to twice the spare rows that a read brings, and forgets the rest.
    const known = current.getRows(store.wanted + 2 * spare);
    const rows = known.length > limit ? known.slice(0, limit) : known;
    const { snapshot } = store;
    if (rows !== snapshot && (rows.length !== snapshot.length || rows.some((entity, index) => entity !== snapshot[index]))) {
      store.snapshot = rows;
      announce(store);
    }
    if (query?.limit) counts.more = rows !== known || Boolean(current.edge);
    if (count) counts.total = Math.max(known.length, (current.edge && basis.total) || 0);
    store.shown = { ...basis };
    store.inStep = true;
    setStatus(phase, error);
  };

  const forget = () => {
    loader.cancelRead();
    table = reading = undefined;
    pending = [];
    store.awaited = probes = 0;
  };

  const loader = createLoader(async (signal) => {
    const source = /** @type {Source} */ (store.source);
    const cursorAtAsk = source.sub?.cursor;
    // A store with a table and no limit reads only to learn whether a loss has ended, and one row says that.
    const probe = table && !table.edge && !query?.limit;
    /** @type {NonNullable<typeof reading>} */
    const thisRead = (reading = { events: [], askedAt: Date.now() });
    /** @param {number} [rows] */
    const fetchRows = (rows) => readRoute("state", filter, { ...query, limit: rows }, signal);
    const answer = (!probe || (await fetchRows(1)).complete) && (await fetchRows(query?.limit && Math.min(store.wanted + spare, 2 ** 31 - 1)));
    if (signal.aborted) return;
    loader.cancelRead();
    reading = undefined;
    probes++;
    if (answer) {
      if (!source.sub) startSource(links, source, filter, answer, answer.who);
      // An answer that the subscription does not continue is read again. Another store's later answer may have started
      // the subscription, or the stream may have been replaced or rolled back.
      if (answer.epoch !== source.sub?.epoch || answer.cursor < Number(cursorAtAsk ?? source.startedAt)) return loader.within(loader.attempts++ && backoff(loader.attempts));
      reading = thisRead;
      thisRead.answer = answer;
      store.awaited = answer.cursor;
      const error = source.sub?.link?.status.error;
      // With no other store to agree with, the first answer need not wait for a commit.
      if (![...running].some((other) => other.shown)) show(load(answer, thisRead), error ? "stale" : "loading", error);
    } else {
      loader.attempts = 0;
      // The table may have been dropped during the probe.
      if (!table) loader.within(0);
    }
    schedule();
  }, (error, final) => {
    reading = undefined;
    if (final) store.fail(error);
    else if (!table || table.isShort(limit)) store.setBehind(error);
  });

  /** @type {Store} */
  const store = {
    options,
    listeners: new Set(),
    snapshot: [],
    status: { phase: "loading" },
    wanted: limit,
    awaited: 0,
    start: () => {
      const { closed } = links;
      if (closed) return queueMicrotask(() => store.fail(closed));
      const shared = [...running].find((other) => equal(other.options.filter, filter))?.source;
      const sub = shared?.sub;
      // `initial` may be old. Only a subscription from its cursor replays the events since then and has its proof checked,
      // so the store shares no source that is at another cursor.
      const needsOwnSource = initial && sub && (sub.cursor !== initial.cursor || sub.epoch !== initial.epoch || sub.proof !== initial.proof);
      const source = (store.source = (!needsOwnSource && shared) || { stores: new Set() });
      source.stores.add(store);
      running.add(store);
      store.setBehind();
      if (!initial) return loader.within(0);
      store.awaited = initial.cursor;
      show(load(initial), "stale");
      if (!source.sub) startSource(links, source, filter, initial);
    },
    pause: () => {
      const { source } = store;
      if (!source) return;
      running.delete(store);
      source.stores.delete(store);
      if (!source.stores.size) stopSource(links, source);
      forget();
      store.source = store.inStep = undefined;
      store.setBehind();
      // The others may have been waiting for it.
      queueMicrotask(schedule);
    },
    fail: (error) => {
      store.pause();
      // What the reader may no longer see must not stay on the screen.
      store.snapshot = [];
      store.shown = initial = undefined;
      counts = {};
      // A page that never looks at the status would otherwise be empty without a word.
      console.error(error);
      setStatus("failed", error);
    },
    setBehind: (error) => setStatus(store.shown ? "stale" : "loading", error),
    onEvent: (event) => {
      if (table) pending.push(event);
      reading?.events.push(event);
    },
    reload: (atOnce) => {
      initial = undefined;
      // A read that has not begun yet will do.
      if (table || reading) forget();
      loader.within(atOnce ? 0 : backoff(loader.attempts++));
      store.setBehind();
    },
    onSubscribed: (proven) => {
      if (store.awaited > proven || (initial?.who && initial.who !== user.who)) store.reload();
      // The bridge is back, so after an error the next read need not wait out its back-off.
      if (!table && store.status.error) loader.within(backoff(0));
      changedSincePublish = true;
    },
    prepare: (commit) => {
      const { cursor } = commit;
      // The commit does not apply to a subscription that is still replaying, or was interrupted.
      if (store.source?.sub?.lastCommit !== commit) return false;
      const loaded = reading?.answer && reading.answer.cursor <= cursor && load(reading.answer, reading);
      if (!table || basis.cursor > cursor) return false;

      const events = pending.filter(({ id }) => id > basis.cursor && id <= cursor);
      pending = pending.filter(({ id }) => id > cursor);
      basis.cursor = cursor;
      changedSincePublish ||= events.length > 0;
      if (!events.every(table.applyEvent)) table = undefined;

      if (table && !table.isShort(store.wanted)) {
        limit = store.wanted;
      } else if (!reading && !loader.attempts) {
        // If an answer that was just loaded has too few rows already, rows are leaving faster than reads bring them.
        if (loaded) spare = Math.min(spare * 2, MAX_SPARE_ROWS);
        loader.within(loaded ? backoff(0) : 0);
      }
      return table && !table.isShort(limit);
    },
    publish: () => {
      const current = /** @type {Table} */ (table);
      if (basis.cursor >= store.awaited) store.awaited = 0;
      initial = undefined;
      store.published = true;
      show(current, basis.complete ? "live" : "incomplete");
      if (reading || loader.attempts) return;
      if (changedSincePublish) probes = Math.min(probes, PROBES_AFTER_EVENT);
      // Every browser that follows the subject probes after the same loss, so jitter spreads their reads out.
      if (!basis.complete) loader.within(Math.max(scanPauseMs, (Math.min(FIRST_PROBE_MS * 2 ** probes, PROBE_WHEN_QUIET_MS) * (1 + Math.random())) / 2));
      if (count && changedSincePublish && current.edge) loader.within(Math.max(scanPauseMs, RECOUNT_MS));
      changedSincePublish = false;
    },
  };
  if (initial) show(load(initial), "stale");
  return store;
};
