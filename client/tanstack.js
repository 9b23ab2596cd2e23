// A state as a TanStack DB collection. tanstack.d.ts describes it.

import { commitsOf } from "./tanstack-commits.js";
import { isTieOf, keyOf, queriesFor } from "./tanstack-queries.js";

/** @import { LoadSubsetOptions, SyncConfig } from "@tanstack/db" */
/** @import { Entity, State } from "./jetbridge.js" */
/** @import { Commits } from "./tanstack-commits.js" */

/** @typedef {Parameters<SyncConfig<any, any>["sync"]>[0]} Sync */

/** @typedef {{ key: unknown, entity: Entity }} Copy One store's copy of a row. */

/** @type {(row: any) => string | number} */
const idOf = (row) => {
  if (row?.id == null) throw new TypeError("jetbridge: a row has no id; give the collection a getKey");
  return row.id;
};

/** @type {(entity: Entity) => string} */
const nameOf = ({ subject, type, key }) => JSON.stringify([subject, type, key]);

/**
 * Keeps a collection equal to the union of some stores, whose rows may overlap.
 * @param {Sync} sync
 * @param {(row: any) => string | number} getKey
 * @param {Commits} commits
 */
const createUnion = ({ begin, write, commit }, getKey, commits) => {
  /** @type {Map<unknown, { copies: Set<Copy>, written?: Entity }>} By the row's key. `written` is the entity that the collection has. */
  const rows = new Map();
  /** @type {Set<unknown>} The keys of the rows to flush. */
  const changed = new Set();
  /** @type {Promise<unknown> | undefined} The next flush, together with the client's other collections. */
  let sharedFlush;
  /** @type {Promise<unknown> | undefined} The next flush, ahead of them. */
  let urgentFlush;

  /** @returns {unknown} */
  const flush = () => {
    sharedFlush = urgentFlush = undefined;
    if (!changed.size) return;
    begin();
    for (const key of changed) {
      const row = rows.get(key);
      if (!row) continue;
      const { copies, written } = row;
      // A stale store may have an older copy than the others.
      const newest = (row.written = [...copies].map(({ entity }) => entity).sort((a, b) => a.id - b.id).at(-1));
      if (!newest) rows.delete(key);
      if (newest && newest !== written) write({ type: written ? "update" : "insert", value: newest.value });
      else if (written && !newest) write({ type: "delete", key });
    }
    changed.clear();
    return commit();
  };

  /**
   * Waits for the other stores of the same commit, so that a row which moves between two is never missing.
   * @param {boolean} urgent Whether to skip the wait for a pending write, as for a store's first rows, its failure or its removal.
   */
  const flushSoon = (urgent) => (urgent && commits.isHeld() ? (urgentFlush ??= Promise.resolve().then(flush)) : (sharedFlush ??= commits.next().then(flush)));

  /**
   * Adds a store until the returned function is called. `onStatus` is given a promise for when its rows are visible.
   * @type {(store: State, onStatus: (visible: Promise<unknown>) => void) => () => void}
   */
  const add = (store, onStatus) => {
    /** @type {Map<string, Copy>} By the entity's name. */
    const storeCopies = new Map();
    let loaded = false;
    /** @param {string} name */
    const remove = (name) => {
      const copy = storeCopies.get(name);
      if (!copy) return;
      storeCopies.delete(name);
      rows.get(copy.key)?.copies.delete(copy);
      changed.add(copy.key);
    };
    const stop = store.watchChanges(({ set, removed }) => {
      const { phase, error } = store.getStatus();
      let visible = flushSoon(!loaded || phase === "failed");
      loaded = phase !== "loading";
      try {
        for (const entity of [...removed, ...set]) remove(nameOf(entity));
        for (const entity of set) {
          const key = getKey(entity.value);
          const copy = { key, entity };
          if (!rows.get(key)?.copies.add(copy)) rows.set(key, { copies: new Set([copy]) });
          storeCopies.set(nameOf(entity), copy);
          changed.add(key);
        }
      } catch (cause) {
        visible = Promise.reject(cause);
      }
      onStatus(phase === "failed" ? visible.then(() => Promise.reject(error)) : visible);
    });
    return () => {
      stop();
      for (const name of [...storeCopies.keys()]) remove(name);
      flushSoon(true);
    };
  };

  return { add, flush };
};

/** @type {typeof import("./tanstack.js").jetbridgeCollectionOptions} */
export const jetbridgeCollectionOptions = ({ client, topic, subject, type, where, initial, getKey = /** @type {any} */ (idOf), onInsert, onUpdate, onDelete, ...config }) => {
  if (!client?.caughtUp) throw new TypeError("jetbridge: client must be the result of connect");
  const onDemand = config.syncMode === "on-demand";
  const commits = commitsOf(client);
  /** Aborted when the collection stops syncing. */
  let running = new AbortController();
  /** @type {ReturnType<typeof createUnion> | undefined} */
  let union;

  /**
   * Wraps a mutation handler, so that it resolves only once the stores show its write. The write has been committed by
   * then, so its optimistic rows must stay on the screen, however long the bridge takes.
   * @type {(handler?: (mutation: any) => unknown) => ((mutation: any) => Promise<any>) | undefined}
   */
  const untilShown = (handler) => handler && (async (mutation) => {
    commits.beginWrite();
    try {
      const result = await handler(mutation);
      // With a signal this has no timeout, and fails only once the collection or the client is closed.
      await client.caughtUp({ signal: running.signal }).catch(() => {});
      // The optimistic rows are about to go, though another write may still keep the other collections waiting.
      union?.flush();
      return result;
    } finally {
      commits.endWrite();
    }
  });

  /** @param {Sync} sync */
  const start = (sync) => {
    const { add } = (union = createUnion(sync, getKey, commits));
    const controller = (running = new AbortController());
    /** @type {Map<string, { store: State, loaded: Promise<void>, delayed: Promise<void>, users: number, stop: () => void }>} By query. */
    const followed = new Map();
    /** @type {Map<LoadSubsetOptions, string[]>} The queries of each subset. */
    const subsets = new Map();

    /**
     * `loaded` resolves when the store's first rows are visible, and `delayed` if they must wait for the bridge.
     * @param {import("./jetbridge.js").StateFilter} filter
     */
    const follow = (filter) => {
      const store = client.state(filter);
      /** @type {() => void} */
      let stop = () => {};
      /** @type {() => void} */
      let onDelay = () => {};
      /** @type {Promise<void>} */
      const delayed = new Promise((resolve) => (onDelay = resolve));
      /** @type {Promise<void>} */
      const loaded = new Promise((resolve, reject) => {
        let shown = false;
        const remove = add(store, (visible) => {
          const { phase, error: cause } = store.getStatus();
          const first = !shown && phase !== "loading";
          shown ||= first;
          if (!shown && cause) onDelay();
          visible.then(() => first && resolve(), (error) => (first ? reject(error) : sync.markError(error)));
        });
        stop = () => (remove(), resolve());
      });
      return { store, loaded, delayed, users: 0, stop };
    };

    /**
     * Whenever a row leaves a window, as a rolled-back insert does, TanStack DB asks for the window again and then for the
     * rows that tie with its last, and shows no change until it has both. So neither may wait for a bridge that is out of reach.
     * @param {LoadSubsetOptions} subset
     */
    const loadSubset = async (subset) => {
      const tiedQueries = [...subsets].filter(([other]) => isTieOf(subset, other)).flatMap(([, keys]) => keys);
      const isStale = tiedQueries.some((key) => followed.get(key)?.store.getStatus().phase === "stale");
      const queries = queriesFor(subset, where);
      subsets.set(subset, [...(subsets.get(subset) ?? []), ...queries.map(keyOf)]);
      await Promise.all(queries.map((query) => {
        const earlier = followed.get(keyOf(query));
        // A store that has failed is replaced, so that asking again tries again.
        const failed = earlier?.store.getStatus().phase === "failed";
        if (failed) earlier.stop();
        const shared = earlier && !failed ? earlier : follow({ topic, subject, type, ...query });
        followed.set(keyOf(query), Object.assign(shared, { users: (earlier?.users ?? 0) + 1 }));
        return tiedQueries.length ? Promise.race([shared.loaded, isStale || shared.delayed]) : shared.loaded;
      }));
    };

    /**
     * If a query loses a row before its first window has loaded, TanStack DB drops its limit and loads all that match.
     * So when a page changes its filter, the old query's rows stay until the new one has its own.
     * @param {LoadSubsetOptions} subset
     */
    const unloadSubset = (subset) => {
      for (const key of subsets.get(subset) ?? []) {
        const shared = followed.get(key);
        if (!shared || --shared.users) continue;
        const drop = () => !shared.users && followed.get(key) === shared && followed.delete(key) && shared.stop();
        const loading = [...followed.values()].filter(({ store }) => store.getStatus().phase === "loading");
        // A store that cannot read again, though the bridge is in reach, would hold the new one back.
        const isStuck = shared.store.getStatus().error && client.getStatus().phase === "open";
        if (!loading.length || loading.includes(shared) || isStuck) drop();
        else Promise.allSettled(loading.map(({ loaded }) => loaded)).then(() => setTimeout(drop));
      }
      subsets.delete(subset);
    };

    const whole = onDemand ? undefined : follow({ topic, subject, type, where, initial });
    if (whole) whole.loaded.then(sync.markReady, sync.markError);
    else sync.markReady();

    return {
      cleanup() {
        controller.abort();
        whole?.stop();
        for (const { stop } of followed.values()) stop();
        followed.clear();
        subsets.clear();
      },
      ...(onDemand && { loadSubset, unloadSubset }),
    };
  };

  return /** @type {any} */ ({
    // The bridge cannot sort by a locale, and a limit needs both sides to agree on the order.
    ...(onDemand && { defaultStringCollation: { stringSort: "lexical" } }),
    ...config,
    getKey,
    sync: { sync: start, rowUpdateMode: "full" },
    onInsert: untilShown(onInsert),
    onUpdate: untilShown(onUpdate),
    onDelete: untilShown(onDelete),
  });
};
