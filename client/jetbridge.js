// The jetbridge client. jetbridge.d.ts describes the API.

/** @import { Client, ClientError, ClientStatus, Entity, Event, Filter, Handlers, State, StateStatus } from "./jetbridge.js" */

/**
 * @typedef {object} Subscription
 * @property {Filter} filter
 * @property {Handlers} handlers
 * @property {number} [cursor] Everything up to this id was handled, or reported as missed.
 * @property {string} [epoch] The stream that `cursor` belongs to.
 * @property {string} [identifier] Its name on the current socket.
 * @property {boolean} [accepted] Whether `subscribed` has come for that name.
 * @property {ReturnType<typeof setTimeout>} [timer] The wait before it asks again, past the command limit.
 */

const STATE_TIMEOUT_MS = 60_000;
const FRAME_MS = 16;

/** @type {(code: ClientError["code"], message: string, cause?: unknown) => ClientError} */
const failure = (code, message, cause) => Object.assign(new Error(`jetbridge: ${message}`, { cause }), { code });

/** @type {(error: unknown) => void} */
const report = (error) => (globalThis.reportError ?? console.error)(error);

/** @type {(attempt: number) => number} */
const backoff = (attempt) => Math.random() * Math.min(500 * 2 ** attempt, 10_000);

/** @type {<T>(handler: ((value: T) => void) | undefined, value: T) => void} */
const call = (handler, value) => {
  try {
    handler?.(value);
  } catch (error) {
    report(error);
  }
};

/** @type {(listeners: Set<() => void>) => void} */
const notify = (listeners) => {
  for (const listener of [...listeners]) if (listeners.has(listener)) call(listener, undefined);
};

/** @type {(listeners: Set<() => void>, listener: () => void) => () => boolean} */
const listen = (listeners, listener) => {
  // The wrapper lets one function be added twice and removed once.
  const entry = () => listener();
  listeners.add(entry);
  return () => listeners.delete(entry);
};

/** @type {(filter: Filter) => Filter} */
const checkFilter = ({ topic, subject }) => {
  if (!topic || typeof topic !== "string") throw new TypeError("jetbridge: topic must be a topic's name");
  const filter = { topic, subject: subject == null ? undefined : String(subject) };
  // The bridge would answer an oversized frame by ending every other subscription too.
  if (JSON.stringify(filter).length > 4096) throw new TypeError("jetbridge: the topic or subject is too long");
  return filter;
};

/** @type {typeof import("./jetbridge.js").connect} */
export const connect = (url, { token, parse, pingSeconds = 15, WebSocket = globalThis.WebSocket } = {}) => {
  if (!WebSocket) throw new TypeError("jetbridge: there is no global WebSocket; pass one as the WebSocket option");
  if (token && typeof token !== "function") throw new TypeError("jetbridge: token must be a function that returns the token");
  if (!Number.isInteger(pingSeconds) || pingSeconds < 1 || pingSeconds > 60) throw new TypeError("jetbridge: pingSeconds must be from 1 to 60");
  const { origin, pathname } = new URL(url, globalThis.location?.href);
  const base = origin.replace(/^ws/, "http") + pathname.replace(/\/+$/, "");
  if (!base.startsWith("http")) throw new TypeError("jetbridge: the address must start with http:// or https://");

  /** @type {Set<Subscription>} */
  const subscriptions = new Set();
  /** @type {Map<string | undefined, Subscription>} */
  const named = new Map();
  /** @type {Set<() => void>} */
  const watchers = new Set();
  /** @type {ClientStatus} */
  let status = { phase: "connecting" };
  /** @type {globalThis.WebSocket | undefined} */
  let socket;
  /** @type {ReturnType<typeof setTimeout> | undefined} The wait before an attempt, or the watchdog during one. */
  let timer;
  let needsCookies = false;
  let epoch = "";
  let generation = 0;
  let attempts = 0;
  let serial = 0;
  let heardAt = 0;

  /** @type {(phase: ClientStatus["phase"], error?: ClientError) => void} */
  const setStatus = (phase, error) => {
    status = { phase, error };
    notify(watchers);
  };

  /** @type {(command: string, identifier: string) => void} */
  const send = (command, identifier) => socket?.send(JSON.stringify({ command, identifier }));

  /** @param {Subscription} sub */
  const request = (sub) => {
    if (sub.cursor === undefined || !sub.epoch) sub.epoch = epoch;
    const since = sub.epoch === epoch ? sub.cursor : undefined;
    // The serial keeps late frames of an earlier, equal subscription from reaching this one.
    sub.identifier = JSON.stringify({ channel: "KioskEvents", ...sub.filter, since, serial: ++serial });
    sub.accepted = false;
    named.set(sub.identifier, sub);
    send("subscribe", sub.identifier);
  };

  /** @type {(sub: Subscription, error: ClientError) => void} */
  const end = (sub, error) => {
    named.delete(sub.identifier);
    if (subscriptions.delete(sub)) call(sub.handlers.onError ?? report, error);
  };

  /** @type {(sub: Subscription, head: number, truncated: boolean) => void} */
  const accept = (sub, head, truncated) => {
    const { onTruncated, onSubscribed, onError } = sub.handlers;
    const replaced = sub.epoch !== epoch;
    // A replay may follow, after truncated too, so head must not move the cursor up. It moves
    // it down when the stream has gone back, as the ids in between will be used again.
    if (replaced || sub.cursor === undefined || (truncated && head < sub.cursor)) sub.cursor = head;
    sub.epoch = epoch;
    sub.accepted = true;
    if (truncated || replaced) {
      if (onTruncated) call(onTruncated, { head, epoch });
      else call(onError ?? report, failure("truncated", `events of ${sub.filter.topic} were missed; read your state again in onTruncated`));
    }
    if (subscriptions.has(sub)) call(onSubscribed, { head, epoch });
  };

  /** @param {string} text */
  const receive = (text) => {
    const frame = JSON.parse(text);
    const { type, identifier, message, reason } = frame;
    const sub = named.get(identifier);
    if (type === "welcome") {
      epoch = frame.epoch;
      subscriptions.forEach(request);
      setStatus("open");
    } else if (type === "ping") {
      // The cursor says nothing of subscriptions that the bridge had not yet accepted.
      for (const each of named.values()) if (each.accepted && frame.cursor > Number(each.cursor)) each.cursor = frame.cursor;
    } else if (type === "disconnect") {
      (frame.reconnect ? retry : stop)(failure(reason, frame.detail ?? reason));
    } else if (!sub) {
      // A late frame of a subscription that has ended.
    } else if (type === "reject_subscription") {
      // Only the start of a reason is the bridge's own: the rest may quote a topic or a subject.
      if (/^limits\.max_commands_per_second /.test(reason)) sub.timer = setTimeout(() => named.delete(identifier) && request(sub), 1000 + backoff(2));
      else end(sub, failure("rejected", `cannot subscribe to ${sub.filter.topic}: ${reason}`));
    } else if (message?.type === "subscribed") {
      accept(sub, message.head, message.truncated);
    } else if (message?.type === "unsubscribed") {
      end(sub, failure("reach_revoked", `access to ${sub.filter.topic} was withdrawn`));
    } else if (message?.id) {
      try {
        // Only the data is taken from the user's parser, so that it cannot change an id.
        if (parse) message.data = parse(text).message.data;
      } catch (cause) {
        send("unsubscribe", identifier);
        return end(sub, failure("parse_failed", `cannot parse event ${message.id}`, cause));
      }
      sub.cursor = message.id;
      call(sub.handlers.onEvent, message);
    }
  };

  const hangUp = () => {
    generation++;
    clearTimeout(timer);
    for (const sub of named.values()) clearTimeout(sub.timer);
    named.clear();
    socket?.close();
    socket = undefined;
  };

  /** @type {(error?: ClientError, delay?: number) => void} */
  const retry = (error, delay = backoff(attempts++)) => {
    hangUp();
    timer = setTimeout(open, delay);
    setStatus("connecting", error);
  };

  /** @param {ClientError} [error] */
  const stop = (error) => {
    if (status.phase === "closed") return;
    hangUp();
    globalThis.removeEventListener?.("online", wake);
    globalThis.document?.removeEventListener("visibilitychange", wake);
    setStatus("closed", error);
    if (error) for (const sub of [...subscriptions]) end(sub, error);
    else subscriptions.clear();
  };

  const open = async () => {
    const mine = generation;
    /** @type {(message: string, cause?: unknown) => void} */
    const lost = (message, cause) => void (mine === generation && retry(failure("unavailable", message, cause)));
    // Silence is counted in ticks, not in time: a hidden or busy page runs its timers late,
    // and a late timer says nothing about the socket.
    let silentTicks = 0;
    timer = setInterval(() => {
      if (++silentTicks > 2) lost(`${base} has gone silent`);
      // Not at welcome: a bridge that accepts and then sends away must see the back-off grow.
      else if (status.phase === "open") attempts = 0;
    }, pingSeconds * 1000);
    try {
      const jwt = await token?.();
      if (mine !== generation) return;
      const protocols = ["actioncable-v1-json", ...(jwt ? [`bearer.${jwt}`] : [])];
      socket = /** @type {globalThis.WebSocket} */ (new WebSocket(`ws${base.slice(4)}/events?ping=${pingSeconds}&epoch=`, protocols));
      socket.onclose = socket.onerror = () => lost(`no connection to ${base}`);
      socket.onmessage = ({ data }) => {
        if (mine !== generation) return;
        silentTicks = 0;
        heardAt = Date.now();
        receive(data);
      };
    } catch (cause) {
      lost(`cannot get a token or open a socket to ${base}`, cause);
    }
  };

  /** @param {globalThis.Event} event */
  const wake = ({ type }) => {
    if (type !== "online" && document.hidden) return;
    if (status.phase !== "open") retry(status.error, 0);
    // A machine that slept ran no ticks, so here the clock decides.
    else if (Date.now() - heardAt > pingSeconds * 2000) retry(failure("unavailable", `${base} has gone silent`), 0);
  };

  /** @type {(filter: Filter, signal: AbortSignal) => Promise<Response>} */
  const read = async ({ topic, subject }, signal) => {
    const jwt = await token?.();
    const path = (subject == null ? [topic] : [topic, subject]).map(encodeURIComponent).join("/");
    /** @param {RequestCredentials} credentials */
    const get = (credentials) => fetch(`${base}/state/${path}`, { signal, credentials, cache: "no-store", headers: jwt ? { Authorization: `Bearer ${jwt}` } : {} });
    if (needsCookies) return get("include");
    const first = await get("same-origin");
    if (jwt || ![401, 403].includes(first.status)) return first;
    // Cookies cannot go to another origin unasked: a bridge that is open to all origins grants
    // none of them CORS with credentials, and the browser would withhold its answer. That looks
    // like a bridge that has gone away, so the refusal counts only if it is given again.
    const response = await get("include").catch(() => undefined);
    if (response?.ok) needsCookies = true;
    return response ?? get("same-origin");
  };

  /** @type {Client} */
  const client = {
    subscribe(from, handlers) {
      const since = String(from.since ?? "");
      if (!/^\d*$/.test(since) || !Number.isSafeInteger(+since)) throw new TypeError(`jetbridge: since must be an event's id, not ${since}`);
      if (typeof handlers?.onEvent !== "function") throw new TypeError("jetbridge: subscribe needs { onEvent } as its second argument");
      /** @type {Subscription} */
      const sub = { filter: checkFilter(from), handlers, cursor: since ? +since : undefined, epoch: from.epoch };
      subscriptions.add(sub);
      if (status.phase === "open") request(sub);
      if (status.phase === "closed") queueMicrotask(() => end(sub, status.error ?? failure("closed", "the client is closed")));
      return () => {
        subscriptions.delete(sub);
        clearTimeout(sub.timer);
        if (named.delete(sub.identifier)) send("unsubscribe", String(sub.identifier));
      };
    },
    state: (filter) => followState(client, checkFilter(filter), read, parse),
    getStatus: () => status,
    watchStatus: (listener) => listen(watchers, listener),
    close: () => stop(),
  };

  globalThis.addEventListener?.("online", wake);
  globalThis.document?.addEventListener("visibilitychange", wake);
  open();
  return client;
};

/** @type {(client: Client, filter: Filter, read: (filter: Filter, signal: AbortSignal) => Promise<Response>, parse?: (text: string) => any) => State<any>} */
const followState = (client, filter, read, parse) => {
  /** @type {Set<() => void>} */
  const listeners = new Set();
  /** @type {Map<string | null, Set<string>>} The names of each subject's entities. */
  const subjects = new Map();
  /** @type {Map<string, Entity>} In id order. */
  const entities = new Map();
  /** @type {Map<string | null, number>} The id of each subject's open snapshot-start. */
  const starts = new Map();
  /** @type {Entity[] | undefined} */
  let snapshot = [];
  /** @type {StateStatus} */
  let status = { phase: "loading" };
  /** @type {(() => void) | undefined} */
  let unsubscribe;
  /** @type {(() => void) | undefined} */
  let unwatch;
  /** @type {AbortController | undefined} */
  let reading;
  /** @type {ReturnType<typeof setTimeout> | undefined} The wait before a read, or its deadline. */
  let timer;
  let loaded = false;
  let complete = true;
  let due = false;
  let patience = STATE_TIMEOUT_MS;
  let attempts = 0;

  /** @type {(phase: StateStatus["phase"], error?: ClientError) => void} */
  const setStatus = (phase, error) => {
    if (phase !== status.phase || error !== status.error) status = { phase, error };
    notify(listeners);
  };
  /** @param {ClientError} [error] */
  const setBehind = (error) => setStatus(loaded ? "stale" : "loading", error);

  const pause = () => {
    clearTimeout(timer);
    reading?.abort();
    unsubscribe?.();
    reading = unsubscribe = undefined;
  };

  const clear = () => {
    for (const map of [entities, subjects, starts]) map.clear();
    snapshot = undefined;
  };

  /** @type {(error?: ClientError, delay?: number) => void} */
  const reload = (error, delay = backoff(attempts++)) => {
    pause();
    timer = setTimeout(load, delay);
    setBehind(error);
  };

  /** @param {ClientError} error */
  const fail = (error) => {
    pause();
    unwatch?.();
    // What the reader may no longer see must not stay on the screen.
    clear();
    loaded = false;
    // A page that never looks at the status would otherwise be empty without a word.
    console.error(error);
    setStatus("failed", error);
  };

  /** @param {Event} event */
  const apply = ({ id, subject, data: { type, key, value, headers } }) => {
    const names = subjects.get(subject) ?? new Set();
    /** @param {string} name */
    const remove = (name) => {
      names.delete(name);
      if (entities.delete(name)) snapshot = undefined;
    };
    if (headers.operation) {
      const name = JSON.stringify([subject, type, key]);
      remove(name);
      if (headers.operation !== "delete") {
        names.add(name);
        entities.set(name, { subject, type, key, value, id });
        snapshot = undefined;
      }
    } else if (headers.control === "snapshot-start") {
      starts.set(subject, id);
    } else {
      const keepFrom = headers.control === "reset" ? id : starts.get(subject);
      if (!keepFrom) return reload();
      for (const name of names) if (Number(entities.get(name)?.id) < keepFrom) remove(name);
      if (headers.control !== "reset") starts.delete(subject);
      if (filter.subject) {
        complete = true;
        if (status.phase === "incomplete") status = { phase: "live" };
      }
    }
    if (names.size) subjects.set(subject, names);
    else subjects.delete(subject);
  };

  /** @param {Event} event */
  const onEvent = (event) => {
    apply(event);
    // Each listener copies all entities, so a burst must not call them once per event.
    if (due) return;
    due = true;
    setTimeout(() => {
      due = false;
      notify(listeners);
    }, FRAME_MS);
  };

  const load = async () => {
    const { signal } = (reading = new AbortController());
    timer = setTimeout(() => {
      // With a fixed deadline, a large state on a slow link would be begun again for ever.
      patience *= 2;
      reload(failure("unavailable", `reading the state of ${filter.topic} timed out`));
    }, patience);
    try {
      const response = await read(filter, signal);
      const text = await response.text();
      const body = JSON.parse(text);
      if (signal.aborted) return;
      if (!response.ok) {
        const message = `cannot read the state of ${filter.topic}: ${body.detail}`;
        // 401 may only be a token that has just expired. If it is more, the socket ends us.
        return [400, 403, 404, 422].includes(response.status) ? fail(failure("rejected", message)) : reload(failure("unavailable", message));
      }
      try {
        parse?.(text).events.forEach((/** @type {Event} */ { data }, /** @type {number} */ index) => (body.events[index].data = data));
      } catch (cause) {
        return fail(failure("parse_failed", `cannot parse the state of ${filter.topic}`, cause));
      }
      clearTimeout(timer);
      clear();
      body.events.forEach(apply);
      complete = body.complete;
      loaded = true;
      unsubscribe = client.subscribe({ ...filter, since: body.cursor, epoch: body.epoch }, {
        onEvent,
        onError: fail,
        onTruncated: () => reload(),
        onSubscribed() {
          attempts = 0;
          setStatus(complete ? "live" : "incomplete");
        },
      });
      const { error } = client.getStatus();
      setStatus(error ? "stale" : status.phase, error);
    } catch (cause) {
      if (!signal.aborted) reload(failure("unavailable", `cannot read the state of ${filter.topic}`, cause));
    }
  };

  const onConnection = () => {
    const { phase, error } = client.getStatus();
    if (phase === "open") {
      // The bridge is back, so a read that failed or hangs need not wait out its timer.
      if (!unsubscribe && status.error) reload(undefined, 0);
    } else if (phase === "closed" && error) {
      fail(error);
    } else {
      if (phase === "closed") pause();
      setBehind(error);
    }
  };

  return {
    subscribe(listener) {
      if (!listeners.size) {
        unwatch = client.watchStatus(onConnection);
        status = { phase: loaded ? "stale" : "loading" };
        const { phase, error = failure("closed", "the client is closed") } = client.getStatus();
        if (phase === "closed") timer = setTimeout(() => fail(error));
        else load();
      }
      const remove = listen(listeners, listener);
      return () => {
        if (!remove() || listeners.size) return;
        pause();
        unwatch?.();
        if (loaded) setBehind();
      };
    },
    getSnapshot: () => (snapshot ??= [...entities.values()]),
    getStatus: () => status,
  };
};
