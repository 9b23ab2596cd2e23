// A client's running stores. Those of one stream change together, at commits.

import { notify } from "./listeners.js";
import { FRAME_MS, STALE_AFTER_MS } from "./limits.js";

/** @import { Link } from "./link.js" */
/** @import { Context, Links } from "./links.js" */
/** @import { Listeners } from "./listeners.js" */
/** @import { Store } from "./store.js" */
/** @import { Timer } from "./limits.js" */

/**
 * All the running stores of one client. It is unrelated to a session's groups in the bridge.
 * @typedef {object} Stores
 * @property {Context} context
 * @property {Links} links
 * @property {Set<Store>} running
 * @property {Listeners} watchers Called after the stores' own listeners, whenever a store may have moved on or stopped.
 * @property {(store?: Store) => void} announce Calls the store's listeners, and then the watchers, in a microtask: after the present change is whole.
 * @property {() => void} schedule Advances the stores now, or FRAME_MS after the last advance if that is later.
 */

/** @type {(context: Context, links: Links) => Stores} */
export const createStores = (context, links) => {
  /** @type {Set<Store>} */
  const running = new Set();
  /** @type {Listeners} */
  const watchers = new Set();
  /** @type {Set<Listeners>} The listeners that `announce` has yet to call. */
  const unannounced = new Set();
  let advancedAt = -Infinity;
  /** @type {Timer} */
  let timer;

  /** @param {Store} [store] */
  const announce = (store) => {
    if (store?.listeners.size) unannounced.add(store.listeners);
    queueMicrotask(() => {
      for (const listeners of unannounced) if (unannounced.delete(listeners)) notify(listeners);
      notify(watchers);
    });
  };

  /** @type {(link: Link, stores: Store[]) => void} */
  const advance = (link, stores) => {
    const { lastCommit } = link;
    const ready = stores.filter((store) => lastCommit && store.prepare(lastCommit));
    // While a store shows the rows of an older commit, the others must not move on, or the page would show a state that never was.
    // But a new store whose subscription was rejected holds nobody.
    const late = lastCommit && stores.find((store) => store.inStep && !ready.includes(store) && (store.published || !store.source?.sub?.tried));
    if (late) {
      link.staleAt ||= Date.now() + STALE_AFTER_MS;
      if (Date.now() < link.staleAt) timer ??= setTimeout(schedule, STALE_AFTER_MS / 10);
      else for (const store of stores) store.setBehind(store.status.error ?? late.status.error);
    } else {
      link.staleAt = 0;
      for (const store of ready) store.publish();
    }
    for (const store of stores) if (store.awaited) link.wantCommit(store.awaited);
  };

  const schedule = () => {
    const wait = advancedAt + FRAME_MS - Date.now();
    clearTimeout(timer);
    // A wait above FRAME_MS means that the clock was set back.
    timer = running.size && wait > 0 && wait <= FRAME_MS ? setTimeout(schedule, wait) : undefined;
    if (timer) return;
    /** @param {Store} store */
    const linkOf = (store) => links.linkOf(store.options.filter.topic);
    for (const link of new Set([...running].map(linkOf))) if (link) advance(link, [...running].filter((store) => linkOf(store) === link));
    advancedAt = Date.now();
    announce();
  };

  links.onCommit = schedule;
  links.watchers.add(() => {
    const { phase, error } = links.status;
    for (const store of running) {
      if (links.closed) {
        if (error) store.fail(error);
        else store.pause();
      } else if (!store.source?.sub) {
        // A store with a subscription gets its status from its own link instead. Once the bridge is back, a read that failed or hangs need not wait.
        if (error) store.setBehind(error);
        else if (phase === "open" && store.status.error) store.reload(true);
      }
    }
    announce();
  });
  return { context, links, running, watchers, announce, schedule };
};
