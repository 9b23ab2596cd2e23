// The subscriptions of one stream, kept going over one connection after another.

import { Connection } from "./connection.js";
import { Credential } from "./credential.js";
import { failure, unavailable } from "./errors.js";
import { decodeEvents } from "./json.js";
import { onRejection } from "./rejection.js";
import { toQuery } from "./requests.js";
import { backoff } from "./timing.js";

/** @import { ClientError, ClientStatus } from "../jetbridge.js" */
/** @import { Links } from "./links.js" */
/** @import { Token } from "./requests.js" */
/** @import { Commit, Subscription } from "./subscription.js" */
/** @import { Timer } from "./timing.js" */

/** Changes within this time share one new request for Server-Sent Events. */
const GATHER_MS = 50;
/** How often a request for Server-Sent Events looks whether its hidden tab can do without it. */
const PARK_MS = 1000;

export class Link {
  /** @type {Set<Subscription>} */
  subscriptions = new Set();
  /** @type {ClientStatus} */
  status = { phase: "connecting" };
  /** @type {Commit | undefined} The last commit of the present connection. */
  commit;
  #links;
  #stream;
  #connection;
  #credential;
  /** @type {Map<string | undefined, Subscription>} Those that the present connection has asked for. */
  #named = new Map();
  /** @type {Set<Subscription>} Those that are newer than the connection's credential, and wait for a check of it. */
  #unchecked = new Set();
  /** @type {Timer} The wait before the next connection. */
  #timer;
  /** @type {Timer} */
  #parkTimer;
  /** @type {(who?: string) => unknown} */
  #verify = () => {};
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
        // Subscriptions that are made right after `connect` need no check of their own.
        await undefined;
        this.#unchecked.clear();
        return context.requests.getToken(Boolean(this.#refusal));
      },
      identifiers: () => {
        this.#changed = false;
        return this.#name([...this.subscriptions].filter((sub) => !this.#unchecked.has(sub)));
      },
      onFrame: (text) => this.#receive(text),
      onLost: (error, fallBack) => (fallBack ? this.#fallBack(error) : this.#retry(error)),
      onSteady: () => this.subscriptions.size || links.release(stream),
    });
    this.#credential = new Credential(context, this.#connection, (known) => this.reopen(known));
    this.#open();
  }

  /** @param {Subscription} sub */
  add(sub) {
    const { options, identity } = this.#links.context;
    const who = sub.hooks?.who;
    this.subscriptions.add(sub);
    // With cookies a check costs a request, which a store's read has just saved.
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
    // A new request carries the page's present credential, so it needs no check.
    if (overSSE) return this.#replaceRequest(subs.length > 0);
    if (!welcomed) return;
    for (const sub of checked) sub.assumeEpoch(this.#epoch);
    this.#name(checked).forEach((identifier, index) => send?.({ command: "subscribe", identifier, more: index < checked.length - 1 || undefined }));
    if (checked.length < subs.length) this.#requestAfterCheck(subs.filter((sub) => this.#unchecked.has(sub)));
  }

  /** @param {number} cursor Asks for a commit at or above it, which the bridge would otherwise send only with an event or a ping. */
  wantCommit(cursor) {
    if (this.#parked) return this.#open(true);
    // A first commit comes unasked.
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
    this.#timer = this.commit = undefined;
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
    // A machine that slept ran no ticks, so here the clock decides.
    else if (Date.now() - this.#connection.heardAt > options.pingSeconds * 2000) this.#retry(unavailable(`${base} has gone silent`), 0);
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
      this.#timer = undefined;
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
      // After a rollback, the cursor that was asked for may never come.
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
    this.#refusal = undefined;
    this.#connection.welcomed = true;
    this.#credential.start(frame);
    if (overSSE) {
      // The request had to name its cursors before the epoch was known.
      const asked = [...this.#named.values()];
      if (asked.some((sub) => (sub.since === undefined) !== (sub.cursorIn(frame.epoch) === undefined))) return this.reopen(jwt);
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
    // The signing key may have been rotated under a cached token, so a fresh one gets one try.
    const tryFreshToken = reason === "unauthorized" && this.#connection.jwt && this.#refusal !== reason;
    if (tryFreshToken || reason === "token_expired") this.#refusal = reason;
    // A token that is too large for a frame may still fit in a handshake.
    if (reconnect || tryFreshToken || (this.#credential.authenticating && reason === "invalid_request")) return this.#retry(error);
    if (!stream || reason !== "invalid_request") return links.stop(error);
    // This replica does not know the stream. The default one will say where each topic is now.
    this.#retry(error, 1000 + backoff(this.#connection.attempts++), () => {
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
    this.#open(true, this.#unchecked.size ? undefined : this.#connection.jwt);
    if (this.status.phase === "open") this.#announceLoss(error);
  }

  /** @type {(sse?: boolean, known?: Token) => void} */
  #open(sse, known) {
    this.close();
    this.#unchecked.clear();
    this.#verify = this.#links.context.identity.expect();
    this.#connection.open(sse, known);
  }
}
