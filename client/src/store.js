// A copy of a state, or of a query over it, that is kept current while it has listeners.
//
// Events and answers only pile up here. `prepare` brings the table to a commit, and `publish` shows it; `Stores`
// calls them, so that all the stores of a stream change together.

import { call } from "./errors.js";
import { equal } from "./json.js";
import { listen } from "./listeners.js";
import { Loader } from "./loader.js";
import { Table } from "./table.js";
import { Poll } from "./timing.js";

/** @import { Answer, ClientError, Entity, Filter, StateStatus } from "../jetbridge.js" */
/** @import { QueryParameters } from "./arguments.js" */
/** @import { Listeners } from "./listeners.js" */
/** @import { Source } from "./source.js" */
/** @import { Stores } from "./stores.js" */
/** @import { Commit } from "./subscription.js" */
/** @import { StoreEvent } from "./table.js" */

/** @typedef {{ filter: Filter, query?: QueryParameters, count?: boolean, present?: boolean }} StoreOptions */

/** No frame says that a loss has ended, so an incomplete store asks: at growing intervals, and sooner after an event. */
const FIRST_PROBE_MS = 250;
const PROBE_AFTER_EVENT_MS = 4000;
const PROBE_WHEN_QUIET_MS = 30_000;
const PROBE_TIMEOUT_MS = 30_000;
const RECOUNT_MS = 1000;
const MAX_SPARE_ROWS = 5000;

export class Store {
  /** @type {Listeners} */
  listeners = new Set();
  /** @type {readonly Entity[]} */
  snapshot = [];
  /** @type {StateStatus} */
  status = { phase: "loading" };
  /** @type {{ cursor: number, epoch: string } | undefined} What the snapshot is exact as of, once it is loaded. */
  shown;
  /** Whether the snapshot agrees with those of the stream's other stores, so that they wait for this one. */
  inStep = false;
  /** The cursor of its newest answer, until a commit has reached it. */
  awaited = 0;
  /** @type {Source | undefined} */
  source;
  #group;
  /** @type {Answer | undefined} Until the store has followed on from it. */
  #initial;
  /** @type {Table | undefined} Absent while events are missing. */
  #table;
  /** What the table is exact as of. */
  #position = { cursor: 0, epoch: "", complete: true };
  /** @type {StoreEvent[]} The events that the table has not had. */
  #pending = [];
  /** @type {{ from?: number, events: StoreEvent[], answer?: Answer } | undefined} A read, with the events since it began. */
  #read;
  /** Whether events have come, or following has resumed, since the last `publish`. */
  #stirred = false;
  /** How many rows are shown, and how many the page wants. */
  #limit;
  #wanted;
  /** How many more are read, so that most deletes need no read. */
  #spare;
  #total = 0;
  #probes = 0;
  #recountMs = RECOUNT_MS;
  /** @type {{ more?: boolean, total?: number }} */
  #window = {};
  #poll = new Poll(() => this.#probe());
  #loader = new Loader({
    read: (signal) => {
      this.#read = { from: this.source?.sub?.cursor, events: [] };
      return this.#fetch(this.options.query?.limit && Math.min(this.#wanted + this.#spare, 2 ** 31 - 1), signal);
    },
    onAnswer: (answer) => this.#onAnswer(answer),
    onDelay: (error) => {
      this.#read = undefined;
      if (!this.#table || this.#table.isShort(this.#limit)) this.setBehind(error);
    },
    onRefusal: (error) => this.fail(error),
  });

  /**
   * @param {Stores} group
   * @param {StoreOptions} options
   * @param {Answer} [initial]
   */
  constructor(group, options, initial) {
    this.#group = group;
    this.options = options;
    this.#limit = this.#wanted = options.query?.limit ?? Infinity;
    this.#spare = Math.min(10 + Math.ceil(this.#limit / 4), MAX_SPARE_ROWS);
    this.#initial = initial;
    if (!initial) return;
    this.#load(initial, []);
    this.#show("stale");
  }

  /** @param {() => void} listener */
  subscribe(listener) {
    let listening = true;
    if (!this.listeners.size) this.#start();
    // It would otherwise wait for the next change.
    if (this.shown) queueMicrotask(() => listening && call(listener, undefined));
    const remove = listen(this.listeners, listener);
    return () => {
      listening = false;
      if (remove() && !this.listeners.size) this.pause();
    };
  }

  retry() {
    if (this.status.phase === "failed" && this.listeners.size) this.#start();
  }

  /** @param {number} count */
  loadMore(count) {
    this.#wanted += count;
    this.#group.schedule();
  }

  /** A store with no listener is not told when the client fails, so it looks. */
  checkClient() {
    const { phase, error } = this.#group.links.status;
    if (this.shown && !this.source && phase === "closed" && error) this.fail(error);
  }

  /** @param {StoreEvent} event */
  onEvent(event) {
    if (this.#table) this.#pending.push(event);
    this.#read?.events.push(event);
  }

  /** Events were missed, so only a read that begins from now on will do. */
  onGap() {
    this.#initial = undefined;
    this.#forget();
    this.#loader.later();
    this.setBehind();
  }

  /** @param {number} proven The bridge has checked that the stream was not rolled back to below this cursor. */
  onSubscribed(proven) {
    const who = this.#initial?.who;
    if (this.awaited > proven || (who && who !== this.#group.links.context.identity.who)) this.onGap();
    this.#stirred = true;
  }

  /** The bridge is back, so a read that failed or hangs need not wait out its timer. */
  onClientOpen() {
    if (this.#loader.busy && this.status.error) this.#loader.now();
  }

  /**
   * Brings the table to a commit, and returns whether it can be shown.
   * @param {Commit} commit
   */
  prepare(commit) {
    const { cursor } = commit;
    if (this.source?.sub?.commit !== commit) return false;
    const read = this.#read;
    const loaded = read?.answer && read.answer.cursor <= cursor && this.#load(read.answer, read.events);
    const table = this.#table;
    if (!table || this.#position.cursor > cursor) return false;

    const later = this.#pending.findIndex(({ id }) => id > cursor);
    const events = this.#pending.splice(0, later < 0 ? Infinity : later).filter(({ id }) => id > this.#position.cursor);
    const understood = events.every((event) => table.apply(event));
    this.#position.cursor = cursor;
    this.#stirred ||= events.length > 0;
    if (!understood) this.#table = undefined;

    if (understood && !table.isShort(this.#wanted)) {
      this.#limit = this.#wanted;
    } else {
      // Rows leave the window faster than a read brings them.
      if (loaded) this.#spare = Math.min(this.#spare * 2, MAX_SPARE_ROWS);
      this.#readAgain(loaded);
    }
    return understood && !table.isShort(this.#limit);
  }

  publish() {
    const { complete, cursor } = this.#position;
    if (cursor >= this.awaited) this.awaited = 0;
    if (!this.#loader.busy) this.#loader.attempts = 0;
    this.#initial = undefined;
    this.inStep = true;
    this.#show(complete ? "live" : "incomplete");
    if (!complete) this.#planProbe(this.#stirred ? PROBE_AFTER_EVENT_MS : PROBE_WHEN_QUIET_MS);
    if (this.options.count && this.#stirred && this.#table?.edge) this.#poll.within(this.#recountMs);
    this.#stirred = false;
  }

  /** @param {ClientError} [error] */
  setBehind(error) {
    this.#setStatus(this.shown ? "stale" : "loading", error);
  }

  /** Stops following, and keeps the snapshot. */
  pause() {
    if (!this.source) return;
    this.#group.leave(this);
    this.#loader.stop();
    this.#poll.stop();
    this.#forget();
    this.source = undefined;
    this.inStep = false;
    this.setBehind();
  }

  /** @param {ClientError} error */
  fail(error) {
    this.#group.together(() => {
      this.pause();
      // What the reader may no longer see must not stay on the screen.
      this.snapshot = [];
      this.shown = this.#initial = undefined;
      this.#window = {};
      // A page that never looks at the status would otherwise be empty without a word.
      console.error(error);
      this.#setStatus("failed", error);
    });
  }

  #start() {
    const { closed } = this.#group.links;
    const initial = this.#initial;
    this.checkClient();
    if (closed) {
      queueMicrotask(() => this.fail(closed));
    } else if (initial) {
      this.source = this.#group.join(this, initial);
      this.#load(initial, []);
      this.inStep = true;
      this.awaited = initial.cursor;
      this.source.continues(initial, initial.cursor);
    } else {
      this.source = this.#group.join(this);
      this.#loader.now();
    }
    this.setBehind();
  }

  #forget() {
    this.#table = this.#read = undefined;
    this.#pending = [];
    this.awaited = 0;
  }

  /** @type {(limit: number | undefined, signal: AbortSignal) => Promise<Answer>} */
  #fetch(limit, signal) {
    return this.#group.links.context.requests.read("state", this.options.filter, { ...this.options.query, limit }, signal);
  }

  /** @param {unknown} [wait] Whether the last read has only just proved useless. */
  #readAgain(wait) {
    if (this.#read || this.#loader.busy) return;
    if (wait) this.#loader.later();
    else this.#loader.now();
  }

  /** @param {Answer} answer */
  #onAnswer(answer) {
    const read = this.#read;
    if (!read || !this.source?.continues(answer, read.from, answer.who)) {
      // Another store's later answer started the subscription, or the stream has gone back.
      this.#read = undefined;
      return this.#loader.attempts++ ? this.#loader.later() : void this.#loader.now();
    }
    read.answer = answer;
    this.awaited = answer.cursor;
    // With no other store to agree with, the first answer need not wait for a commit.
    if (!this.shown && !this.#group.showsAny()) {
      const error = this.source.sub?.link?.status.error;
      this.#load(answer, read.events);
      this.inStep = true;
      this.#show(error ? "stale" : "loading", error);
    }
    this.#group.schedule();
  }

  /** @type {(answer: Answer, events: StoreEvent[]) => true} */
  #load(answer, events) {
    const { cursor, epoch, complete, total = 0 } = answer;
    this.#table = new Table(this.options.query, answer, this.snapshot);
    this.#position = { cursor, epoch, complete };
    this.#pending = events;
    this.#total = total;
    this.#probes = 0;
    this.#poll.stop();
    this.#read = undefined;
    return true;
  }

  /** @type {(phase: StateStatus["phase"], error?: ClientError) => void} */
  #show(phase, error) {
    const table = /** @type {Table} */ (this.#table);
    const known = table.rows(this.#wanted + 2 * this.#spare);
    const rows = known.length > this.#limit ? known.slice(0, this.#limit) : known;
    const { snapshot } = this;
    const same = rows === snapshot || (rows.length === snapshot.length && rows.every((entity, index) => entity === snapshot[index]));
    if (!table.edge) this.#total = known.length;
    if (this.options.query?.limit) this.#window.more = rows !== known || Boolean(table.edge);
    if (this.options.count) this.#window.total = Math.max(this.#total, known.length);
    this.shown = { ...this.#position };
    this.#group.together(() => {
      if (!same) {
        this.snapshot = rows;
        this.#group.announce(this);
      }
      this.#setStatus(phase, error);
    });
  }

  /** @type {(phase: StateStatus["phase"], error?: ClientError) => void} */
  #setStatus(phase, error) {
    const status = { phase, ...(error && { error }), ...this.#window };
    if (error === this.status.error && equal(status, this.status)) return;
    this.status = status;
    this.#group.announce(this);
  }

  /** @param {number} longest */
  #planProbe(longest) {
    this.#poll.within(Math.min(FIRST_PROBE_MS * 2 ** this.#probes, longest));
  }

  /** Reads one row, for the answer's `complete` and `total`. */
  async #probe() {
    const table = this.#table;
    if (!this.source?.sub?.commit) return;
    const began = Date.now();
    const answer = await this.#fetch(1, AbortSignal.timeout(PROBE_TIMEOUT_MS)).catch(() => undefined);
    // The bridge scans the whole subject to count.
    this.#recountMs = Math.max(RECOUNT_MS, 10 * (Date.now() - began));
    if (!table || table !== this.#table) return;
    this.#probes++;
    this.#total = answer?.total ?? this.#total;
    this.#stirred ||= !answer;
    // The bridge may have mended its state without an event, so the rows are read too.
    if (answer?.complete && !this.#position.complete) this.#readAgain();
    this.#group.schedule();
  }
}
