// A client's links, one for each stream in use, and the status that they add up to.

import { call, failure, report } from "./errors.js";
import { Link } from "./link.js";
import { notify } from "./listeners.js";

/** @import { ClientError, ClientStatus, Options } from "../jetbridge.js" */
/** @import { Identity } from "./identity.js" */
/** @import { Listeners } from "./listeners.js" */
/** @import { Requests } from "./requests.js" */
/** @import { Subscription } from "./subscription.js" */

/**
 * @typedef {object} Context
 * @property {string} base
 * @property {Options & Required<Pick<Options, "pingSeconds" | "transport">>} options
 * @property {Identity} identity
 * @property {Requests} requests
 * @property {ReturnType<typeof import("./transports.js").createSocketMemory>} sockets
 */

export class Links {
  /** @type {ClientStatus} */
  status = { phase: "connecting" };
  /** @type {Listeners} */
  watchers = new Set();
  /** Called after each commit of any link. */
  onCommit = () => {};
  /** @type {Set<Subscription>} */
  #subscriptions = new Set();
  /** @type {Map<string, Link>} By stream. */
  #links = new Map();
  /** @type {Map<string, string>} The stream of each topic that is known not to be on the default one. */
  #streams = new Map();
  #pageEvents = new AbortController();

  /** @param {Context} context */
  constructor(context) {
    this.context = context;
  }

  start() {
    const { document } = globalThis;
    /** @type {(target: Partial<EventTarget> | undefined, type: string, tell: (link: Link, event: any) => unknown) => void} */
    const on = (target, type, tell) => target?.addEventListener?.(type, (event) => this.#links.forEach((link) => tell(link, event)), { signal: this.#pageEvents.signal });
    on(globalThis, "offline", (link) => link.onOffline());
    on(globalThis, "online", (link) => link.onWake());
    on(globalThis, "pagehide", (link) => link.onLeft());
    on(globalThis, "pageshow", (link, { persisted }) => persisted && link.onWake());
    on(document, "visibilitychange", (link) => document.hidden || link.onWake());
    this.#links.set("", new Link(this, ""));
  }

  /** Why the client is closed, if it is. */
  get closed() {
    return this.status.phase === "closed" ? (this.status.error ?? failure("closed", "the client is closed")) : undefined;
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
    sub.link = undefined;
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
    const all = [...this.#links.values()].map((link) => link.status);
    const worst = all.find(({ error }) => error) ?? all.find(({ phase }) => phase !== "open") ?? all[0];
    if (this.closed || (worst.phase === this.status.phase && worst.error === this.status.error)) return;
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
    // Later, as watchers must not run inside the caller's `subscribe`.
    queueMicrotask(() => this.updateStatus());
  }
}
