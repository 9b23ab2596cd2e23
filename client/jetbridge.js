// The jetbridge client. jetbridge.d.ts describes the API.
//
// From the top down: requests, the two transports, a link (the connection to one stream, with its
// subscriptions), stores, and `connect`, which joins them.

/** @import { Client, ClientError, ClientStatus, Entity, Event, Filter, Handlers, Options, State, StateStatus } from "./jetbridge.js" */

/** @typedef {ReturnType<typeof setTimeout> | undefined} Timer */
/** @typedef {string | null | undefined} Token */

/**
 * @typedef {object} Subscription
 * @property {Filter} filter
 * @property {Handlers} handlers
 * @property {(error?: ClientError) => void} [onInterrupted] Tells a store that events have stopped for now.
 * @property {Link} [link]
 * @property {number} [cursor] Everything up to this id was handled, or reported as missed.
 * @property {string} [epoch] The stream that `cursor` belongs to.
 * @property {boolean} [epochAssumed] Whether `epoch` is only that of the link on which it asked.
 * @property {string} [identifier] Its name on the current connection.
 * @property {boolean} [accepted] Whether `subscribed` has come for that name.
 * @property {boolean} [everAccepted]
 * @property {boolean} [following] Whether the handlers were told of `subscribed`, with no interruption since.
 * @property {{ renewed?: boolean, moved?: boolean, deadline?: number }} tried What was done about rejections since it was last accepted.
 * @property {Timer} [timer] The wait before it asks again.
 */

/**
 * @typedef {object} Link
 * @property {() => ClientStatus} getStatus
 * @property {(sub: Subscription) => void} add
 * @property {(sub: Subscription) => void} remove
 * @property {(event: globalThis.Event) => void} onPageEvent
 * @property {() => void} close
 */

/**
 * What links and stores need of their client.
 * @typedef {object} Context
 * @property {string} base
 * @property {Options & Required<Pick<Options, "pingSeconds" | "transport">>} options
 * @property {ReturnType<typeof createRequests>} requests
 * @property {Client} client
 * @property {(sub: Subscription) => () => void} follow Starts a subscription, and returns the function that stops it.
 * @property {(sub: Subscription, stream: string) => void} move Hands a subscription to another stream's link.
 * @property {(sub: Subscription, error: ClientError) => void} end
 * @property {(stream: string) => boolean} release Closes a link that is not in use, unless it is the last.
 * @property {(who?: string) => void} checkIdentity
 * @property {() => void} updateStatus
 * @property {(error: ClientError) => void} stop
 */

const STATE_TIMEOUT_MS = 60_000;
const INCOMPLETE_POLL_MS = 30_000;
const FRAME_MS = 16;
/** How long an unknown topic is asked for, as an old replica may have answered during a deploy. */
const UNKNOWN_TOPIC_MS = 30_000;
/** How long a first socket may stay silent before Server-Sent Events are tried. */
const HANDSHAKE_SECONDS = 5;
/** Changes to the subscriptions within this time share one new request for Server-Sent Events. */
const GATHER_MS = 50;
const RENEW_AHEAD_MS = 60_000;
const TICKS_PER_PING = 4;
const PAGE_EVENTS = ["online", "offline", "pagehide", "pageshow"];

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

/** @type {(name: string, value: unknown) => number | undefined} */
const checkId = (name, value) => {
  const text = String(value ?? "");
  if (!/^\d*$/.test(text) || !Number.isSafeInteger(+text)) throw new TypeError(`jetbridge: ${name} must be an event's id, not ${text}`);
  return text ? +text : undefined;
};

/** @type {(parameters: object) => string} Leaves out those that are null or undefined. */
const toQuery = (parameters) => {
  const query = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null)));
  return query && `?${query}`;
};

/** @type {(jwt: Token) => number} In milliseconds, or NaN for a token that does not say. */
const expiryOf = (jwt) => {
  try {
    return JSON.parse(atob(String(jwt).split(".")[1].replace(/-/g, "+").replace(/_/g, "/"))).exp * 1000;
  } catch {
    return NaN;
  }
};

// Requests

/**
 * @param {string} base
 * @param {Options} options
 */
const createRequests = (base, { token, parse }) => {
  let needsCookies = false;

  /** @param {boolean} [refresh] Whether a cached token will not do. */
  const getToken = async (refresh) => (refresh ? token?.({ refresh }) : token?.());

  /**
   * Fetches with the reader's credential. `personal` says that an anonymous caller might get
   * another answer instead of a refusal, so cookies are tried first.
   * @type {(path: string, jwt: Token, init: RequestInit, personal?: boolean) => Promise<Response>}
   */
  const send = async (path, jwt, init, personal) => {
    const headers = { ...init.headers, ...(jwt && { Authorization: `Bearer ${jwt}` }) };
    /** @param {RequestCredentials} credentials */
    const attempt = (credentials) => fetch(base + path, { ...init, headers, credentials, cache: "no-store" });
    const withCookies = async () => {
      const response = await attempt("include").catch(() => undefined);
      if (response?.ok) needsCookies = true;
      return response;
    };
    if (jwt) return attempt("same-origin");
    if (needsCookies) return attempt("include");
    const answered = personal && (await withCookies());
    if (answered) return answered;
    const first = await attempt("same-origin");
    if (![401, 403].includes(first.status)) return first;
    // Cookies cannot go to another origin unasked: a bridge that is open to all origins grants
    // none of them CORS with credentials, and the browser would withhold its answer. That looks
    // like a bridge that has gone away, so the refusal counts only if it is given again.
    return (await withCookies()) ?? attempt("same-origin");
  };

  /**
   * Reads /state or /history. The cause of a refusal is the bridge's problem document.
   * @type {(route: "state" | "history", filter: Filter, parameters: object, signal?: AbortSignal) => Promise<any>}
   */
  const read = async (route, { topic, subject }, parameters, signal) => {
    const cannot = `cannot read the ${route} of ${topic}`;
    let response, text, body;
    try {
      // A proxy may rewrite the path, and an older bridge ignores the parameter, so both name the subject.
      const path = `/${[route, topic, ...(subject == null ? [] : [subject])].map(encodeURIComponent).join("/")}${toQuery({ subject, ...parameters })}`;
      const jwt = await getToken();
      response = await send(path, jwt, { signal }, route === "history");
      if (jwt && response.status === 401) response = await send(path, await getToken(true), { signal });
      text = await response.text();
      body = JSON.parse(text);
    } catch (cause) {
      throw failure("unavailable", cannot, cause);
    }
    if (!response.ok) throw failure([400, 403, 404, 422].includes(response.status) ? "rejected" : "unavailable", `${cannot}: ${body.detail}`, body);
    /** @type {Event[]} */
    const events = body.events;
    if (subject && !/[*>]/.test(subject) && events.some((event) => event.subject !== subject)) {
      throw failure("unavailable", `${cannot}: the answer is for another subject, so a proxy has rewritten the path`);
    }
    try {
      // Only the data is taken from the user's parser, so that it cannot change an id.
      const parsed = parse?.(text);
      if (parse) events.forEach((event, index) => (event.data = parsed.events[index].data));
    } catch (cause) {
      throw failure("parse_failed", `cannot parse the ${route} of ${topic}`, cause);
    }
    return body;
  };

  /** @type {(topic: string) => Promise<string | undefined>} Nothing for the default stream, or if the bridge cannot say. */
  const streamOf = (topic) => getToken()
    .then((jwt) => send(`/head${toQuery({ topic })}`, jwt, {}))
    .then(async (response) => (await response.json()).stream)
    .catch(() => undefined);

  return { getToken, send, read, streamOf };
};

// Transports

/**
 * @typedef {object} Receiver
 * @property {AbortSignal} signal Ends the connection.
 * @property {(text: string) => void} onFrame
 * @property {() => void} onBytes
 * @property {() => void} onClose
 */

/**
 * Opens a socket, and returns the function that sends a command.
 * @type {(context: Context, path: string, jwt: Token, receiver: Receiver) => (command: object) => void}
 */
const openSocket = ({ base, options }, path, jwt, { signal, onFrame, onBytes, onClose }) => {
  const Socket = /** @type {typeof WebSocket} */ (options.WebSocket);
  const socket = new Socket(`ws${base.slice(4)}${path}`, ["actioncable-v1-json", ...(jwt ? [`bearer.${jwt}`] : [])]);
  socket.onclose = socket.onerror = onClose;
  socket.onmessage = ({ data }) => {
    onBytes();
    onFrame(data);
  };
  signal.addEventListener("abort", () => socket.close());
  return (command) => socket.send(JSON.stringify(command));
};

/** @type {Record<string, string | undefined>} The `disconnect` reason for each code of a problem document. */
const REASONS = { unauthorized: "unauthorized", bad_origin: "unauthorized", revoked: "revoked", token_expired: "token_expired", invalid_request: "invalid_request", too_large: "invalid_request" };

/**
 * Reads Server-Sent Events, which carry a socket's frames. It takes no commands, so the request names every subscription.
 * @type {(context: Context, path: string, jwt: Token, identifiers: string[], receiver: Receiver) => Promise<void>}
 */
const readEventStream = async ({ requests }, path, jwt, identifiers, { signal, onFrame, onBytes, onClose }) => {
  const headers = { Accept: "text/event-stream", "Content-Type": "application/json" };
  const response = await requests.send(path, jwt, { method: "POST", headers, body: JSON.stringify(identifiers), signal }, true);
  if (!response.ok || !response.body) {
    const { code, detail } = await response.json();
    // A missing route says nothing about the reader: the next replica may have it.
    const reason = (![404, 405].includes(response.status) && REASONS[code]) || "unavailable";
    return onFrame(JSON.stringify({ type: "disconnect", reason, detail, reconnect: ["unavailable", "token_expired"].includes(reason) }));
  }
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    onBytes();
    const events = (unfinished + chunk.value).split("\n\n");
    unfinished = events.pop() ?? "";
    for (const event of events) {
      const lines = event.split("\n").filter((line) => line.startsWith("data:"));
      if (lines.length) onFrame(lines.map((line) => line.replace(/^data: ?/, "")).join("\n"));
    }
  }
  onClose();
};

// Links

/**
 * Keeps a connection to one stream, and the cursors of the subscriptions on it.
 * @param {Context} context
 * @param {string} stream Empty for the default stream.
 * @returns {Link}
 */
const createLink = (context, stream) => {
  const { base, requests, end, options: { token, parse, pingSeconds, transport } } = context;
  const path = `/events${toQuery({ ping: pingSeconds, epoch: "", renew: 1, stream: stream || null })}`;
  const tickMs = (pingSeconds * 1000) / TICKS_PER_PING;

  /** @type {Set<Subscription>} */
  const subscriptions = new Set();
  /** @type {Map<string | undefined, Subscription>} Those that the current connection has asked for. */
  const named = new Map();
  /** @type {ClientStatus} */
  let status = { phase: "connecting" };
  let connection = new AbortController();
  /** @type {((command: object) => void) | undefined} */
  let send;
  /** @type {Timer} The wait before the next connection, or for a socket's first frame. */
  let timer;
  /** @type {Timer} */
  let watchdog;
  /** @type {Timer} */
  let renewalTimer;
  /** @type {Promise<void> | undefined} */
  let renewal;
  /** @type {Token} */
  let jwt;
  /** @type {string | undefined} Why the bridge refused the last token, until it accepts one. */
  let refusal;
  let overSSE = false;
  let welcomed = false;
  let canAuthenticate = false;
  let authenticating = false;
  /** Whether the subscriptions have changed since the request for Server-Sent Events was made. */
  let changed = false;
  let epoch = "";
  let attempts = 0;
  let serial = 0;
  let silentTicks = 0;
  let heardAt = 0;
  /** How far the bridge's clock is ahead of ours. */
  let skew = 0;
  let renewAhead = 0;

  /** @param {ClientStatus} next */
  const setStatus = (next) => {
    status = next;
    context.updateStatus();
  };

  /** @type {(sub: Subscription, error?: ClientError) => void} */
  const interrupt = (sub, error) => {
    sub.following = false;
    sub.onInterrupted?.(error);
  };

  /** @param {Subscription} sub */
  const assumeEpoch = (sub) => {
    if (sub.cursor === undefined || !sub.epoch) Object.assign(sub, { epoch, epochAssumed: true });
  };

  /** @param {Subscription} sub A cursor into another stream is not sent; `accept` then reports the loss. */
  const sinceOf = (sub) => (epoch && sub.epoch && sub.epoch !== epoch ? undefined : sub.cursor);

  /** @param {Subscription} sub */
  const name = (sub) => {
    // The serial keeps late frames of an earlier, equal subscription from reaching this one.
    sub.identifier = JSON.stringify({ channel: "KioskEvents", ...sub.filter, since: sinceOf(sub), serial: ++serial });
    sub.accepted = false;
    named.set(sub.identifier, sub);
    return sub.identifier;
  };

  /** A request is replaced only once all its subscriptions are answered, or steady changes would starve them. */
  const reopenIfChanged = () => {
    if (overSSE && changed && welcomed && [...named.values()].every((sub) => sub.accepted)) timer ??= setTimeout(reopen, GATHER_MS);
  };

  const reopenSoon = () => {
    changed = true;
    reopenIfChanged();
  };

  /** @param {Subscription} sub */
  const request = (sub) => {
    clearTimeout(sub.timer);
    if (overSSE) return reopenSoon();
    if (!welcomed) return;
    assumeEpoch(sub);
    send?.({ command: "subscribe", identifier: name(sub) });
  };

  /** @type {(sub: Subscription, head: number, truncated: boolean) => void} */
  const accept = (sub, head, truncated) => {
    const { onTruncated, onSubscribed, onError } = sub.handlers;
    const { following } = sub;
    const replaced = sub.epoch !== epoch;
    // A replay may follow, after truncated too, so head must not move the cursor up. It moves
    // it down when the stream has gone back, as the ids in between will be used again.
    if (replaced || sub.cursor === undefined || (truncated && head < sub.cursor)) sub.cursor = head;
    Object.assign(sub, { epoch, epochAssumed: false, accepted: true, everAccepted: true, following: true, tried: {} });
    if (truncated || replaced) {
      if (onTruncated) call(onTruncated, { head, epoch });
      else call(onError ?? report, failure("truncated", `events of ${sub.filter.topic} were missed; read your state again in onTruncated`));
    } else if (following) {
      return;
    }
    if (subscriptions.has(sub)) call(onSubscribed, { head, epoch });
  };

  /** @type {(sub: Subscription, rejection: { reason: string, stream?: string }) => void} */
  const reject = (sub, { reason, stream: elsewhere }) => {
    const { tried } = sub;
    const message = `cannot subscribe to ${sub.filter.topic}: ${reason}`;
    /** @type {(action: () => void, delay: number) => void} */
    const later = (action, delay) => {
      sub.timer = setTimeout(action, delay);
      if (sub.following) interrupt(sub, failure("unavailable", message));
    };
    named.delete(sub.identifier);
    if (sub.epochAssumed) sub.epoch = undefined;

    // Only the start of a reason is the bridge's own: the rest may quote a topic or a subject.
    if (/^limits\.max_(commands_per_second|presence_bytes) /.test(reason)) {
      later(() => request(sub), 1000 + backoff(2));
    } else if (elsewhere) {
      // Replicas that disagree must not pass a subscription back and forth at full speed.
      later(() => context.move(sub, elsewhere), tried.moved ? 1000 + backoff(3) : 0);
      tried.moved = true;
    } else if (reason.startsWith("there is no topic ")) {
      if (!tried.deadline) console.warn(`jetbridge: ${message}; trying again, in case a deploy is under way`);
      // Only a new connection can reach another replica.
      if (Date.now() < (tried.deadline ??= Date.now() + UNKNOWN_TOPIC_MS)) later(reopen, 1000 + backoff(3));
      else end(sub, failure("rejected", message));
    } else if (!tried.renewed && !overSSE && (token || sub.onInterrupted)) {
      // The socket's credential may be older than the grant: a store has just read with a newer one.
      tried.renewed = true;
      const { signal } = connection;
      const askAgain = () => signal.aborted || !subscriptions.has(sub) || named.has(sub.identifier) || request(sub);
      renew().then(askAgain);
      later(askAgain, pingSeconds * 2000);
    } else {
      end(sub, failure("rejected", message));
    }
  };

  /** Gives the connection the current token: in place where the bridge can do that, and else by a new connection. */
  const renew = (refresh = false) => (renewal ??= replaceToken(refresh));

  /** @param {boolean} refresh */
  const replaceToken = async (refresh) => {
    const { signal } = connection;
    // After a failure the old token serves on, and the next try comes at half its remaining time.
    const next = await requests.getToken(refresh).catch(() => jwt);
    if (signal.aborted) return;
    renewal = undefined;
    if (!next || next !== jwt) {
      if (!next || !jwt || !canAuthenticate) return reopen(next);
      jwt = next;
      authenticating = true;
      send?.({ command: "authenticate", token: jwt });
    }
    renewAhead = 0;
    planRenewal();
  };

  const planRenewal = () => {
    clearTimeout(renewalTimer);
    const left = expiryOf(jwt) - Date.now() - skew;
    if (!(left > 500)) return;
    renewAhead ||= Math.min(left / 2, RENEW_AHEAD_MS);
    renewalTimer = setTimeout(renew, Math.min(left - renewAhead, 2 ** 31 - 1), true);
  };

  /** @param {{ epoch: string, renew?: boolean, who?: string }} frame */
  const welcome = (frame) => {
    const { signal } = connection;
    // An older bridge names nobody, and would close for good on `authenticate`.
    if (frame.renew) context.checkIdentity(frame.who);
    if (signal.aborted) return;
    canAuthenticate = Boolean(frame.renew) && !overSSE;
    epoch = frame.epoch;
    refusal = undefined;
    welcomed = true;
    if (overSSE) {
      // The request had to name its cursors before the epoch was known.
      const asked = [...named.values()];
      if (asked.some((sub) => JSON.parse(String(sub.identifier)).since !== sinceOf(sub))) return reopen(jwt);
      asked.forEach(assumeEpoch);
      reopenIfChanged();
    } else {
      subscriptions.forEach(request);
    }
    renewAhead = 0;
    planRenewal();
    if (status.phase !== "open") setStatus({ phase: "open", transport: overSSE ? "sse" : "websocket" });
  };

  /** A rejection names a topic's stream. While the default stream refuses connections, only /head can. */
  const findOtherStreams = () => {
    const unplaced = () => [...subscriptions].filter((sub) => !sub.everAccepted);
    new Set(unplaced().map((sub) => sub.filter.topic)).forEach(async (topic) => {
      const elsewhere = await requests.streamOf(topic);
      for (const sub of unplaced()) if (elsewhere && sub.filter.topic === topic) context.move(sub, elsewhere);
    });
  };

  /** @param {{ reason: ClientError["code"], detail?: string, reconnect: boolean }} frame */
  const disconnect = ({ reason, detail, reconnect }) => {
    const error = failure(reason, detail ?? reason);
    if (reason === "unavailable" && !stream && !welcomed) findOtherStreams();
    // The signing key may have been rotated under a cached token, so a fresh one gets one try.
    const tryFreshToken = reason === "unauthorized" && jwt && refusal !== reason;
    if (tryFreshToken || reason === "token_expired") refusal = reason;
    // A token that is too large for a frame may still fit in a handshake.
    if (reconnect || tryFreshToken || (authenticating && reason === "invalid_request")) return retry(error);
    if (!stream || reason !== "invalid_request") return context.stop(error);
    // This replica does not know the stream. The default one will say where each topic is now.
    retry(error, 1000 + backoff(attempts++), () => {
      for (const sub of [...subscriptions]) context.move(sub, "");
      if (!context.release(stream)) open();
    });
  };

  /** @param {string} text */
  const receive = (text) => {
    const frame = JSON.parse(text);
    const { type, message, cursor } = frame;
    const sub = named.get(frame.identifier);
    if (type === "ping" || type === "disconnect") {
      // The cursor says nothing of subscriptions that the bridge had not yet accepted.
      for (const each of named.values()) if (each.accepted && cursor > Number(each.cursor)) each.cursor = cursor;
    }
    if (type === "welcome") {
      welcome(frame);
    } else if (type === "ping") {
      // A ping has the time in whole seconds, so only a larger difference means a wrong clock.
      const ahead = message * 1000 - Date.now();
      skew = Math.abs(ahead) > 5000 ? ahead : 0;
      planRenewal();
    } else if (type === "disconnect") {
      disconnect(frame);
    } else if (type === "authenticated") {
      authenticating = false;
    } else if (!sub) {
      // A late frame of a subscription that has ended, or one that needs no action.
    } else if (type === "reject_subscription") {
      reject(sub, frame);
      reopenIfChanged();
    } else if (message?.type === "subscribed") {
      accept(sub, message.head, message.truncated);
      reopenIfChanged();
    } else if (message?.type === "unsubscribed") {
      named.delete(sub.identifier);
      end(sub, failure("reach_revoked", `access to ${sub.filter.topic} was withdrawn`));
    } else if (message?.id) {
      try {
        if (parse) message.data = parse(text).message.data;
      } catch (cause) {
        return end(sub, failure("parse_failed", `cannot parse event ${message.id}`, cause));
      }
      sub.cursor = message.id;
      call(sub.handlers.onEvent, message);
    }
  };

  const hangUp = () => {
    connection.abort();
    for (const each of [timer, watchdog, renewalTimer]) clearTimeout(each);
    for (const sub of subscriptions) clearTimeout(sub.timer);
    named.clear();
    welcomed = authenticating = false;
    timer = send = renewal = undefined;
  };

  /** @param {ClientError} [error] */
  const announceLoss = (error) => {
    silentTicks = 0;
    status = { phase: "connecting", error };
    for (const sub of subscriptions) interrupt(sub, error);
    context.updateStatus();
  };

  /** @type {(error?: ClientError, delay?: number, next?: () => void) => void} */
  const retry = (error, delay = backoff(attempts++), next = () => open()) => {
    hangUp();
    if (!subscriptions.size && context.release(stream)) return;
    timer = setTimeout(next, delay);
    announceLoss(error);
  };

  /**
   * Replaces a working connection. The cursors carry over, so nobody is told unless that fails.
   * @param {Token} [known] A token that was fetched just now.
   */
  const reopen = (known) => void open(overSSE, known);

  /** @type {(sse?: boolean, known?: Token) => Promise<void>} */
  const open = async (sse = transport === "sse", known = undefined) => {
    hangUp();
    overSSE = sse;
    const { signal } = (connection = new AbortController());
    /** Whether a socket was opened, has brought nothing yet, and can be replaced by Server-Sent Events. */
    let mayFallBack = false;
    let openTicks = 0;

    /** @type {(message: string, cause?: unknown) => void} */
    const lost = (message, cause) => {
      if (signal.aborted) return;
      const error = failure("unavailable", message, cause);
      if (!mayFallBack) return retry(error);
      // At once, so that a bridge that was merely down is not taken for a network without sockets.
      silentTicks = 0;
      open(true, jwt);
      if (status.phase === "open") announceLoss(error);
    };
    const onSilence = () => lost(`${base} has gone silent`);

    // Silence is counted in ticks, not in time: a hidden or busy page runs its timers late,
    // and a late timer says nothing about the connection.
    watchdog = setInterval(() => {
      if (++silentTicks >= 2 * TICKS_PER_PING) {
        onSilence();
      } else if (welcomed && ++openTicks % TICKS_PER_PING === 0) {
        // Not at welcome: a bridge that accepts and then sends away must see the back-off grow.
        attempts = 0;
        if (!subscriptions.size) context.release(stream);
      }
    }, tickMs);

    /** @type {Receiver} */
    const receiver = {
      signal,
      onFrame: (text) => void (signal.aborted || receive(text)),
      onClose: () => lost(`no connection to ${base}`),
      onBytes() {
        if (signal.aborted) return;
        if (mayFallBack) clearInterval(timer);
        mayFallBack = false;
        silentTicks = 0;
        heardAt = Date.now();
      },
    };
    try {
      const next = await (known ?? requests.getToken(Boolean(refusal)));
      if (signal.aborted) return;
      jwt = next;
      if (sse) {
        changed = false;
        await readEventStream(context, path, jwt, [...subscriptions].map(name), receiver).catch((cause) => lost(`no connection to ${base}`, cause));
      } else {
        mayFallBack = transport === "auto";
        // Ticks of its own, as the watchdog's are up to 15 s apart.
        let secondsLeft = HANDSHAKE_SECONDS * (attempts + 1);
        if (mayFallBack) timer = setInterval(() => --secondsLeft || onSilence(), 1000);
        send = openSocket(context, path, jwt, receiver);
      }
    } catch (cause) {
      lost(`cannot get a token or open a socket to ${base}`, cause);
    }
  };

  open();
  return {
    getStatus: () => status,
    add(sub) {
      subscriptions.add(sub);
      request(sub);
    },
    remove(sub) {
      if (!subscriptions.delete(sub)) return;
      clearTimeout(sub.timer);
      if (!named.delete(sub.identifier)) return;
      if (overSSE) reopenSoon();
      else send?.({ command: "unsubscribe", identifier: sub.identifier });
    },
    onPageEvent(event) {
      const { type } = event;
      if (type === "offline") {
        retry(failure("unavailable", "the browser is offline"));
      } else if (type === "pagehide") {
        // The page may come back from the back/forward cache after a logout, so it must not wake up live.
        hangUp();
        announceLoss(failure("unavailable", "the page was left"));
      } else if (type === "pageshow" ? !(/** @type {PageTransitionEvent} */ (event).persisted) : type !== "online" && document.hidden) {
        // The first showing, or a page that became hidden.
      } else if (status.phase !== "open") {
        retry(status.error, 0);
      } else if (Date.now() - heardAt > pingSeconds * 2000) {
        // A machine that slept ran no ticks, so here the clock decides.
        retry(failure("unavailable", `${base} has gone silent`), 0);
      }
    },
    close: hangUp,
  };
};

// Stores

/**
 * Keeps a copy of a state current while it has listeners.
 * @type {(context: Context, filter: Filter) => State<any> & { isShared(): boolean }}
 */
const createStore = ({ client, requests, follow }, filter) => {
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
  /** @type {Timer} The wait before a read, or its deadline. */
  let timer;
  /** @type {number | undefined} When an unknown topic is given up. */
  let deadline;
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
      // One subject says nothing of the others that a pattern or a whole topic has.
      if (subject === filter.subject) {
        complete = true;
        if (status.phase === "incomplete") status = { phase: "live" };
      }
    }
    if (names.size) subjects.set(subject, names);
    else subjects.delete(subject);
  };

  /** @type {Handlers} */
  const handlers = {
    onEvent(event) {
      apply(event);
      // Each listener copies all entities, so a burst must not call them once per event.
      if (due) return;
      due = true;
      setTimeout(() => {
        due = false;
        notify(listeners);
      }, FRAME_MS);
    },
    onError: fail,
    onTruncated: () => reload(),
    onSubscribed() {
      attempts = 0;
      pollWhileIncomplete();
      setStatus(complete ? "live" : "incomplete");
    },
  };

  /** No event says that a topic was marked complete, and an empty subject may never get a snapshot that would. */
  const pollWhileIncomplete = () => {
    clearTimeout(timer);
    if (complete) return;
    const signal = reading?.signal;
    timer = setTimeout(async () => {
      const body = complete || entities.size ? undefined : await requests.read("state", filter, {}, signal).catch(() => undefined);
      if (signal?.aborted) return;
      if (body?.complete) reload(undefined, 0);
      else pollWhileIncomplete();
    }, INCOMPLETE_POLL_MS);
  };

  /** @param {ClientError} error */
  const onReadError = (error) => {
    const problem = /** @type {{ code?: string } | undefined} */ (error.cause);
    const mayAppear = problem?.code === "unknown_topic" && Date.now() < (deadline ??= Date.now() + UNKNOWN_TOPIC_MS);
    // A 401 counts as unavailable: it may only be a token that has just expired. If it is more, the link ends us.
    if (mayAppear || !["rejected", "parse_failed"].includes(error.code)) reload(error);
    else fail(error);
  };

  const load = async () => {
    const { signal } = (reading = new AbortController());
    timer = setTimeout(() => {
      // With a fixed deadline, a large state on a slow link would be begun again for ever.
      patience *= 2;
      reload(failure("unavailable", `reading the state of ${filter.topic} timed out`));
    }, patience);
    try {
      const body = await requests.read("state", filter, {}, signal);
      if (signal.aborted) return;
      clearTimeout(timer);
      clear();
      body.events.forEach(apply);
      complete = body.complete;
      loaded = true;
      deadline = undefined;
      /** @type {Subscription} */
      const sub = { filter, handlers, cursor: body.cursor, epoch: body.epoch, onInterrupted: setBehind, tried: {} };
      unsubscribe = follow(sub);
      const error = sub.link?.getStatus().error;
      setStatus(error ? "stale" : status.phase, error);
    } catch (error) {
      if (!signal.aborted) onReadError(/** @type {ClientError} */ (error));
    }
  };

  const onClientStatus = () => {
    const { phase, error } = client.getStatus();
    if (phase === "open") {
      // The bridge is back, so a read that failed or hangs need not wait out its timer.
      if (!unsubscribe && status.error) reload(undefined, 0);
    } else if (phase === "connecting") {
      if (!unsubscribe && error) setBehind(error);
    } else if (error) {
      fail(error);
    } else {
      pause();
      setBehind();
    }
  };

  /** A store with no listener does not watch the client, so it finds out here that the client has failed. */
  const failWithClient = () => {
    const { phase, error } = client.getStatus();
    if (loaded && !listeners.size && phase === "closed" && error) fail(error);
  };

  const start = () => {
    failWithClient();
    unwatch = client.watchStatus(onClientStatus);
    status = { phase: loaded ? "stale" : "loading" };
    deadline = undefined;
    const { phase, error = failure("closed", "the client is closed") } = client.getStatus();
    if (phase === "closed") timer = setTimeout(() => fail(error));
    else load();
  };

  return {
    subscribe(listener) {
      let listening = true;
      if (!listeners.size) start();
      // A listener that comes after the read would otherwise wait for the next change.
      else if (loaded) queueMicrotask(() => listening && call(listener, undefined));
      const remove = listen(listeners, listener);
      return () => {
        listening = false;
        if (!remove() || listeners.size) return;
        pause();
        unwatch?.();
        if (loaded) setBehind();
      };
    },
    getSnapshot() {
      failWithClient();
      return (snapshot ??= [...entities.values()]);
    },
    getStatus() {
      failWithClient();
      return status;
    },
    retry() {
      if (status.phase !== "failed" || !listeners.size) return;
      start();
      notify(listeners);
    },
    isShared: () => listeners.size > 0 && status.phase !== "failed",
  };
};

/**
 * Returns a view that uses the store which others already follow for the same filter, and else one of its own.
 * @type {(context: Context, stores: Map<string, ReturnType<typeof createStore>>, filter: Filter) => State<any>}
 */
const shareStore = (context, stores, filter) => {
  const key = JSON.stringify(filter);
  const shared = () => (stores.get(key)?.isShared() ? stores.get(key) : undefined);
  let store = shared() ?? createStore(context, filter);
  /** @type {Set<object>} */
  const listening = new Set();
  const offer = () => void (shared() || (store.isShared() ? stores.set(key, store) : stores.delete(key)));
  return {
    subscribe(listener) {
      // Components make their views before any of them listens, so the choice is made again here.
      if (!listening.size) store = shared() ?? (store.getStatus().phase === "failed" ? createStore(context, filter) : store);
      const remove = store.subscribe(listener);
      listening.add(remove);
      offer();
      return () => {
        listening.delete(remove);
        remove();
        offer();
      };
    },
    getSnapshot: () => store.getSnapshot(),
    getStatus: () => store.getStatus(),
    retry() {
      store.retry();
      offer();
    },
  };
};

/**
 * An identity has an entity for each bridge that it is connected to. This keeps the newest.
 * @type {(state: State<any>) => State<any>}
 */
const onePerIdentity = (state) => {
  /** @type {readonly Entity[] | undefined} */
  let source;
  /** @type {Entity[]} */
  let snapshot = [];
  return {
    ...state,
    getSnapshot() {
      const entities = state.getSnapshot();
      if (entities !== source) snapshot = [...new Map(entities.map((entity) => [entity.value?.identity, entity])).values()];
      source = entities;
      return snapshot;
    },
  };
};

// The client

/** @type {typeof import("./jetbridge.js").connect} */
export const connect = (url, { token, parse, pingSeconds = 15, transport = "auto", WebSocket = globalThis.WebSocket } = {}) => {
  if (!["auto", "websocket", "sse"].includes(transport)) throw new TypeError('jetbridge: transport must be "auto", "websocket" or "sse"');
  if (!WebSocket && transport !== "sse") throw new TypeError('jetbridge: there is no global WebSocket; pass one as the WebSocket option, or set transport to "sse"');
  if (token && typeof token !== "function") throw new TypeError("jetbridge: token must be a function that returns the token");
  if (parse && typeof parse !== "function") throw new TypeError("jetbridge: parse must be a function, as JSON.parse is");
  if (!Number.isInteger(pingSeconds) || pingSeconds < 1 || pingSeconds > 60) throw new TypeError("jetbridge: pingSeconds must be from 1 to 60");
  const { origin, pathname } = new URL(url, globalThis.location?.href);
  const base = origin.replace(/^ws/, "http") + pathname.replace(/\/+$/, "");
  if (!base.startsWith("http")) throw new TypeError("jetbridge: the address must start with http:// or https://");

  const options = { token, parse, pingSeconds, transport, WebSocket };
  const requests = createRequests(base, options);
  /** @type {Set<Subscription>} */
  const subscriptions = new Set();
  /** @type {Map<string, Link>} By stream. */
  const links = new Map();
  /** @type {Map<string, string>} The stream of each topic that is known not to be on the default one. */
  const streams = new Map();
  /** @type {Map<string, ReturnType<typeof createStore>>} */
  const stores = new Map();
  /** @type {Set<() => void>} */
  const watchers = new Set();
  /** @type {ClientStatus} */
  let status = { phase: "connecting" };
  /** @type {string | undefined} */
  let identity;

  const closedError = () => status.error ?? failure("closed", "the client is closed");

  /** The client is as well as its worst link. */
  const updateStatus = () => {
    const all = [...links.values()].map((link) => link.getStatus());
    const worst = all.find(({ error }) => error) ?? all.find(({ phase }) => phase !== "open") ?? all[0];
    if (status.phase === "closed" || (worst.phase === status.phase && worst.error === status.error)) return;
    status = worst;
    notify(watchers);
  };

  /** @param {Subscription} sub */
  const place = (sub) => {
    const stream = streams.get(sub.filter.topic) ?? "";
    sub.link = links.get(stream) ?? createLink(context, stream);
    links.set(stream, sub.link);
    sub.link.add(sub);
    // Later, as watchers must not run inside the caller's `subscribe`.
    queueMicrotask(updateStatus);
  };

  /** @param {Subscription} sub */
  const drop = (sub) => {
    sub.link?.remove(sub);
    return subscriptions.delete(sub);
  };

  /** @type {Context["end"]} */
  const end = (sub, error) => void (drop(sub) && call(sub.handlers.onError ?? report, error));

  /** @param {globalThis.Event} event */
  const onPageEvent = (event) => links.forEach((link) => link.onPageEvent(event));

  /** @param {ClientError} [error] */
  const stop = (error) => {
    if (status.phase === "closed") return;
    for (const link of links.values()) link.close();
    links.clear();
    for (const type of PAGE_EVENTS) globalThis.removeEventListener?.(type, onPageEvent);
    globalThis.document?.removeEventListener("visibilitychange", onPageEvent);
    status = { phase: "closed", error };
    notify(watchers);
    for (const sub of [...subscriptions]) {
      if (error) end(sub, error);
      else drop(sub);
    }
  };

  /** @type {Client} */
  const client = {
    subscribe(from, handlers) {
      const cursor = checkId("since", from.since);
      if (typeof handlers?.onEvent !== "function") throw new TypeError("jetbridge: subscribe needs { onEvent } as its second argument");
      return context.follow({ filter: checkFilter(from), handlers, cursor, epoch: from.epoch, tried: {} });
    },
    state: (/** @type {Filter} */ filter) => shareStore(context, stores, checkFilter(filter)),
    presence: (filter) => onePerIdentity(client.state(filter)),
    history(range) {
      const filter = checkFilter(range);
      const parameters = { before: checkId("before", range.before), since: checkId("since", range.since), limit: range.limit, epoch: range.epoch };
      if (status.phase === "closed") return Promise.reject(closedError());
      return requests.read("history", filter, parameters, range.signal).catch((error) => {
        range.signal?.throwIfAborted();
        throw error.cause?.status === 401 ? Object.assign(error, { code: "unauthorized" }) : error;
      });
    },
    getStatus: () => status,
    watchStatus: (listener) => listen(watchers, listener),
    close: () => stop(),
  };

  /** @type {Context} */
  const context = {
    base,
    options,
    requests,
    client,
    end,
    stop,
    updateStatus,
    follow(sub) {
      subscriptions.add(sub);
      if (status.phase === "closed") queueMicrotask(() => end(sub, closedError()));
      else place(sub);
      return () => void drop(sub);
    },
    move(sub, stream) {
      sub.link?.remove(sub);
      if (sub.epochAssumed) sub.epoch = undefined;
      streams.set(sub.filter.topic, stream);
      place(sub);
    },
    release(stream) {
      if (links.size < 2) return false;
      links.get(stream)?.close();
      links.delete(stream);
      updateStatus();
      return true;
    },
    checkIdentity(who) {
      // What one user was sent must not be continued with another's events.
      if (identity && who !== identity) stop(failure("identity_changed", "someone else has logged in, or nobody is"));
      else identity = who;
    },
  };

  for (const type of PAGE_EVENTS) globalThis.addEventListener?.(type, onPageEvent);
  globalThis.document?.addEventListener("visibilitychange", onPageEvent);
  links.set("", createLink(context, ""));
  return client;
};
