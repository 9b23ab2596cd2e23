// Stores as the page sees them.

import { checkCount } from "./arguments.js";
import { compileOrder } from "./query.js";
import { Store } from "./store.js";
import { nameOf } from "./table.js";

/** @import { Answer, Changes, Entity, State } from "../jetbridge.js" */
/** @import { StoreOptions } from "./store.js" */
/** @import { Stores } from "./stores.js" */

/** @typedef {readonly Entity[]} Entities */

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
 * Returns a view that uses the store which others already follow with the same options, and else one of its own.
 * A window is never shared, as `loadMore` would widen it for all.
 * @type {(group: Stores, options: StoreOptions, initial?: Answer) => State}
 */
export const createView = (group, options, initial) => {
  const key = JSON.stringify(options);
  const shared = () => (options.query?.limit ? undefined : [...group.running].find((other) => JSON.stringify(other.options) === key));
  /** A store that is still loading would take the initial rows off the screen. */
  const usable = () => {
    const other = shared();
    return other?.shown || !initial ? other : undefined;
  };
  let store = usable() ?? new Store(group, options, initial);
  let listeners = 0;
  /** @type {Entities | undefined} */
  let all;
  /** @type {Entities} */
  let present = [];

  /** @type {State["subscribe"]} */
  const subscribe = (listener) => {
    // Components make their views before any of them listens, so the choice is made again here.
    if (!listeners++) store = usable() ?? (store.status.phase === "failed" ? new Store(group, options) : store);
    const remove = store.subscribe(listener);
    let listening = true;
    return () => {
      if (listening) listeners--;
      listening = false;
      remove();
    };
  };

  const getSnapshot = () => {
    store.checkClient();
    if (!options.present) return store.snapshot;
    if (all !== store.snapshot) present = onePerIdentity((all = store.snapshot));
    return present;
  };

  return {
    subscribe,
    getSnapshot,
    watchChanges(listener) {
      const compare = compileOrder(options.query);
      /** @type {Entities} */
      let seen = [];
      return subscribe(() => listener(difference(seen, (seen = getSnapshot()), compare)));
    },
    getStatus() {
      store.checkClient();
      return store.status;
    },
    retry: () => store.retry(),
    loadMore(count = options.query?.limit ?? 1) {
      checkCount("loadMore's count", count);
      store.loadMore(count);
    },
  };
};
