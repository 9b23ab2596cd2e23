// A state as a TanStack DB collection. tanstack.d.ts describes it.

import { queriesFor } from "./tanstack-queries.js";

/** @import { LoadSubsetOptions, SyncConfig } from "@tanstack/db" */
/** @import { Entity, State } from "./jetbridge.js" */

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
 */
const createUnion = ({ begin, write, commit }, getKey) => {
  /** @type {Map<unknown, { copies: Set<Copy>, written?: Entity }>} By the row's key. */
  const rows = new Map();
  /** @type {Set<unknown>} */
  const changed = new Set();
  /** @type {Promise<unknown> | undefined} */
  let flushed;

  /** @returns {unknown} */
  const flush = () => {
    flushed = undefined;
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

  /** Waits for the other stores of the same commit, so that a row which moves between two is never missing. */
  const flushSoon = () => (flushed ??= Promise.resolve().then(flush));

  /**
   * Adds a store until the returned function is called. `onStatus` is given a promise for when its rows are visible.
   * @type {(store: State, onStatus: (visible: Promise<unknown>) => void) => () => void}
   */
  return (store, onStatus) => {
    /** @type {Map<string, Copy>} By the entity's name. */
    const own = new Map();
    /** @param {string} name */
    const remove = (name) => {
      const copy = own.get(name);
      if (!copy) return;
      own.delete(name);
      rows.get(copy.key)?.copies.delete(copy);
      changed.add(copy.key);
    };
    const stop = store.watchChanges(({ set, removed }) => {
      /** @type {Promise<unknown>} */
      let visible = flushSoon();
      try {
        for (const entity of [...removed, ...set]) remove(nameOf(entity));
        for (const entity of set) {
          const key = getKey(entity.value);
          const copy = { key, entity };
          if (!rows.get(key)?.copies.add(copy)) rows.set(key, { copies: new Set([copy]) });
          own.set(nameOf(entity), copy);
          changed.add(key);
        }
      } catch (error) {
        visible = Promise.reject(error);
      }
      const { phase, error } = store.getStatus();
      onStatus(phase === "failed" ? visible.then(() => Promise.reject(error)) : visible);
    });
    return () => {
      stop();
      for (const name of [...own.keys()]) remove(name);
      flushSoon();
    };
  };
};

/** @type {typeof import("./tanstack.js").jetbridgeCollectionOptions} */
export const jetbridgeCollectionOptions = ({ client, topic, subject, type, where, initial, getKey = /** @type {any} */ (idOf), onInsert, onUpdate, onDelete, ...config }) => {
  if (!client?.caughtUp) throw new TypeError("jetbridge: client must be the result of connect");
  const onDemand = config.syncMode === "on-demand";
  let running = new AbortController();

  /**
   * The write has been committed, so it must not be rolled back on the screen, however long the bridge takes.
   * @type {(handler?: (mutation: any) => unknown) => ((mutation: any) => Promise<any>) | undefined}
   */
  const settling = (handler) => handler && (async (mutation) => {
    const result = await handler(mutation);
    // This fails only once the collection or the client is closed.
    await client.caughtUp({ signal: running.signal }).catch(() => {});
    return result;
  });

  /** @param {Sync} sync */
  const start = (sync) => {
    const add = createUnion(sync, getKey);
    const controller = (running = new AbortController());
    /** @type {Map<unknown, (() => void)[]>} What stops the stores of each subset. */
    const subsets = new Map();

    /**
     * Resolves when the store's first rows are visible.
     * @type {(subset: unknown, filter: import("./jetbridge.js").StateFilter) => Promise<void>}
     */
    const follow = (subset, filter) => new Promise((resolve, reject) => {
      const store = client.state(filter);
      let loaded = false;
      const stop = add(store, (visible) => {
        const first = !loaded && store.getStatus().phase !== "loading";
        loaded ||= first;
        visible.then(() => first && resolve(), (error) => (first ? reject(error) : sync.markError(error)));
      });
      subsets.set(subset, [...(subsets.get(subset) ?? []), stop, resolve]);
    });

    /** @param {unknown} subset */
    const unloadSubset = (subset) => {
      subsets.get(subset)?.forEach((stop) => stop());
      subsets.delete(subset);
    };

    if (onDemand) sync.markReady();
    else follow(sync, { topic, subject, type, where, initial }).then(sync.markReady, sync.markError);

    return {
      cleanup() {
        controller.abort();
        [...subsets.keys()].forEach(unloadSubset);
      },
      ...(onDemand && {
        /** @param {LoadSubsetOptions} subset */
        loadSubset: async (subset) => void (await Promise.all(queriesFor(subset, where).map((query) => follow(subset, { topic, subject, type, ...query })))),
        unloadSubset,
      }),
    };
  };

  return /** @type {any} */ ({
    // The bridge cannot sort by a locale, and a limit needs both sides to agree on the order.
    ...(onDemand && { defaultStringCollation: { stringSort: "lexical" } }),
    ...config,
    getKey,
    sync: { sync: start, rowUpdateMode: "full" },
    onInsert: settling(onInsert),
    onUpdate: settling(onUpdate),
    onDelete: settling(onDelete),
  });
};
