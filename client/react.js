// React hooks. react.d.ts describes them.

"use client";

import { createContext, createElement, useContext, useEffect, useInsertionEffect, useMemo, useRef, useState, useSyncExternalStore } from "react";
import { connect } from "./jetbridge.js";

/** @import { Answer, Client, Options, State, StateFilter, StateStatus } from "./jetbridge.js" */

/** Null outside a provider, and undefined until the provider has made its client. */
const Context = createContext(/** @type {Client | undefined | null} */ (null));

/** @type {<T>(value: T) => { current: T }} */
const useLatest = (value) => {
  const latest = useRef(value);
  useInsertionEffect(() => void (latest.current = value));
  return latest;
};

/** @type {(filter: object | null) => string} */
const keyOf = (filter) => JSON.stringify(filter && { ...filter, initial: undefined }, (_, value) => (typeof value === "bigint" ? { $bigint: String(value) } : value));

/** @param {{ children?: import("react").ReactNode, client?: Client, url?: string | URL } & Options} props */
export function JetbridgeProvider({ children, client, url, token, parse, observer, pingSeconds, transport, WebSocket }) {
  if (!client && !url) throw new TypeError("jetbridge: JetbridgeProvider needs a client or a url");
  const [ownClient, setOwnClient] = useState(/** @type {Client | undefined} */ (undefined));
  const latest = useLatest({ token, parse });
  const address = client ? undefined : String(url);
  const hasToken = Boolean(token);
  useEffect(() => {
    if (!address) return;
    // An inline `token` or `parse` function is new at each render, and must not cause a new connection.
    const opened = connect(address, { token: hasToken ? (need) => latest.current.token?.(need) : undefined, parse: latest.current.parse, observer, pingSeconds, transport, WebSocket });
    setOwnClient(opened);
    return () => {
      setOwnClient(undefined);
      opened.close();
    };
  }, [address, hasToken, observer, pingSeconds, transport, WebSocket]);
  return createElement(Context.Provider, { value: client ?? ownClient }, children);
}

export function useClient() {
  const client = useContext(Context);
  if (client === null) throw new TypeError("jetbridge: this hook needs a JetbridgeProvider above it");
  return client;
}

/** @type {WeakMap<Answer, string>} The key of the filter that each answer was first given with. A later filter must not use it as its `initial`. */
const firstKeyOf = new WeakMap();

/**
 * Stands in for a store on a server, during hydration, and until the client has connected.
 * @type {(filter: StateFilter | null) => Omit<State, "watchChanges">}
 */
const standIn = (filter) => {
  const { initial, limit, count } = filter ?? {};
  const events = initial?.events ?? [];
  const entities = events.slice(0, limit ?? undefined).map(({ id, subject, data: { type, key, value } }) => ({ subject, type, key, value, id }));
  /** @type {StateStatus} */
  const status = { phase: initial ? "stale" : "loading" };
  if (initial && limit) status.more = Boolean(initial.more) || events.length > limit;
  if (initial && count) status.total = initial.total ?? events.length;
  return { subscribe: () => () => {}, getSnapshot: () => entities, getStatus: () => status, loadMore() {}, retry() {} };
};

/** @type {(kind: "state" | "presence", filter: StateFilter | null) => import("./react.js").Live<any>} */
function useStore(kind, filter) {
  const client = useClient();
  const key = keyOf(filter);
  const [store, onServer] = useMemo(() => {
    const initial = filter?.initial;
    if (initial && !firstKeyOf.has(initial)) firstKeyOf.set(initial, key);
    const storeFilter = filter && { ...filter, initial: initial && firstKeyOf.get(initial) === key ? initial : undefined };
    const placeholder = standIn(storeFilter);
    return [client && storeFilter ? (kind === "state" ? client.state(storeFilter) : client.presence(storeFilter)) : placeholder, placeholder];
  }, [client, key]);
  const entities = useSyncExternalStore(store.subscribe, store.getSnapshot, onServer.getSnapshot);
  const status = useSyncExternalStore(store.subscribe, store.getStatus, onServer.getStatus);
  return useMemo(() => ({ ...status, entities, loadMore: store.loadMore, retry: store.retry }), [store, entities, status]);
}

/** @param {StateFilter | null} filter */
export const useLiveState = (filter) => useStore("state", filter);

/** @type {typeof import("./react.js").usePresence} */
export const usePresence = (filter) => useStore("presence", filter);

/** @type {typeof import("./react.js").useEvents} */
export const useEvents = (from, handlers) => {
  const client = useClient();
  const latest = useLatest(handlers);
  const key = keyOf(from);
  /** The cursor that the subscription has reached. React runs effects again when a hidden tree is shown, and the new subscription resumes from here. */
  const reached = useMemo(() => ({}), [key]);
  const { onTruncated, onError } = handlers;
  useEffect(() => {
    if (!client || !from) return;
    const stop = client.subscribe({ ...from, ...reached }, {
      onEvent: (event) => latest.current.onEvent(event),
      onSubscribed: (position) => latest.current.onSubscribed?.(position),
      // Without these two, the client reports a loss or an error itself.
      onTruncated: onTruncated && ((position) => latest.current.onTruncated?.(position)),
      onError: onError && ((error) => latest.current.onError?.(error)),
    });
    return () => {
      stop();
      Object.assign(reached, stop.cursor());
    };
  }, [client, key, Boolean(onTruncated), Boolean(onError)]);
};
