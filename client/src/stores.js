// A client's running stores. Those of one stream change together, at commits.

import { notify } from "./listeners.js";
import { Source } from "./source.js";

/** @import { Answer } from "../jetbridge.js" */
/** @import { Link } from "./link.js" */
/** @import { Links } from "./links.js" */
/** @import { Listeners } from "./listeners.js" */
/** @import { Store } from "./store.js" */
/** @import { Timer } from "./timing.js" */

/** Commits within this time are shown as one, as each costs a copy of the rows and a render. */
const FRAME_MS = 16;
/** How long stores wait for one that has to read again or to replay. It then turns stale, and they go on. */
const HOLD_MS = 5000;

export class Stores {
  /** @type {Set<Store>} */
  running = new Set();
  /** @type {Listeners} Called after the stores' own listeners, whenever a store may have moved on or stopped. */
  watchers = new Set();
  /** @type {Map<string, Source>} By filter. */
  #sources = new Map();
  /** @type {Set<Store>} Those whose listeners are due. */
  #changed = new Set();
  /** @type {WeakMap<Link, number>} Since when each link's stores have been waiting. */
  #heldSince = new WeakMap();
  #depth = 0;
  #advancedAt = -Infinity;
  /** @type {Timer} */
  #frameTimer;
  /** @type {Timer} */
  #holdTimer;

  /** @param {Links} links */
  constructor(links) {
    this.links = links;
    links.onCommit = () => this.schedule();
    links.watchers.add(() => this.together(() => [...this.running].forEach((store) => this.#tellStatus(store))));
  }

  /**
   * Returns the source that is to feed a store.
   * @param {Store} store
   * @param {Answer} [initial]
   */
  join(store, initial) {
    const { filter } = store.options;
    const key = JSON.stringify(filter);
    const shared = this.#sources.get(key) ?? new Source(this, filter);
    const { sub } = shared;
    // Only a subscription from an old answer's own cursor replays what it lacks, and has its proof checked.
    const source = initial && sub && !(sub.cursor === initial.cursor && sub.epoch === initial.epoch && sub.proof === initial.proof) ? new Source(this, filter) : shared;
    this.#sources.set(key, shared);
    this.running.add(store);
    source.stores.add(store);
    return source;
  }

  /** @param {Store} store */
  leave(store) {
    const source = /** @type {Source} */ (store.source);
    const key = JSON.stringify(store.options.filter);
    this.running.delete(store);
    source.stores.delete(store);
    if (!source.stores.size) {
      source.stop();
      if (this.#sources.get(key) === source) this.#sources.delete(key);
    }
    // The others may have been waiting for it.
    queueMicrotask(() => this.schedule());
  }

  showsAny() {
    return [...this.running].some((store) => store.shown);
  }

  /** @param {() => void} change No listener is called until it has ended. */
  together(change) {
    this.#depth++;
    try {
      change();
      if (this.#depth > 1) return;
      for (const store of this.#changed) {
        this.#changed.delete(store);
        notify(store.listeners);
      }
    } finally {
      this.#depth--;
    }
    notify(this.watchers);
  }

  /** @param {Store} store */
  announce(store) {
    if (store.listeners.size) this.together(() => this.#changed.add(store));
  }

  /** Advances the stores now, or at the end of the frame if they have just been advanced. */
  schedule() {
    if (!this.running.size) {
      clearTimeout(this.#frameTimer);
      clearTimeout(this.#holdTimer);
      this.#frameTimer = undefined;
      return notify(this.watchers);
    }
    if (this.#frameTimer !== undefined) return;
    if (this.#depth || Math.abs(Date.now() - this.#advancedAt) < FRAME_MS) this.#frameTimer = setTimeout(() => this.#advance(), FRAME_MS);
    else this.#advance();
  }

  #advance() {
    clearTimeout(this.#holdTimer);
    this.#frameTimer = undefined;
    /** @type {Map<Link | undefined, Store[]>} */
    const streams = new Map();
    for (const store of this.running) {
      const link = this.links.of(store.options.filter.topic);
      if (!streams.get(link)?.push(store)) streams.set(link, [store]);
    }
    this.together(() => streams.forEach((stores, link) => link && this.#advanceStream(link, stores)));
    this.#advancedAt = Date.now();
  }

  /** @type {(link: Link, stores: Store[]) => void} */
  #advanceStream(link, stores) {
    const { commit } = link;
    const ready = new Set(stores.filter((store) => commit && store.prepare(commit)));
    const late = ready.size ? stores.filter((store) => store.inStep && !ready.has(store)) : [];
    const since = this.#heldSince.get(link) ?? Date.now();
    if (late.length && Date.now() - since < HOLD_MS) {
      this.#heldSince.set(link, since);
      clearTimeout(this.#holdTimer);
      this.#holdTimer = setTimeout(() => this.schedule(), HOLD_MS / 10);
    } else {
      this.#heldSince.delete(link);
      for (const store of late) {
        store.inStep = false;
        store.setBehind(store.status.error);
      }
      for (const store of ready) store.publish();
    }
    const awaited = Math.max(...stores.map((store) => store.awaited));
    if (awaited) link.wantCommit(awaited);
  }

  /** @param {Store} store */
  #tellStatus(store) {
    const { phase, error } = this.links.status;
    if (phase === "open") store.onClientOpen();
    // One that has a subscription depends on its own link alone.
    else if (phase === "connecting") void (error && !store.source?.sub && store.setBehind(error));
    else if (error) store.fail(error);
    else store.pause();
  }
}
