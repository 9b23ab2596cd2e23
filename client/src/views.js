// A view is the page's handle on a store: what `client.state` and `client.presence` return.

import { checkCount } from "./arguments.js";
import { equal } from "./json.js";
import { listen, notify } from "./listeners.js";
import { compileOrder } from "./query.js";
import { createStore } from "./store.js";
import { nameOf } from "./table.js";

/** @import { Answer, Changes, Entity, State } from "../jetbridge.js" */
/** @import { Listeners } from "./listeners.js" */
/** @import { Entities, StoreOptions } from "./store.js" */
/** @import { Stores } from "./stores.js" */

/**
 * Compares two snapshots of one order in a single pass. An entity that has not changed is the same object in both.
 * @type {(before: Entities, after: Entities, compare: (a: Entity, b: Entity) => number) => Changes<Entity>}
 */
const difference = (before, after, compare) => {
  const set = [];
  const gone = [];
  for (let old = 0, next = 0; before !== after && (old < before.length || next < after.length); ) {
    if (before[old] === after[next]) {
      old++;
      next++;
    } else if (old < before.length && (next === after.length || compare(before[old], after[next]) <= 0)) {
      gone.push(before[old++]);
    } else {
      set.push(after[next++]);
    }
  }
  const names = new Set(gone.length ? set.map(nameOf) : []);
  return { set, removed: gone.filter((entity) => !names.has(nameOf(entity))) };
};

/**
 * An identity has an entity for each bridge that it is connected to. This keeps the newest.
 * @type {(entities: Entities) => Entities}
 */
const onePerIdentity = (entities) => [...new Map(entities.map((entity) => [entity.value?.identity, entity])).values()].sort(compileOrder());

/**
 * Returns a view of a running store that has the same options, or else of a new store.
 * A store with a limit is never shared, as `loadMore` would widen it for all.
 * @type {(stores: Stores, options: StoreOptions, initial?: Answer) => State}
 */
export const createView = (stores, options, initial) => {
  const { links, running, context: { token, user, confirmUser } } = stores;
  const limit = options.query?.limit;
  // A store that is still loading would take the initial rows off the screen.
  const findSharable = () => [...running].find((other) => !limit && equal(other.options, options) && (other.shown || !initial));
  /** Another view's store may hold the rows of a user who has logged out, so it is shared only after `confirmUser`. */
  const needsCheck = () => token || user.who;
  let store = (!needsCheck() && findSharable()) || createStore(stores, options, initial);
  /** @type {Listeners} */
  const listeners = new Set();
  /** @type {(() => unknown) | undefined} Set while the view listens to its store. */
  let detach;
  /** @type {Entities | undefined} The store's snapshot from which `snapshot` was made. */
  let storeSnapshot;
  /** @type {Entities} */
  let snapshot;

  /** A store with no listener is not told when the client fails, so this checks at each read. */
  const checkedStore = () => {
    if (store.shown && links.closed && links.status.error) store.fail(links.closed);
    return store;
  };

  const getSnapshot = () => {
    if (storeSnapshot !== checkedStore().snapshot) snapshot = options.present ? onePerIdentity(store.snapshot) : store.snapshot;
    storeSnapshot = store.snapshot;
    return snapshot;
  };

  /** Components make their views before any of them listens, so the choice of a store is made again here. */
  const attach = async () => {
    const mayShare = !findSharable() || findSharable() === store || !needsCheck() || (await confirmUser());
    if (detach || !listeners.size) return;
    store = (mayShare && findSharable()) || store;
    if (!store.listeners.size) store.start();
    detach = listen(store.listeners, () => notify(listeners));
    stores.announce(store.shown && store);
  };

  /** @type {State["subscribe"]} */
  const subscribe = (listener) => {
    const remove = listen(listeners, listener);
    // A listener that comes after the read would otherwise wait for the next change.
    if (detach) stores.announce(store.shown && store);
    else attach();
    return () => {
      if (!remove() || listeners.size) return;
      if (detach?.() && !store.listeners.size) store.pause();
      detach = undefined;
    };
  };

  return {
    subscribe,
    getSnapshot,
    getStatus: () => checkedStore().status,
    watchChanges: (listener) => {
      /** @type {Entities} */
      let seen = [];
      return subscribe(() => listener(difference(seen, (seen = getSnapshot()), compileOrder(options.query))));
    },
    retry: () => void (store.status.phase === "failed" && store.listeners.size && store.start()),
    loadMore: (count = limit ?? 1) => {
      checkCount("count", count);
      store.wanted += count;
      stores.schedule();
    },
  };
};
