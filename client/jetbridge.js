// Code generated from client/src by `go generate ./client`. DO NOT EDIT.

// src/json.js
var Exact = class {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }
};
var LONG_NUMBERS = /[:,[]\s*(-?(?=[\d.]{16}|[\d.]+e[+-]?\d{3})[\d.e+-]+)/gi;
var STRINGS_AND_NUMBERS = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.e+-]*/gi;
var isLargeInteger = (token) => /^-?\d+$/.test(token) && !Number.isSafeInteger(+token);
var isRounded = (token) => isLargeInteger(token) || String(+token) !== token;
var parseQuoting = (text, chosen) => {
  for (const [, number] of text.matchAll(LONG_NUMBERS)) {
    if (chosen(number)) return JSON.parse(text.replace(STRINGS_AND_NUMBERS, (token) => token[0] !== '"' && chosen(token) ? `"${token}"` : token));
  }
};
var exactValue = (plain, quoted = plain) => {
  if (typeof quoted === "string") return typeof plain === "string" ? plain : new Exact(quoted);
  if (plain === quoted) return plain;
  if (Array.isArray(plain)) return plain.map((item, index) => exactValue(item, quoted[index]));
  return Object.fromEntries(Object.keys(plain).map((name) => [name, exactValue(plain[name], quoted[name])]));
};
var parseExactly = (text) => exactValue(JSON.parse(text), parseQuoting(text, isRounded));
var equal = (a, b) => a === b || a && b && typeof a === "object" && typeof b === "object" && Array.isArray(a) === Array.isArray(b) && Object.keys(a).length === Object.keys(b).length && Object.keys(a).every((name) => equal(a[name], b[name]));
var eventsOf = (body) => body.events ?? [body.message];
var decodeEvents = (body, text, parse, forQuery) => {
  const shown = parse ? parse(text) : parseQuoting(text, isLargeInteger);
  const quoted = forQuery && parseQuoting(text, isRounded);
  eventsOf(body).forEach((event, index) => {
    const plain = event.data?.value;
    const digits = quoted ? eventsOf(quoted)[index].data?.value : plain;
    if (forQuery && (parse || !equal(plain, digits))) event.exact = [plain, digits];
    if (parse || shown) event.data = eventsOf(shown)[index].data;
  });
};
var stringify = (value) => {
  const mark = Math.random().toString(36).slice(2);
  return JSON.stringify(value, (_, item) => typeof item === "bigint" ? mark + item : item).replace(RegExp(`"${mark}(-?\\d+)"`, "g"), "$1");
};

// src/arguments.js
var check = (holds, message) => {
  if (!holds) throw new TypeError(`jetbridge: ${message}`);
};
var checkAddress = (url) => {
  const { origin, pathname } = new URL(url, globalThis.location?.href);
  const base = origin.replace(/^ws/, "http") + pathname.replace(/\/+$/, "");
  check(base.startsWith("http"), "the address must start with http:// or https://");
  return base;
};
var checkFilter = ({ topic, subject }) => {
  check(topic && typeof topic === "string", "topic must be a topic's name");
  const filter = { topic, subject: subject == null ? void 0 : String(subject) };
  check(JSON.stringify(filter).length <= 4096, "the topic or subject is too long");
  return filter;
};
var checkId = (name, value) => {
  const text = String(value ?? "");
  check(/^\d*$/.test(text) && Number.isSafeInteger(+text), `${name} must be an event's id, not ${text}`);
  return text ? +text : void 0;
};
var checkCount = (name, value) => check(Number.isInteger(value) && value > 0, `${name} must be a whole number above 0`);
var checkQuery = ({ where, order, limit, type }) => {
  if (limit != null) checkCount("limit", limit);
  const query = {
    where: where == null ? void 0 : typeof where === "string" ? where : stringify(where),
    order: String(order ?? "") || void 0,
    limit: limit ?? void 0,
    type: type ?? void 0
  };
  return Object.values(query).some((value) => value !== void 0) ? query : void 0;
};

// src/errors.js
var failure = (code, message, cause) => Object.assign(new Error(`jetbridge: ${message}`, { cause }), { code });
var unavailable = (message, cause) => failure("unavailable", message, cause);
var report = (error) => (globalThis.reportError ?? console.error)(error);
var call = (handler, value) => {
  try {
    handler?.(value);
  } catch (error) {
    report(error);
  }
};

// src/listeners.js
var notify = (listeners) => {
  for (const listener of [...listeners]) if (listeners.has(listener)) call(listener, void 0);
};
var listen = (listeners, listener) => {
  const entry = () => listener();
  listeners.add(entry);
  return () => listeners.delete(entry);
};

// src/timing.js
var UNKNOWN_TOPIC_MS = 3e4;
var backoff = (attempt) => Math.random() * Math.min(500 * 2 ** attempt, 1e4);
var Poll = class {
  #task;
  /** @type {Timer} */
  #timer;
  #due = Infinity;
  #running = false;
  /** @param {() => Promise<void>} task It must not reject. */
  constructor(task) {
    this.#task = task;
  }
  /** @param {number} ms */
  within(ms) {
    if (this.#due <= Date.now() + ms) return;
    this.stop();
    this.#due = Date.now() + ms;
    this.#timer = setTimeout(async () => {
      this.stop();
      if (this.#running) return this.within(ms);
      this.#running = true;
      await this.#task();
      this.#running = false;
    }, ms * (1 + Math.random()) / 2);
  }
  stop() {
    clearTimeout(this.#timer);
    this.#due = Infinity;
  }
};

// src/caught-up.js
var TIMEOUT_MS = 1e4;
var ASK_AGAIN_MS = 3e3;
var reachHead = (group, topics, signal) => new Promise((resolve, reject) => {
  const { links } = group;
  let target;
  let timer;
  let attempts = 0;
  let ended = false;
  const end = (error) => {
    ended = true;
    clearTimeout(timer);
    unwatch();
    if (error) reject(error);
    else resolve();
  };
  const look = () => {
    if (links.closed) return end(links.status.error ? void 0 : links.closed);
    const stores = [...group.running].filter((store) => topics.includes(store.options.filter.topic));
    const late = stores.filter(({ shown }) => !shown || shown.epoch !== target?.epoch || shown.cursor < target.head);
    if (!late.length && (target || attempts && topics.length)) return end();
    for (const { source } of late) if (target && source?.sub?.epoch === target.epoch) source.sub.link?.wantCommit(target.head);
  };
  const ask = async () => {
    const topic = topics[attempts % topics.length];
    const answer = await links.context.requests.read("head", { topic }, { committed: 1 }, signal).catch(() => void 0);
    if (ended) return;
    if (answer && !(target && target.epoch === answer.epoch && target.head < answer.head)) target = answer;
    timer = setTimeout(ask, answer ? ASK_AGAIN_MS : backoff(attempts++));
    look();
  };
  const unwatch = listen(group.watchers, look);
  signal.addEventListener("abort", () => end(signal.reason));
  ask();
});
var caughtUp = async (group, signal) => {
  signal?.throwIfAborted();
  const { closed, status } = group.links;
  if (closed && !status.error) throw closed;
  const streams = /* @__PURE__ */ new Map();
  for (const { options: { filter: { topic } }, source } of group.running) {
    const stream = source?.sub?.accepted ? source.sub.link : topic;
    streams.set(stream, [...streams.get(stream) ?? [], topic]);
  }
  const controller = new AbortController();
  const timer = signal ? void 0 : setTimeout(() => controller.abort(unavailable("the stores have not caught up in 10 s")), TIMEOUT_MS);
  signal?.addEventListener("abort", () => controller.abort(signal.reason), { signal: controller.signal });
  try {
    await Promise.all((streams.size ? [...streams.values()] : [[]]).map((topics) => reachHead(group, topics, controller.signal)));
  } finally {
    clearTimeout(timer);
    controller.abort();
  }
};

// src/identity.js
var Identity = class {
  /** @type {string | undefined} The bridge's name for the user. An anonymous client has none, and may still log in. */
  who;
  #onChange;
  /**
   * @param {(error: ClientError) => void} onChange
   * @param {() => void} onRefusal A refused read does not say whom it was refused to, and may mean that the user has logged out.
   */
  constructor(onChange, onRefusal) {
    this.onRefusal = onRefusal;
    this.#onChange = onChange;
  }
  /**
   * Call this before a request, and its result with the `who` of the answer. That returns an error if the user has changed.
   * @returns {(who?: string) => ClientError | undefined}
   */
  expect() {
    const before = this.who;
    return (who = void 0) => {
      if (who ? who === (this.who ??= who) : !before) return;
      const error = failure("identity_changed", "someone else has logged in, or nobody is");
      this.#onChange(error);
      return error;
    };
  }
};

// src/transports.js
var openSocket = ({ base, options }, path, jwt, { signal, onFrame, onBytes, onClose }) => {
  const Socket = (
    /** @type {typeof WebSocket} */
    options.WebSocket
  );
  const socket = new Socket(`ws${base.slice(4)}${path}`, ["actioncable-v1-json", ...jwt ? [`bearer.${jwt}`] : []]);
  socket.onclose = socket.onerror = onClose;
  socket.onmessage = ({ data }) => {
    onBytes();
    onFrame(data);
  };
  signal.addEventListener("abort", () => socket.close());
  return (command) => socket.send(JSON.stringify(command));
};
var REASONS = { unauthorized: "unauthorized", bad_origin: "unauthorized", revoked: "revoked", token_expired: "token_expired", invalid_request: "invalid_request", too_large: "invalid_request" };
var readEventStream = async ({ requests }, path, jwt, identifiers, { signal, onFrame, onBytes, onClose }) => {
  const headers = { Accept: "text/event-stream", "Content-Type": "application/json" };
  const response = await requests.send(path, jwt, { method: "POST", headers, body: JSON.stringify(identifiers), signal }, true);
  if (!response.ok || !response.body) {
    const { code, detail } = await response.json();
    const reason = REASONS[code] ?? "unavailable";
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
var createSocketMemory = (base) => {
  const key = `jetbridge:sse:${base}`;
  const stored = (use) => {
    try {
      return use(sessionStorage);
    } catch {
      return void 0;
    }
  };
  return {
    hang: Boolean(stored((storage) => storage.getItem(key))),
    /** @param {boolean} hang */
    set(hang) {
      this.hang = hang;
      stored((storage) => hang ? storage.setItem(key, "1") : storage.removeItem(key));
    }
  };
};

// src/connection.js
var HANDSHAKE_SECONDS = 5;
var TICKS_PER_PING = 4;
var Connection = class {
  overSSE = false;
  welcomed = false;
  /** @type {Token} */
  jwt;
  /** @type {((command: object) => void) | undefined} */
  send;
  heardAt = 0;
  /** It carries over to a replacement, so that steady replacing cannot hide a dead network. */
  silentTicks = 0;
  /** The failures since a connection last proved steady. */
  attempts = 0;
  #context;
  #path;
  #owner;
  #controller = new AbortController();
  /** @type {Timer} */
  #watchdog;
  /** @type {Timer} */
  #handshake;
  #socketHung = false;
  /**
   * @param {Context} context
   * @param {string} path
   * @param {Owner} owner
   */
  constructor(context, path, owner) {
    this.#context = context;
    this.#path = path;
    this.#owner = owner;
  }
  /** Aborted when the present connection ends. */
  get signal() {
    return this.#controller.signal;
  }
  close() {
    this.#controller.abort();
    clearInterval(this.#watchdog);
    clearInterval(this.#handshake);
    this.welcomed = false;
    this.send = void 0;
  }
  /**
   * @param {boolean} [sse] The transport, if it is not to be chosen afresh.
   * @param {Token} [known] A token that was fetched just now.
   */
  async open(sse, known) {
    const { base, sockets, options: { transport, pingSeconds } } = this.#context;
    const { signal } = this.#controller = new AbortController();
    const auto = transport === "auto";
    this.overSSE = sse ?? (auto ? sockets.hang : transport === "sse");
    let heard = false;
    let steadyTicks = 0;
    const lost = (message, cause) => {
      if (signal.aborted) return;
      if (this.overSSE && !heard) sockets.set(this.#socketHung = false);
      this.#owner.onLost(unavailable(message, cause), auto && !heard && Boolean(this.send));
    };
    const onSilence = () => lost(`${base} has gone silent`);
    const onFailure = (cause) => lost(`no connection to ${base}`, cause);
    this.#watchdog = setInterval(() => {
      if (++this.silentTicks >= 2 * TICKS_PER_PING) {
        onSilence();
      } else if (this.welcomed && ++steadyTicks % TICKS_PER_PING === 0) {
        this.attempts = 0;
        this.#owner.onSteady();
      }
    }, pingSeconds * 1e3 / TICKS_PER_PING);
    const receiver = {
      signal,
      onFrame: (text) => void (signal.aborted || this.#owner.onFrame(text)),
      onClose: () => onFailure(),
      onBytes: () => {
        if (signal.aborted) return;
        if (!heard) {
          clearInterval(this.#handshake);
          if (this.#socketHung) sockets.set(this.overSSE);
          this.#socketHung = false;
        }
        heard = true;
        this.silentTicks = 0;
        this.heardAt = Date.now();
      }
    };
    try {
      const jwt = await (known ?? this.#owner.getToken());
      if (signal.aborted) return;
      this.jwt = jwt;
      if (this.overSSE) return await readEventStream(this.#context, this.#path, jwt, this.#owner.identifiers(), receiver).catch(onFailure);
      let seconds = 0;
      if (auto) {
        this.#handshake = setInterval(() => {
          this.#socketHung = true;
          if (++seconds >= HANDSHAKE_SECONDS * (this.attempts + 1)) onSilence();
        }, 1e3);
      }
      this.send = openSocket(this.#context, this.#path, jwt, receiver);
    } catch (cause) {
      lost(`cannot get a token or open a socket to ${base}`, cause);
    }
  }
};

// src/credential.js
var RENEW_AHEAD_MS = 6e4;
var expiryOf = (jwt) => {
  try {
    return JSON.parse(atob(String(jwt).split(".")[1].replace(/-/g, "+").replace(/_/g, "/"))).exp * 1e3;
  } catch {
    return NaN;
  }
};
var Credential = class {
  /** @type {string | undefined} Whom the connection was welcomed as. */
  who;
  /** Whether an `authenticate` command is unanswered. */
  authenticating = false;
  #context;
  #connection;
  #reopen;
  #inPlace = false;
  /** @type {Promise<void> | undefined} */
  #renewal;
  /** @type {Timer} */
  #timer;
  /** @type {Timer} */
  #deadline;
  /** How far the bridge's clock is ahead of ours. */
  #skew = 0;
  /** How long before its expiry the token is to be renewed. */
  #ahead = 0;
  /**
   * @param {Context} context
   * @param {Connection} connection
   * @param {(known?: Token) => void} reopen
   */
  constructor(context, connection, reopen) {
    this.#context = context;
    this.#connection = connection;
    this.#reopen = reopen;
  }
  /** @param {{ renew?: boolean, who?: string }} welcome */
  start({ renew, who }) {
    this.who = who;
    this.#inPlace = Boolean(renew) && !this.#connection.overSSE;
    this.#ahead = 0;
    this.#plan();
  }
  stop() {
    clearTimeout(this.#timer);
    clearTimeout(this.#deadline);
    this.authenticating = false;
    this.#renewal = void 0;
  }
  /** @param {number} seconds The bridge's time. */
  onPing(seconds) {
    const ahead = seconds * 1e3 - Date.now();
    this.#skew = Math.abs(ahead) > 5e3 ? ahead : 0;
    this.#plan();
  }
  /**
   * Gives the connection the page's present credential: in place where the bridge can do that, and else by a new
   * connection. Either way, the bridge will say if it is someone else's before it takes another command.
   */
  async check() {
    const { signal } = this.#connection;
    await this.#renewal;
    if (!signal.aborted) await this.#renew();
  }
  /** @param {boolean} [expiring] */
  #renew(expiring) {
    return this.#renewal ??= this.#replace(expiring);
  }
  /** @param {boolean} [expiring] */
  async #replace(expiring) {
    const { signal, jwt } = this.#connection;
    const { requests, identity, options } = this.#context;
    this.#deadline = setTimeout(() => this.#reopen(), options.pingSeconds * 2e3);
    const next = await requests.getToken(expiring).catch(() => jwt);
    const doubtful = !next && identity.who && !await requests.read("head", {}, {}, signal).catch(() => void 0);
    if (signal.aborted) return;
    clearTimeout(this.#deadline);
    this.#renewal = void 0;
    if (next ? next !== jwt : doubtful || identity.who !== this.who) {
      if (!next || !jwt || !this.#inPlace) return this.#reopen(next);
      this.#connection.jwt = next;
      this.authenticating = true;
      this.#connection.send?.({ command: "authenticate", token: next });
    } else if (!expiring) {
      return;
    }
    this.#ahead = 0;
    this.#plan();
  }
  #plan() {
    clearTimeout(this.#timer);
    const left = expiryOf(this.#connection.jwt) - Date.now() - this.#skew;
    if (!(left > 500)) return;
    this.#ahead ||= Math.min(left / 2, RENEW_AHEAD_MS);
    this.#timer = setTimeout(() => this.#renew(true), Math.min(left - this.#ahead, 2 ** 31 - 1));
  }
};

// src/rejection.js
var onRejection = (links, link, sub, { code, reason, stream }) => {
  const { tried } = sub;
  const message = `cannot subscribe to ${sub.filter.topic}: ${reason}`;
  const later = (action, delay) => {
    sub.timer = setTimeout(action, delay);
    if (sub.following) sub.interrupt(unavailable(message));
  };
  sub.forgetAssumedEpoch();
  sub.everCaughtUp = false;
  if (code === "rate_limited" || code === "limit_reached") {
    later(() => link.request([sub]), 1e3 + backoff(2));
  } else if (stream) {
    later(() => links.move(sub, stream), tried.moved ? 1e3 + backoff(3) : 0);
    tried.moved = true;
  } else if (code === "unknown_topic" && Date.now() < (tried.deadline ?? Infinity)) {
    if (!tried.deadline) console.warn(`jetbridge: ${message}; trying again, in case a deploy is under way`);
    tried.deadline ??= Date.now() + UNKNOWN_TOPIC_MS;
    later(() => link.reopen(), 1e3 + backoff(3));
  } else if (code === "forbidden" && !tried.renewed && sub.hooks) {
    tried.renewed = true;
    later(() => link.reopen(), 0);
  } else {
    links.end(sub, failure("rejected", message));
  }
};

// src/requests.js
var toQuery = (parameters) => `?${new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null))}`;
var createRequests = (base, { token, parse, headers: extraHeaders }, identity) => {
  let needsCookies = false;
  let hadToken = false;
  const getToken = async (refresh) => {
    const verify = hadToken && identity?.expect();
    const jwt = await (refresh ? token?.({ refresh }) : token?.());
    const loggedOut = !jwt && verify && verify();
    if (loggedOut) throw loggedOut;
    hadToken = Boolean(jwt);
    return jwt;
  };
  const send = async (path, jwt, init, personal) => {
    const headers = { ...extraHeaders, ...init.headers, ...jwt && { Authorization: `Bearer ${jwt}` } };
    const attempt = (credentials) => fetch(base + path, { ...init, headers, credentials, cache: "no-store" });
    const withCookies = async () => {
      const response = await attempt("include").catch(() => void 0);
      if (response?.ok) needsCookies = true;
      return response;
    };
    if (jwt) return attempt("same-origin");
    if (needsCookies || identity?.who) return attempt("include");
    const answered = personal && await withCookies();
    if (answered) return answered;
    const first = await attempt("same-origin");
    if (![401, 403].includes(first.status)) return first;
    return await withCookies() ?? attempt("same-origin");
  };
  const read = async (route, { topic, subject }, parameters, signal) => {
    const what = `the ${route} of ${topic ?? base}`;
    const verify = identity?.expect();
    const [path, target] = route === "head" ? ["", { topic }] : [`/${encodeURIComponent(String(topic))}`, { subject }];
    const url = `/${route}${path}${toQuery({ ...target, proof: "", renew: 1, ...parameters })}`;
    let response, text, body;
    try {
      const jwt = await getToken();
      response = await send(url, jwt, { signal }, route === "history");
      if (jwt && response.status === 401) response = await send(url, await getToken(true), { signal });
      text = await response.text();
      body = JSON.parse(text);
    } catch (cause) {
      throw unavailable(`cannot read ${what}`, cause);
    }
    if (route !== "head" && [401, 403].includes(response.status)) identity?.onRefusal();
    if (!response.ok) throw failure([400, 403, 404, 413, 422].includes(response.status) ? "rejected" : "unavailable", `cannot read ${what}: ${body.detail}`, body);
    const changed = verify?.(body.who);
    if (changed) throw changed;
    try {
      if (body.events) decodeEvents(body, text, parse, "total" in body);
    } catch (cause) {
      throw failure("parse_failed", `cannot parse ${what}`, cause);
    }
    return body;
  };
  const readOnce = (route, filter, parameters, signal) => read(route, filter, parameters, signal).catch((error) => {
    signal?.throwIfAborted();
    throw error.cause?.status === 401 ? Object.assign(error, { code: "unauthorized" }) : error;
  });
  return { getToken, send, read, readOnce };
};

// src/link.js
var GATHER_MS = 50;
var PARK_MS = 1e3;
var Link = class {
  /** @type {Set<Subscription>} */
  subscriptions = /* @__PURE__ */ new Set();
  /** @type {ClientStatus} */
  status = { phase: "connecting" };
  /** @type {Commit | undefined} The last commit of the present connection. */
  commit;
  #links;
  #stream;
  #connection;
  #credential;
  /** @type {Map<string | undefined, Subscription>} Those that the present connection has asked for. */
  #named = /* @__PURE__ */ new Map();
  /** @type {Set<Subscription>} Those that are newer than the connection's credential, and wait for a check of it. */
  #unchecked = /* @__PURE__ */ new Set();
  /** @type {Timer} The wait before the next connection. */
  #timer;
  /** @type {Timer} */
  #parkTimer;
  /** @type {(who?: string) => unknown} */
  #verify = () => {
  };
  /** @type {string | undefined} Why the bridge refused the last token, until it accepts one. */
  #refusal;
  /** Whether the subscriptions have changed since the request for Server-Sent Events was made. */
  #changed = false;
  /** Whether a hidden tab has given its connection back. */
  #parked = false;
  /** The cursor for which a commit has been asked, until it comes. */
  #wanted = 0;
  #epoch = "";
  #serial = 0;
  /**
   * @param {Links} links
   * @param {string} stream Empty for the default stream.
   */
  constructor(links, stream) {
    const { context } = links;
    const { pingSeconds, observer } = context.options;
    const path = `/events${toQuery({ ping: pingSeconds, epoch: "", renew: 1, commits: 1, stream: stream || null, observer: observer ? 1 : null })}`;
    this.#links = links;
    this.#stream = stream;
    this.#connection = new Connection(context, path, {
      getToken: async () => {
        await void 0;
        this.#unchecked.clear();
        return context.requests.getToken(Boolean(this.#refusal));
      },
      identifiers: () => {
        this.#changed = false;
        return this.#name([...this.subscriptions].filter((sub) => !this.#unchecked.has(sub)));
      },
      onFrame: (text) => this.#receive(text),
      onLost: (error, fallBack) => fallBack ? this.#fallBack(error) : this.#retry(error),
      onSteady: () => this.subscriptions.size || links.release(stream)
    });
    this.#credential = new Credential(context, this.#connection, (known) => this.reopen(known));
    this.#open();
  }
  /** @param {Subscription} sub */
  add(sub) {
    const { options, identity } = this.#links.context;
    const who = sub.hooks?.who;
    this.subscriptions.add(sub);
    if (options.token || (who ? who !== this.#credential.who : identity.who)) this.#unchecked.add(sub);
    if (this.#parked) this.#open(true);
    else this.request([sub]);
  }
  /** @param {Subscription} sub */
  remove(sub) {
    this.subscriptions.delete(sub);
    this.#unchecked.delete(sub);
    clearTimeout(sub.timer);
    if (!this.#named.delete(sub.identifier)) return;
    this.#connection.send?.({ command: "unsubscribe", identifier: sub.identifier });
    this.#replaceRequest(true);
  }
  /** @param {Subscription[]} subs */
  request(subs) {
    const { overSSE, welcomed, send } = this.#connection;
    const checked = subs.filter((sub) => !this.#unchecked.has(sub));
    if (overSSE) return this.#replaceRequest(subs.length > 0);
    if (!welcomed) return;
    for (const sub of checked) sub.assumeEpoch(this.#epoch);
    this.#name(checked).forEach((identifier, index) => send?.({ command: "subscribe", identifier, more: index < checked.length - 1 || void 0 }));
    if (checked.length < subs.length) this.#requestAfterCheck(subs.filter((sub) => this.#unchecked.has(sub)));
  }
  /** @param {number} cursor Asks for a commit at or above it, which the bridge would otherwise send only with an event or a ping. */
  wantCommit(cursor) {
    if (this.#parked) return this.#open(true);
    if (!this.commit || cursor <= Math.max(this.commit.cursor, this.#wanted)) return;
    this.#wanted = cursor;
    this.#connection.send?.({ command: "commit", cursor });
    this.#replaceRequest();
  }
  /**
   * Replaces a working connection. The cursors carry over, so nobody is told unless that fails.
   * @param {Token} [known] A token that was fetched just now.
   */
  reopen(known) {
    this.#open(this.#connection.overSSE, known);
  }
  close() {
    this.#connection.close();
    this.#credential.stop();
    clearTimeout(this.#timer);
    clearInterval(this.#parkTimer);
    for (const sub of this.subscriptions) clearTimeout(sub.timer);
    this.#named.clear();
    this.#timer = this.commit = void 0;
    this.#wanted = 0;
    this.#parked = false;
  }
  onOffline() {
    this.#retry(unavailable("the browser is offline"));
  }
  /** The page may come back from the back/forward cache after a logout, so it must not wake up live. */
  onLeft() {
    this.close();
    this.#announceLoss(unavailable("the page was left"));
  }
  /** The page is visible or online again. */
  onWake() {
    const { base, options } = this.#links.context;
    if (this.status.phase !== "open") this.#retry(this.status.error, 0);
    else if (Date.now() - this.#connection.heardAt > options.pingSeconds * 2e3) this.#retry(unavailable(`${base} has gone silent`), 0);
    else this.checkCredential();
  }
  checkCredential() {
    if (this.#connection.welcomed) this.#credential.check();
  }
  /** @param {Subscription[]} subs They ask once it is sure that they will be answered for the page's present user. */
  async #requestAfterCheck(subs) {
    const { signal } = this.#connection;
    await this.#credential.check();
    if (!signal.aborted) this.request(subs.filter((sub) => this.#unchecked.delete(sub)));
  }
  /**
   * Subscriptions that had caught up resume from one cursor, the lowest, so that the bridge replays them together in id order.
   * @param {Subscription[]} subs
   */
  #name(subs) {
    const together = new Set(subs.filter((sub) => sub.everCaughtUp && sub.epoch === this.#epoch));
    const [lowest] = [...together].sort((a, b) => Number(a.cursor) - Number(b.cursor));
    return subs.map((sub) => {
      const from = together.has(sub) ? lowest : sub;
      const identifier = sub.name(++this.#serial, from.cursorIn(this.#epoch), from.proof);
      clearTimeout(sub.timer);
      this.#named.set(identifier, sub);
      return identifier;
    });
  }
  /**
   * Server-Sent Events take no commands, so other subscriptions or a commit need a new request. That waits until each
   * subscription of the present one is answered, or steady changes would starve them.
   */
  #replaceRequest(changed = false) {
    const { overSSE, welcomed } = this.#connection;
    const needed = () => this.#changed || this.#wanted;
    this.#changed ||= changed;
    if (!overSSE || !welcomed || !needed() || [...this.#named.values()].some((sub) => !sub.accepted)) return;
    this.#timer ??= setTimeout(() => {
      this.#timer = void 0;
      if (needed()) this.reopen();
    }, GATHER_MS);
  }
  /** Over HTTP/1.1 all tabs share six connections to a host, so a hidden one gives its own back. */
  #parkIfIdle() {
    if (!document.hidden || this.#wanted || [...this.subscriptions].some((sub) => !sub.caughtUp || sub.hooks?.keepsPresent())) return;
    this.close();
    this.#parked = true;
    this.#announceLoss();
  }
  /** @param {string} text */
  #receive(text) {
    const frame = JSON.parse(text);
    const { type, message, cursor } = frame;
    const sub = this.#named.get(frame.identifier);
    if (sub) return this.#receiveFor(sub, frame, text);
    if (type === "ping" || type === "disconnect") for (const each of this.#named.values()) each.advance(cursor);
    if (type === "welcome") this.#onWelcome(frame);
    else if (type === "commit") this.#onCommit(frame);
    else if (type === "ping") this.#credential.onPing(message);
    else if (type === "authenticated") this.#credential.authenticating = false;
    else if (type === "disconnect") this.#onDisconnect(frame);
  }
  /** @type {(sub: Subscription, frame: any, text: string) => void} */
  #receiveFor(sub, frame, text) {
    const { type, message } = frame;
    if (message?.id) {
      try {
        decodeEvents(frame, text, this.#links.context.options.parse, sub.hooks);
      } catch (cause) {
        return this.#links.end(sub, failure("parse_failed", `cannot parse event ${message.id}`, cause));
      }
      return sub.deliver(message);
    }
    if (type === "caught_up") {
      sub.caughtUp = true;
    } else if (type === "reject_subscription") {
      this.#named.delete(sub.identifier);
      onRejection(this.#links, this, sub, frame);
    } else if (message?.type === "subscribed") {
      if (message.truncated) this.#wanted = 0;
      sub.accept(this.#epoch, message);
    } else if (message?.type === "unsubscribed") {
      this.#named.delete(sub.identifier);
      this.#links.end(sub, failure("reach_revoked", `access to ${sub.filter.topic} was withdrawn`));
    }
    this.#replaceRequest();
  }
  /** @param {{ epoch: string, renew?: boolean, who?: string }} frame */
  #onWelcome(frame) {
    const { overSSE, jwt } = this.#connection;
    if (this.#verify(frame.who)) return;
    this.#epoch = frame.epoch;
    this.#refusal = void 0;
    this.#connection.welcomed = true;
    this.#credential.start(frame);
    if (overSSE) {
      const asked = [...this.#named.values()];
      if (asked.some((sub) => sub.since === void 0 !== (sub.cursorIn(frame.epoch) === void 0))) return this.reopen(jwt);
      for (const sub of asked) sub.assumeEpoch(frame.epoch);
      if (globalThis.document) this.#parkTimer = setInterval(() => this.#parkIfIdle(), PARK_MS);
    }
    this.request([...this.subscriptions].filter((sub) => !this.#named.has(sub.identifier)));
    if (this.status.phase === "open") return;
    this.status = { phase: "open", transport: overSSE ? "sse" : "websocket" };
    this.#links.updateStatus();
  }
  /** @param {Commit} commit */
  #onCommit(commit) {
    this.commit = commit;
    if (commit.cursor >= this.#wanted) this.#wanted = 0;
    for (const sub of this.#named.values()) sub.onCommit(commit);
    this.#links.onCommit();
  }
  /** @param {{ reason: ClientError["code"], detail?: string, reconnect: boolean }} frame */
  #onDisconnect({ reason, detail, reconnect }) {
    const links = this.#links;
    const stream = this.#stream;
    const error = failure(reason, detail ?? reason);
    if (reason === "unavailable" && !stream && !this.#connection.welcomed) links.findOtherStreams(this);
    const tryFreshToken = reason === "unauthorized" && this.#connection.jwt && this.#refusal !== reason;
    if (tryFreshToken || reason === "token_expired") this.#refusal = reason;
    if (reconnect || tryFreshToken || this.#credential.authenticating && reason === "invalid_request") return this.#retry(error);
    if (!stream || reason !== "invalid_request") return links.stop(error);
    this.#retry(error, 1e3 + backoff(this.#connection.attempts++), () => {
      for (const sub of [...this.subscriptions]) links.move(sub, "");
      if (!links.release(stream)) this.#open();
    });
  }
  /** @param {ClientError} [error] */
  #announceLoss(error) {
    this.#connection.silentTicks = 0;
    this.status = { phase: "connecting", error };
    for (const sub of this.subscriptions) sub.interrupt(error);
    this.#links.updateStatus();
  }
  /** @type {(error?: ClientError, delay?: number, next?: () => void) => void} */
  #retry(error, delay = backoff(this.#connection.attempts++), next = () => this.#open()) {
    this.close();
    if (!this.subscriptions.size && this.#links.release(this.#stream)) return;
    this.#timer = setTimeout(next, delay);
    this.#announceLoss(error);
  }
  /**
   * There is no wait, so that a bridge that was merely down is not taken for a network without sockets.
   * @param {ClientError} error
   */
  #fallBack(error) {
    this.#connection.silentTicks = 0;
    this.#open(true, this.#unchecked.size ? void 0 : this.#connection.jwt);
    if (this.status.phase === "open") this.#announceLoss(error);
  }
  /** @type {(sse?: boolean, known?: Token) => void} */
  #open(sse, known) {
    this.close();
    this.#unchecked.clear();
    this.#verify = this.#links.context.identity.expect();
    this.#connection.open(sse, known);
  }
};

// src/links.js
var Links = class {
  /** @type {ClientStatus} */
  status = { phase: "connecting" };
  /** @type {Listeners} */
  watchers = /* @__PURE__ */ new Set();
  /** Called after each commit of any link. */
  onCommit = () => {
  };
  /** @type {Set<Subscription>} */
  #subscriptions = /* @__PURE__ */ new Set();
  /** @type {Map<string, Link>} By stream. */
  #links = /* @__PURE__ */ new Map();
  /** @type {Map<string, string>} The stream of each topic that is known not to be on the default one. */
  #streams = /* @__PURE__ */ new Map();
  #pageEvents = new AbortController();
  /** @param {Context} context */
  constructor(context) {
    this.context = context;
  }
  start() {
    const { document: document2 } = globalThis;
    const on = (target, type, tell) => target?.addEventListener?.(type, (event) => this.#links.forEach((link) => tell(link, event)), { signal: this.#pageEvents.signal });
    on(globalThis, "offline", (link) => link.onOffline());
    on(globalThis, "online", (link) => link.onWake());
    on(globalThis, "pagehide", (link) => link.onLeft());
    on(globalThis, "pageshow", (link, { persisted }) => persisted && link.onWake());
    on(document2, "visibilitychange", (link) => document2.hidden || link.onWake());
    this.#links.set("", new Link(this, ""));
  }
  /** Why the client is closed, if it is. */
  get closed() {
    return this.status.phase === "closed" ? this.status.error ?? failure("closed", "the client is closed") : void 0;
  }
  /** @param {string} topic */
  of(topic) {
    return this.#links.get(this.#streams.get(topic) ?? "");
  }
  /** @param {Subscription} sub */
  add(sub) {
    const { closed } = this;
    this.#subscriptions.add(sub);
    if (closed) queueMicrotask(() => this.end(sub, closed));
    else this.#place(sub);
  }
  /** @param {Subscription} sub */
  remove(sub) {
    sub.link?.remove(sub);
    sub.link = void 0;
    return this.#subscriptions.delete(sub);
  }
  /** @type {(sub: Subscription, error: ClientError) => void} */
  end(sub, error) {
    if (this.remove(sub)) call(sub.handlers.onError ?? report, error);
  }
  /** @type {(sub: Subscription, stream: string) => void} Hands a subscription to another stream's link. */
  move(sub, stream) {
    sub.link?.remove(sub);
    sub.forgetAssumedEpoch();
    this.#streams.set(sub.filter.topic, stream);
    this.#place(sub);
  }
  /**
   * A rejection names a topic's stream. While the default stream refuses connections, only /head can.
   * @param {Link} link
   */
  findOtherStreams(link) {
    const unplaced = () => [...link.subscriptions].filter((sub) => !sub.everAccepted);
    new Set(unplaced().map((sub) => sub.filter.topic)).forEach(async (topic) => {
      const { stream } = await this.context.requests.read("head", { topic }).catch(() => ({}));
      for (const sub of unplaced()) if (stream && sub.filter.topic === topic) this.move(sub, stream);
    });
  }
  /** @param {string} stream Closes its link, which is not in use, unless that is the last. */
  release(stream) {
    if (this.#links.size < 2) return false;
    this.#links.get(stream)?.close();
    this.#links.delete(stream);
    this.updateStatus();
    return true;
  }
  checkCredential() {
    for (const link of this.#links.values()) link.checkCredential();
  }
  /** The client is as well as its worst link. */
  updateStatus() {
    const all2 = [...this.#links.values()].map((link) => link.status);
    const worst = all2.find(({ error }) => error) ?? all2.find(({ phase }) => phase !== "open") ?? all2[0];
    if (this.closed || worst.phase === this.status.phase && worst.error === this.status.error) return;
    this.status = worst;
    notify(this.watchers);
  }
  /** @param {ClientError} [error] */
  stop(error) {
    if (this.closed) return;
    for (const link of this.#links.values()) link.close();
    this.#links.clear();
    this.#pageEvents.abort();
    this.status = { phase: "closed", error };
    notify(this.watchers);
    for (const sub of [...this.#subscriptions]) {
      if (error) this.end(sub, error);
      else this.remove(sub);
    }
  }
  /** @param {Subscription} sub */
  #place(sub) {
    const stream = this.#streams.get(sub.filter.topic) ?? "";
    sub.link = this.#links.get(stream) ?? new Link(this, stream);
    this.#links.set(stream, sub.link);
    sub.link.add(sub);
    queueMicrotask(() => this.updateStatus());
  }
};

// src/subscription.js
var Subscription = class {
  /** @type {Link | undefined} Where it is, until it ends. */
  link;
  /** @type {string | undefined} Its name on the present connection. */
  identifier;
  /** Whether `subscribed` has come for that name. */
  accepted = false;
  /** Whether `caught_up` has come for that name, so that commits hold for it. */
  caughtUp = false;
  /** @type {Commit | undefined} The last commit that held for it, unless it was interrupted since. */
  commit;
  everAccepted = false;
  everCaughtUp = false;
  /** Whether the handlers were told of `subscribed`, with no interruption since. */
  following = false;
  /** @type {{ renewed?: boolean, moved?: boolean, deadline?: number }} What was done about rejections since it was last accepted. */
  tried = {};
  /** @type {Timer} The wait before it asks again. */
  timer;
  /** Whether `epoch` is only that of the connection on which it asked. */
  #epochAssumed = false;
  /** @type {number | undefined} The `since` in its name. */
  since;
  /**
   * @param {Filter} filter
   * @param {Handlers} handlers
   * @param {{ cursor?: number, epoch?: string, proof?: string }} start
   * @param {StoreHooks} [hooks]
   */
  constructor(filter, handlers, { cursor, epoch, proof }, hooks) {
    this.filter = filter;
    this.handlers = handlers;
    this.hooks = hooks;
    this.cursor = cursor;
    this.epoch = epoch;
    this.proof = proof;
  }
  /** @param {string} epoch */
  assumeEpoch(epoch) {
    if (this.cursor !== void 0 && this.epoch) return;
    this.epoch = epoch;
    this.#epochAssumed = true;
  }
  forgetAssumedEpoch() {
    if (this.#epochAssumed) this.epoch = void 0;
  }
  /** @param {string} epoch A cursor into another stream is not sent; `accept` then reports the loss. */
  cursorIn(epoch) {
    return epoch && this.epoch && this.epoch !== epoch ? void 0 : this.cursor;
  }
  /**
   * @param {number} serial Keeps late frames of an earlier, equal subscription from reaching this one.
   * @param {number | undefined} since It may be below the cursor.
   * @param {string | undefined} proof
   */
  name(serial, since, proof) {
    this.accepted = this.caughtUp = false;
    this.since = since;
    return this.identifier = JSON.stringify({ channel: "KioskEvents", ...this.filter, since, proof: since !== void 0 && proof || void 0, serial });
  }
  /** @type {(epoch: string, notice: { head: number, truncated: boolean }) => void} */
  accept(epoch, { head, truncated }) {
    const { onTruncated, onSubscribed, onError } = this.handlers;
    const { following, cursor = head } = this;
    const replaced = this.epoch !== epoch;
    const missed = truncated || replaced || !this.accepted && head < cursor && Number(this.since) < cursor;
    this.cursor = replaced || missed && head < cursor ? head : cursor;
    this.epoch = epoch;
    this.#epochAssumed = false;
    this.accepted = this.everAccepted = this.following = true;
    this.tried = {};
    if (missed) {
      this.proof = this.commit = void 0;
      if (onTruncated) call(onTruncated, { head, epoch });
      else call(onError ?? report, failure("truncated", `events of ${this.filter.topic} were missed; read your state again in onTruncated`));
    } else if (following) {
      return;
    }
    if (this.link) call(onSubscribed, { head, epoch });
  }
  /** @param {Event} event */
  deliver(event) {
    if (event.id <= Number(this.cursor)) return;
    this.cursor = event.id;
    call(this.handlers.onEvent, event);
  }
  /** @param {number} cursor Every event up to it has been sent, if the bridge had accepted the subscription. */
  advance(cursor) {
    if (this.accepted && cursor > Number(this.cursor)) this.cursor = cursor;
  }
  /** @param {Commit} commit */
  onCommit(commit) {
    if (this.accepted && commit.cursor >= Number(this.cursor)) this.proof = commit.proof;
    if (!this.caughtUp) return;
    this.advance(commit.cursor);
    this.commit = commit;
    this.everCaughtUp = true;
  }
  /** @param {ClientError} [error] */
  interrupt(error) {
    this.following = false;
    this.commit = void 0;
    this.hooks?.onInterrupted(error);
  }
};

// src/source.js
var MAX_UNCOMMITTED = 1e5;
var MAX_USELESS_REPLAY = 1e3;
var Source = class {
  /** @type {Set<Store>} */
  stores = /* @__PURE__ */ new Set();
  /** @type {Subscription | undefined} It starts from the first answer that one of the stores gets. */
  sub;
  #group;
  #filter;
  #startedAt = 0;
  /**
   * @param {Stores} group
   * @param {Filter} filter
   */
  constructor(group, filter) {
    this.#group = group;
    this.#filter = filter;
  }
  /**
   * Returns whether a store has been or will be given every event that follows an answer.
   * @param {Answer} answer
   * @param {number | undefined} from The subscription's cursor when the store began to keep its events, if there was one.
   * @param {string} [who] Whom the answer is for, if it was read just now.
   */
  continues(answer, from, who) {
    if (!this.sub) this.#subscribe(answer, who);
    return answer.epoch === this.sub?.epoch && answer.cursor >= (from ?? this.#startedAt);
  }
  stop() {
    if (this.sub) this.#group.links.remove(this.sub);
    this.sub = void 0;
  }
  /** @param {(store: Store) => void} tell */
  #each(tell) {
    this.#group.together(() => [...this.stores].forEach(tell));
  }
  /** @type {(answer: Answer, who?: string) => void} */
  #subscribe(answer, who) {
    const starts = /* @__PURE__ */ new Map();
    let uncommitted = 0;
    const onGap = (skipReplay) => {
      if (skipReplay) this.stop();
      starts.clear();
      this.#each((store) => store.onGap());
    };
    const onEvent = (event) => {
      const { id, subject, data: { headers: { control } } } = event;
      if (control === "snapshot-start") starts.set(subject, id);
      else if (control) event.keepFrom = control === "reset" ? id : starts.get(subject);
      if (control === "snapshot-end") starts.delete(subject);
      uncommitted = sub.caughtUp ? 0 : uncommitted + 1;
      if (uncommitted > MAX_UNCOMMITTED) onGap(true);
      else for (const store of this.stores) store.onEvent(event);
    };
    let interrupted = false;
    const sub = new Subscription(this.#filter, {
      onEvent,
      onTruncated: ({ head }) => onGap(!sub.caughtUp && head - Number(sub.cursor) > MAX_USELESS_REPLAY),
      onSubscribed: () => this.#each((store) => store.onSubscribed(interrupted ? Number(sub.cursor) : Infinity)),
      onError: (error) => this.#each((store) => store.fail(error))
    }, answer, {
      who,
      onInterrupted: (error) => {
        interrupted = true;
        this.#each((store) => store.setBehind(error));
      },
      keepsPresent: () => [...this.stores].some((store) => store.options.present)
    });
    this.sub = sub;
    this.#startedAt = answer.cursor;
    this.#group.links.add(sub);
  }
};

// src/stores.js
var FRAME_MS = 16;
var HOLD_MS = 5e3;
var Stores = class {
  /** @type {Set<Store>} */
  running = /* @__PURE__ */ new Set();
  /** @type {Listeners} Called after the stores' own listeners, whenever a store may have moved on or stopped. */
  watchers = /* @__PURE__ */ new Set();
  /** @type {Map<string, Source>} By filter. */
  #sources = /* @__PURE__ */ new Map();
  /** @type {Set<Store>} Those whose listeners are due. */
  #changed = /* @__PURE__ */ new Set();
  /** @type {WeakMap<Link, number>} Since when each link's stores have been waiting. */
  #heldSince = /* @__PURE__ */ new WeakMap();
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
    const source = initial && sub && !(sub.cursor === initial.cursor && sub.epoch === initial.epoch && sub.proof === initial.proof) ? new Source(this, filter) : shared;
    this.#sources.set(key, shared);
    this.running.add(store);
    source.stores.add(store);
    return source;
  }
  /** @param {Store} store */
  leave(store) {
    const source = (
      /** @type {Source} */
      store.source
    );
    const key = JSON.stringify(store.options.filter);
    this.running.delete(store);
    source.stores.delete(store);
    if (!source.stores.size) {
      source.stop();
      if (this.#sources.get(key) === source) this.#sources.delete(key);
    }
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
      this.#frameTimer = void 0;
      return notify(this.watchers);
    }
    if (this.#frameTimer !== void 0) return;
    if (this.#depth || Math.abs(Date.now() - this.#advancedAt) < FRAME_MS) this.#frameTimer = setTimeout(() => this.#advance(), FRAME_MS);
    else this.#advance();
  }
  #advance() {
    clearTimeout(this.#holdTimer);
    this.#frameTimer = void 0;
    const streams = /* @__PURE__ */ new Map();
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
    else if (phase === "connecting") void (error && !store.source?.sub && store.setBehind(error));
    else if (error) store.fail(error);
    else store.pause();
  }
};

// src/compare.js
var BOOLEAN = 0;
var NUMBER = 1;
var STRING = 2;
var COMPOSITE = 3;
var NULL = 4;
var rankOf = (value) => {
  if (typeof value === "string") return STRING;
  if (typeof value === "number" || value instanceof Exact) return NUMBER;
  if (typeof value === "boolean") return BOOLEAN;
  return value == null ? NULL : COMPOSITE;
};
var compareText = (a, b) => {
  if (a === b) return 0;
  for (let index = 0; ; index++) {
    const difference2 = (a.codePointAt(index) ?? -1) - (b.codePointAt(index) ?? -1);
    if (difference2) return difference2;
  }
};
var toDecimal = (number) => {
  const text = number instanceof Exact ? number.text : String(number);
  const [, minus, whole, fraction, exponent = 0] = (
    /** @type {string[]} */
    /(-?)(\d+)\.?(\d*)(?:e(.+))?/i.exec(text)
  );
  const first = (whole + fraction).search(/[1-9]/);
  return first < 0 ? [0, 0, ""] : [minus ? -1 : 1, whole.length - first + +exponent, (whole + fraction).slice(first)];
};
var compareDecimals = (a, b) => {
  const [signA, exponentA, digitsA] = toDecimal(a);
  const [signB, exponentB, digitsB] = toDecimal(b);
  return signA - signB || signA * (exponentA - exponentB || compareText(digitsA.padEnd(digitsB.length, "0"), digitsB.padEnd(digitsA.length, "0")));
};
var compareValues = (a, b) => {
  const rank = rankOf(a);
  if (rank !== rankOf(b) || rank > STRING) return rank - rankOf(b);
  if (rank === STRING) return compareText(a, b);
  return a instanceof Exact || b instanceof Exact ? compareDecimals(a, b) : a - b;
};

// src/like.js
var ANY_TEXT = 0;
var ANY_CHARACTER = 1;
var fold = (text) => text.replace(/[A-Z\xc0-\u058f\u1e00-\u1fff]/g, (letter) => letter === "\u03C2" ? "\u03C3" : letter.toLowerCase()[0]);
var compileLike = (pattern) => {
  const parts = [...fold(pattern).matchAll(/\\?(.)/gsu)].map(([part, literal]) => part === "%" ? ANY_TEXT : part === "_" ? ANY_CHARACTER : literal);
  return (text) => {
    const characters = [...fold(text)];
    let part = 0;
    let retryPart = 0;
    let retryAt = 0;
    for (let at = 0; at < characters.length; ) {
      if (parts[part] === ANY_TEXT) {
        retryPart = ++part;
        retryAt = at;
      } else if (parts[part] === ANY_CHARACTER || parts[part] === characters[at]) {
        part++;
        at++;
      } else if (retryPart) {
        part = retryPart;
        at = ++retryAt;
      } else {
        return false;
      }
    }
    return parts.slice(part).every((rest) => rest === ANY_TEXT);
  };
};

// src/query.js
var isComposite = (value) => rankOf(value) === rankOf([]);
var compileField = (field) => {
  const names = field[0] === "/" ? field.split("/").slice(1).map((name) => name.replaceAll("~1", "/").replaceAll("~0", "~")) : [field];
  const has = (value, name) => value && typeof value === "object" && !(value instanceof Exact) && Object.prototype.propertyIsEnumerable.call(value, name);
  return (root) => names.reduce((value, name) => has(value, name) ? value[name] : null, root);
};
var range = (holds) => (operand) => (value) => value != null && rankOf(value) === rankOf(operand) && holds(compareValues(value, operand));
var all = (tests) => (value) => tests.every((test) => test(value));
var any = (tests) => (value) => tests.some((test) => test(value));
var not = (test) => (value) => !test(value);
var equals = (operand) => (value) => compareValues(value, operand) === 0;
var OPERATORS = {
  $eq: equals,
  $ne: (operand) => not(equals(operand)),
  $gt: range((order) => order > 0),
  $gte: range((order) => order >= 0),
  $lt: range((order) => order < 0),
  $lte: range((order) => order <= 0),
  $in: (list) => any(list.map(equals)),
  $ilike(pattern) {
    const matches = compileLike(pattern);
    return (value) => typeof value === "string" && matches(value);
  },
  $and: (list) => all(list.map(compileCondition)),
  $or: (list) => any(list.map(compileCondition)),
  $not: (condition) => not(compileCondition(condition))
};
var compileCondition = (condition) => {
  if (!isComposite(condition)) return equals(condition);
  return all(Object.entries(condition).map(([name, operand]) => {
    if (name[0] === "$") return OPERATORS[name](operand);
    const field = compileField(name);
    const test = compileCondition(operand);
    return (value) => test(field(value));
  }));
};
var sortKeys = /* @__PURE__ */ new WeakMap();
var compileOrder = (query) => {
  if (!query) return (a, b) => a.id - b.id;
  const signs = query.order?.split(",").map((field) => field[0] === "-" ? -1 : 1) ?? [];
  return (a, b) => {
    const keysA = sortKeys.get(a);
    const keysB = sortKeys.get(b);
    for (let index = 0; index < signs.length; index++) {
      const order = compareValues(keysA[index], keysB[index]);
      if (order) return keysA[index] == null || keysB[index] == null ? order : order * signs[index];
    }
    return compareText(a.subject ?? "", b.subject ?? "") || compareText(a.type, b.type) || compareText(a.key, b.key);
  };
};
var compileQuery = ({ where = "{}", order, type }) => {
  const test = compileCondition(parseExactly(where));
  const fields = order?.split(",").map((field) => compileField(field.replace(/^-/, ""))) ?? [];
  return (entity, value) => {
    sortKeys.set(entity, fields.map((field) => field(value)));
    return entity.type === (type ?? entity.type) && test(value);
  };
};

// src/loader.js
var FIRST_TIMEOUT_MS = 6e4;
var Loader = class {
  /** The reads since the store last had a good one. */
  attempts = 0;
  #reader;
  /** @type {AbortController | undefined} */
  #reading;
  /** @type {Timer} The wait before a read, or its deadline. */
  #timer;
  /** @type {number | undefined} When an unknown topic is given up. */
  #deadline;
  #timeout = FIRST_TIMEOUT_MS;
  /** @param {Reader} reader */
  constructor(reader) {
    this.#reader = reader;
  }
  get busy() {
    return this.#timer !== void 0;
  }
  stop() {
    this.#cancel();
    this.#deadline = void 0;
  }
  /** Reads at once, in place of any read that is under way. */
  async now() {
    this.#cancel();
    const { signal } = this.#reading = new AbortController();
    this.#timer = setTimeout(() => {
      this.#timeout *= 2;
      this.#onError(unavailable("reading the state timed out"));
    }, this.#timeout);
    const answer = await this.#reader.read(signal).catch((error) => void (signal.aborted || this.#onError(error)));
    if (!answer || signal.aborted) return;
    this.stop();
    this.#reader.onAnswer(answer);
  }
  /** Reads after a random wait, in place of any read that is under way. A wait that has begun is not begun again. */
  later() {
    if (this.busy && !this.#reading) return;
    this.#cancel();
    this.#timer = setTimeout(() => this.now(), backoff(this.attempts++));
  }
  #cancel() {
    clearTimeout(this.#timer);
    this.#reading?.abort();
    this.#timer = this.#reading = void 0;
  }
  /** @param {ClientError} error */
  #onError(error) {
    const problem = (
      /** @type {{ code?: string } | undefined} */
      error.cause
    );
    const mayAppear = problem?.code === "unknown_topic" && Date.now() < (this.#deadline ??= Date.now() + UNKNOWN_TOPIC_MS);
    if (!mayAppear && error.code !== "unavailable") return this.#reader.onRefusal(error);
    this.later();
    this.#reader.onDelay(error);
  }
};

// src/table.js
var MAX_SPLICES = 128;
var nameOf = ({ subject, type, key }) => JSON.stringify([subject, type, key]);
var entityOf = ({ id, subject, data: { type, key, value } }) => ({ subject, type, key, value, id });
var Table = class {
  /** @type {Entity | undefined} Where its knowledge ends, unless it has all that match. That entity may have gone since. */
  edge;
  /** @type {Map<string, Entity>} */
  #entities = /* @__PURE__ */ new Map();
  /** @type {Entity[]} */
  #rows = [];
  /** The changes since the rows were last handed out. */
  #changes = Infinity;
  #untouched = true;
  #compare;
  #matches;
  /**
   * @param {QueryParameters | undefined} query
   * @param {Answer} answer
   * @param {readonly Entity[]} shown Those of these that have not changed stay the same objects.
   */
  constructor(query, answer, shown) {
    this.#compare = compileOrder(query);
    this.#matches = query && compileQuery(query);
    const known = new Map(shown.map((entity) => [entity.id, entity]));
    for (const event of answer.events) {
      const fresh = entityOf(event);
      const old = known.get(fresh.id);
      const entity = old && equal(old, fresh) ? old : fresh;
      this.#admits(entity, event);
      this.#entities.set(nameOf(entity), entity);
      if (answer.more) this.edge = entity;
    }
  }
  /**
   * Returns false if the table cannot tell what the event does.
   * @param {StoreEvent} event
   */
  apply(event) {
    const { operation, control } = event.data.headers;
    this.#untouched = false;
    if (operation) {
      const entity = entityOf(event);
      const name = nameOf(entity);
      this.#remove(name);
      if (operation !== "delete" && this.#admits(entity, event)) {
        this.#entities.set(name, entity);
        this.#splice(entity, true);
      }
    } else if (control !== "snapshot-start") {
      if (!event.keepFrom) return false;
      for (const [name, { subject, id }] of this.#entities) if (subject === event.subject && id < event.keepFrom) this.#remove(name);
    }
    return true;
  }
  /**
   * Whether it knows too little to give so many rows, and to say whether more follow.
   * @param {number} limit
   */
  isShort(limit) {
    const { size } = this.#entities;
    return Boolean(this.edge) && (size < limit || size === limit && !this.#untouched);
  }
  /**
   * Returns the entities in order, as an array that it will not change.
   * @param {number} capacity Those beyond so many are forgotten.
   */
  rows(capacity) {
    if (this.#changes > MAX_SPLICES) this.#rows = [...this.#entities.values()].sort(this.#compare);
    this.#changes = 0;
    if (this.#rows.length > capacity) {
      for (const entity of this.#rows.slice(capacity)) this.#entities.delete(nameOf(entity));
      this.#rows = this.#rows.slice(0, capacity);
      this.edge = this.#rows.at(-1);
    }
    return this.#rows;
  }
  /** @type {(entity: Entity, event: StoreEvent) => boolean} */
  #admits(entity, { exact }) {
    if (!this.#matches) return true;
    return this.#matches(entity, exact ? exactValue(...exact) : entity.value) && !(this.edge && this.#compare(entity, this.edge) > 0);
  }
  /** @param {string} name */
  #remove(name) {
    const entity = this.#entities.get(name);
    this.#entities.delete(name);
    if (entity) this.#splice(entity, false);
  }
  /** @type {(entity: Entity, add: boolean) => void} */
  #splice(entity, add) {
    if (++this.#changes > MAX_SPLICES) return;
    if (this.#changes === 1) this.#rows = this.#rows.slice();
    let low = 0;
    for (let high = this.#rows.length; low < high; ) {
      const middle = low + high >> 1;
      if (this.#compare(this.#rows[middle], entity) < 0) low = middle + 1;
      else high = middle;
    }
    if (add) this.#rows.splice(low, 0, entity);
    else this.#rows.splice(low, 1);
  }
};

// src/store.js
var FIRST_PROBE_MS = 250;
var PROBE_AFTER_EVENT_MS = 4e3;
var PROBE_WHEN_QUIET_MS = 3e4;
var PROBE_TIMEOUT_MS = 3e4;
var RECOUNT_MS = 1e3;
var MAX_SPARE_ROWS = 5e3;
var Store = class {
  /** @type {Listeners} */
  listeners = /* @__PURE__ */ new Set();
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
      this.#read = void 0;
      if (!this.#table || this.#table.isShort(this.#limit)) this.setBehind(error);
    },
    onRefusal: (error) => this.fail(error)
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
    if (this.shown) queueMicrotask(() => listening && call(listener, void 0));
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
    this.#initial = void 0;
    this.#forget();
    this.#loader.later();
    this.setBehind();
  }
  /** @param {number} proven The bridge has checked that the stream was not rolled back to below this cursor. */
  onSubscribed(proven) {
    const who = this.#initial?.who;
    if (this.awaited > proven || who && who !== this.#group.links.context.identity.who) this.onGap();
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
    if (!understood) this.#table = void 0;
    if (understood && !table.isShort(this.#wanted)) {
      this.#limit = this.#wanted;
    } else {
      if (loaded) this.#spare = Math.min(this.#spare * 2, MAX_SPARE_ROWS);
      this.#readAgain(loaded);
    }
    return understood && !table.isShort(this.#limit);
  }
  publish() {
    const { complete, cursor } = this.#position;
    if (cursor >= this.awaited) this.awaited = 0;
    if (!this.#loader.busy) this.#loader.attempts = 0;
    this.#initial = void 0;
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
    this.source = void 0;
    this.inStep = false;
    this.setBehind();
  }
  /** @param {ClientError} error */
  fail(error) {
    this.#group.together(() => {
      this.pause();
      this.snapshot = [];
      this.shown = this.#initial = void 0;
      this.#window = {};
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
    this.#table = this.#read = void 0;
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
      this.#read = void 0;
      return this.#loader.attempts++ ? this.#loader.later() : void this.#loader.now();
    }
    read.answer = answer;
    this.awaited = answer.cursor;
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
    this.#read = void 0;
    return true;
  }
  /** @type {(phase: StateStatus["phase"], error?: ClientError) => void} */
  #show(phase, error) {
    const table = (
      /** @type {Table} */
      this.#table
    );
    const known = table.rows(this.#wanted + 2 * this.#spare);
    const rows = known.length > this.#limit ? known.slice(0, this.#limit) : known;
    const { snapshot } = this;
    const same = rows === snapshot || rows.length === snapshot.length && rows.every((entity, index) => entity === snapshot[index]);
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
    const status = { phase, ...error && { error }, ...this.#window };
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
    const answer = await this.#fetch(1, AbortSignal.timeout(PROBE_TIMEOUT_MS)).catch(() => void 0);
    this.#recountMs = Math.max(RECOUNT_MS, 10 * (Date.now() - began));
    if (!table || table !== this.#table) return;
    this.#probes++;
    this.#total = answer?.total ?? this.#total;
    this.#stirred ||= !answer;
    if (answer?.complete && !this.#position.complete) this.#readAgain();
    this.#group.schedule();
  }
};

// src/views.js
var difference = (before, after, compare) => {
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
var onePerIdentity = (entities) => [...new Map(entities.map((entity) => [entity.value?.identity, entity])).values()].sort(compileOrder());
var createView = (group, options, initial) => {
  const key = JSON.stringify(options);
  const shared = () => options.query?.limit ? void 0 : [...group.running].find((other) => JSON.stringify(other.options) === key);
  const usable = () => {
    const other = shared();
    return other?.shown || !initial ? other : void 0;
  };
  let store = usable() ?? new Store(group, options, initial);
  let listeners = 0;
  let all2;
  let present = [];
  const subscribe = (listener) => {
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
    if (all2 !== store.snapshot) present = onePerIdentity(all2 = store.snapshot);
    return present;
  };
  return {
    subscribe,
    getSnapshot,
    watchChanges(listener) {
      const compare = compileOrder(options.query);
      let seen = [];
      return subscribe(() => listener(difference(seen, seen = getSnapshot(), compare)));
    },
    getStatus() {
      store.checkClient();
      return store.status;
    },
    retry: () => store.retry(),
    loadMore(count = options.query?.limit ?? 1) {
      checkCount("loadMore's count", count);
      store.loadMore(count);
    }
  };
};

// src/index.js
var checkReadOptions = ({ token, parse }) => {
  check(!token || typeof token === "function", "token must be a function that returns the token");
  check(!parse || typeof parse === "function", "parse must be a function, as JSON.parse is");
};
var fetchState = (url, filter, options = {}) => {
  checkReadOptions(options);
  return createRequests(checkAddress(url), options).readOnce("state", checkFilter(filter), checkQuery(filter), options.signal);
};
var connect = (url, { token, parse, observer, pingSeconds = 15, transport = "auto", WebSocket = globalThis.WebSocket } = {}) => {
  const options = { token, parse, observer, pingSeconds, transport, WebSocket };
  check(["auto", "websocket", "sse"].includes(transport), 'transport must be "auto", "websocket" or "sse"');
  check(WebSocket || transport === "sse", 'there is no global WebSocket; pass one as the WebSocket option, or set transport to "sse"');
  check(Number.isInteger(pingSeconds) && pingSeconds >= 1 && pingSeconds <= 60, "pingSeconds must be from 1 to 60");
  checkReadOptions(options);
  const base = checkAddress(url);
  const identity = new Identity((error) => links.stop(error), () => links.checkCredential());
  const requests = createRequests(base, options, identity);
  const links = new Links({ base, options, identity, requests, sockets: createSocketMemory(base) });
  const stores = new Stores(links);
  links.start();
  return {
    subscribe(from, handlers) {
      const cursor = checkId("since", from.since);
      check(typeof handlers?.onEvent === "function", "subscribe needs { onEvent } as its second argument");
      const sub = new Subscription(checkFilter(from), handlers, { ...from, cursor });
      links.add(sub);
      return () => void links.remove(sub);
    },
    state(filter) {
      const { count, initial } = filter;
      check(!initial || Array.isArray(initial.events) && initial.epoch && initial.cursor >= 0, "initial must be an answer of /state");
      return createView(stores, { filter: checkFilter(filter), query: checkQuery(filter), count }, initial ?? void 0);
    },
    presence: (filter) => createView(stores, { filter: checkFilter(filter), present: true }),
    history(range2) {
      const filter = checkFilter(range2);
      const { limit, epoch, proof, signal } = range2;
      const parameters = { before: checkId("before", range2.before), since: checkId("since", range2.since), limit, epoch, proof: proof ?? "" };
      const read = links.closed ? Promise.reject() : requests.readOnce("history", filter, parameters, signal);
      return read.catch((error) => Promise.reject(links.closed ?? error));
    },
    caughtUp: ({ signal } = {}) => caughtUp(stores, signal),
    getStatus: () => links.status,
    watchStatus: (listener) => listen(links.watchers, listener),
    close: () => links.stop()
  };
};
export {
  connect,
  fetchState
};
