// A link keeps the subscriptions of one stream going over one connection after another.

import { openConnection } from "./connection.js";
import { keepCredential } from "./credential.js";
import { call, failure, unavailable } from "./errors.js";
import { expectIdentity } from "./identity.js";
import { decodeEvents } from "./json.js";
import { onRejection } from "./rejection.js";
import { toQuery } from "./requests.js";
import { accept, advance, cursorIn, interrupt } from "./subscription.js";
import { GATHER_MS, backoff } from "./limits.js";

/** @import { ClientError, ClientStatus } from "../jetbridge.js" */
/** @import { Connection, Health } from "./connection.js" */
/** @import { Credential } from "./credential.js" */
/** @import { Context, Links } from "./links.js" */
/** @import { Token } from "./requests.js" */
/** @import { Commit, Subscription } from "./subscription.js" */
/** @import { Timer } from "./limits.js" */

/**
 * @typedef {object} Link
 * @property {ClientStatus} status
 * @property {Commit} [lastCommit] The latest commit on the present connection.
 * @property {number} [staleAt] When its stores turn stale, or 0 unless they are waiting for a late one. See stores.js.
 * @property {(sub: Subscription) => void} add
 * @property {(sub: Subscription) => void} drop
 * @property {(cursor: number) => void} wantCommit Asks for a commit at or above a cursor. Without that, a quiet link may get none until its next ping.
 * @property {() => void} checkCredential See credential.js.
 * @property {(event: Event) => void} onPageEvent Takes the browser's events about the network and the page's visibility.
 * @property {() => void} hangUp Ends the connection and its timers, and tells nobody.
 */

/** @type {(context: Context, links: Links, stream: string) => Link} `stream` is empty for the default stream. */
export const createLink = (context, links, stream) => {
  const { base, user, getToken, readRoute, token, parse, observer, pingSeconds } = context;
  // An empty `epoch` asks the bridge to name the stream's epoch in its welcome. `renew` asks for `who`, and for the `authenticate` command.
  const path = `/events${toQuery({ ping: pingSeconds, epoch: "", renew: 1, commits: 1, stream: stream || null, observer: observer ? 1 : null })}`;
  /** @type {Set<Subscription>} */
  const subscriptions = new Set();
  /** @type {Map<string | undefined, Subscription>} The subscriptions that the present connection has asked for, by identifier. */
  const byIdentifier = new Map();
  /** @type {Health} */
  const health = { attempts: 0, silentTicks: 0, heardAt: 0 };
  /** @type {Connection} */
  let connection;
  /** @type {AbortController | undefined} */
  let controller;
  /** @type {Credential | undefined} Set once the present connection has had its welcome frame. */
  let credential;
  /** @type {Timer} The wait before the next connection. */
  let timer;
  /** @type {string | undefined} Why the bridge refused the last token, until it accepts one. */
  let tokenRefusal;
  /** Whether the subscriptions have changed since the request for Server-Sent Events was made. */
  let requestOutdated = false;
  /** Whether the link has closed its Server-Sent Events because the tab is hidden. */
  let closedWhileHidden = false;
  /** The cursor for which a commit has been asked, until it comes. */
  let wantedCommit = 0;
  let epoch = "";
  let serial = 0;

  /**
   * Gives each subscription a new identifier for the present connection, and returns the identifiers.
   * @param {Subscription[]} subs
   */
  const assignIdentifiers = (subs) => {
    // Those that had caught up resume from one cursor, the lowest, so that the bridge replays them together in id order.
    const together = subs.filter((sub) => sub.everJoined && sub.epoch === epoch).sort((a, b) => Number(a.cursor) - Number(b.cursor));
    return subs.map((sub) => {
      const from = together.includes(sub) ? together[0] : sub;
      const since = (sub.since = cursorIn(from, epoch));
      // The serial keeps late frames of an earlier, equal subscription from reaching this one.
      sub.identifier = JSON.stringify({ channel: "KioskEvents", ...sub.filter, since, proof: (since && from.proof) || undefined, serial: ++serial });
      sub.accepted = sub.joined = false;
      clearTimeout(sub.timer);
      byIdentifier.set(sub.identifier, sub);
      return sub.identifier;
    });
  };

  /**
   * Server-Sent Events take no commands, so changing the subscriptions or asking for a commit needs a new request. It waits
   * until the bridge has answered each subscription of the present request, or constant changes would starve them.
   */
  const replaceRequest = () => {
    if (!connection.overSSE || !credential || !(requestOutdated || wantedCommit) || [...byIdentifier.values()].some((sub) => !sub.accepted)) return;
    timer ??= setTimeout(() => {
      timer = undefined;
      if (requestOutdated || wantedCommit) reopen();
    }, GATHER_MS);
  };

  /** @param {Subscription[]} subs */
  const askFor = async (subs) => {
    const { overSSE, sendCommand, signal } = connection;
    requestOutdated ||= subs.length > 0;
    // A new request carries the page's present credential, so it needs no check.
    if (overSSE || !credential) return replaceRequest();
    if (subs.some((sub) => sub.unchecked)) await credential.checkCredential();
    if (signal.aborted) return;
    for (const sub of subs) sub.unchecked = false;
    assignIdentifiers(subs.filter((sub) => subscriptions.has(sub))).forEach((identifier, index, run) => sendCommand?.({ command: "subscribe", identifier, more: index + 1 < run.length }));
  };

  /** @param {{ epoch: string, renew?: boolean, who?: string }} frame */
  const onWelcome = (frame) => {
    const { overSSE, jwt } = connection;
    epoch = frame.epoch;
    tokenRefusal = undefined;
    credential = keepCredential(context, connection, frame, reopen);
    // A request for Server-Sent Events had to name its cursors before the epoch was known.
    if ([...byIdentifier.values()].some((sub) => (sub.since === undefined) !== (cursorIn(sub, epoch) === undefined))) return reopen(jwt);
    askFor([...subscriptions].filter((sub) => !byIdentifier.has(sub.identifier)));
    link.status = { phase: "open", transport: overSSE ? "sse" : "websocket" };
    links.updateStatus();
  };

  /** The client usually learns a topic's stream from a rejection on the default stream's link. While that link is refused, this asks /head instead. */
  const findOtherStreams = () => {
    const neverJoined = () => [...subscriptions].filter((sub) => !sub.everJoined);
    new Set(neverJoined().map((sub) => sub.filter.topic)).forEach(async (topic) => {
      const answer = await readRoute("head", { topic }).catch(() => undefined);
      for (const sub of neverJoined()) if (answer?.stream && sub.filter.topic === topic) links.move(sub, answer.stream);
    });
  };

  /** @param {{ reason: ClientError["code"], detail?: string, reconnect: boolean }} frame */
  const onDisconnect = ({ reason, detail, reconnect }) => {
    const error = failure(reason, detail ?? reason);
    if (reason === "unavailable" && !stream && !credential) findOtherStreams();
    // The signing key may have been rotated under a cached token, so a fresh one gets one try.
    const tryFreshToken = reason === "unauthorized" && connection.jwt && tokenRefusal !== reason;
    if (tryFreshToken || reason === "token_expired") tokenRefusal = reason;
    // A token that is too large for a frame may still fit in a handshake.
    if (reconnect || tryFreshToken || (credential?.authenticating && reason === "invalid_request")) return retry(error);
    // Any other refusal is final, except that of a stream's name.
    if (!stream || reason !== "invalid_request") return links.stop(error);
    // This bridge does not know the stream. The default stream's link will learn where each topic is now.
    retry(error, 1000 + backoff(health.attempts++), () => {
      for (const sub of [...subscriptions]) links.move(sub, "");
      if (!links.release(stream)) open();
    });
  };

  /** @type {(sub: Subscription, frame: any, text: string) => void} */
  const receiveFor = (sub, frame, text) => {
    const { message, type = message.type } = frame;
    if (message?.id) {
      // The subscription may have resumed from another's lower cursor (see `assignIdentifiers`), and so get events that it has had.
      if (message.id <= Number(sub.cursor)) return;
      try {
        // Only a subscription that feeds stores has `onInterrupted`, and only stores evaluate queries.
        decodeEvents(frame, text, parse, sub.onInterrupted);
      } catch (error) {
        return links.end(sub, /** @type {ClientError} */ (error));
      }
      sub.cursor = message.id;
      return call(sub.handlers.onEvent, message);
    }
    if (type === "caught_up") {
      sub.joined = sub.everJoined = true;
    } else if (type === "subscribed") {
      // After a rollback, the cursor that was asked for may never come.
      if (message.truncated) wantedCommit = 0;
      accept(sub, epoch, message);
    } else if (type === "reject_subscription") {
      byIdentifier.delete(sub.identifier);
      onRejection(links, sub, frame, () => askFor([sub]), reopen);
    } else if (type === "unsubscribed") {
      byIdentifier.delete(sub.identifier);
      links.end(sub, failure("reach_revoked", `access to ${sub.filter.topic} was revoked`));
    }
    replaceRequest();
  };

  /** @type {(text: string, identityError: (who?: string) => unknown) => void} */
  const receive = (text, identityError) => {
    const frame = JSON.parse(text);
    const { type } = frame;
    const sub = byIdentifier.get(frame.identifier);
    if (sub) return receiveFor(sub, frame, text);
    if ("cursor" in frame) for (const each of byIdentifier.values()) advance(each, frame);
    if (type === "welcome") {
      if (!identityError(frame.who)) onWelcome(frame);
    } else if (type === "commit") {
      link.lastCommit = frame;
      if (frame.cursor >= wantedCommit) wantedCommit = 0;
      links.onCommit?.();
    } else if (type === "ping") {
      credential?.onPing(frame.message);
    } else if (type === "authenticated") {
      if (credential) credential.authenticating = false;
    } else if (type === "disconnect") {
      onDisconnect(frame);
    }
  };

  const hangUp = () => {
    controller?.abort();
    clearTimeout(timer);
    for (const sub of subscriptions) clearTimeout(sub.timer);
    byIdentifier.clear();
    timer = credential = link.lastCommit = undefined;
    wantedCommit = 0;
    closedWhileHidden = false;
  };

  /** @param {ClientError} [error] */
  const announceDisconnect = (error) => {
    health.silentTicks = 0;
    link.status = { phase: "connecting", error };
    for (const sub of subscriptions) interrupt(sub, error);
    links.updateStatus();
  };

  /** @type {(error?: ClientError, delay?: number, next?: () => void) => void} */
  const retry = (error, delay = backoff(health.attempts++), next = () => open()) => {
    hangUp();
    if (!subscriptions.size && links.release(stream)) return;
    timer = setTimeout(next, delay);
    announceDisconnect(error);
  };

  /**
   * Replaces a working connection. The cursors carry over, so nobody is told unless that fails.
   * @param {Token} [jwt] A token that was fetched just now. It is not used if a subscription is newer, as the user may have changed in between.
   */
  const reopen = (jwt) => open(Boolean(connection.overSSE), [...subscriptions].some((sub) => sub.unchecked) ? undefined : jwt);

  /** @param {boolean} pingIntervalPassed */
  const onTick = (pingIntervalPassed) => {
    // The welcome does not reset the count: the back-off must grow if a bridge accepts each connection and then closes it.
    if (pingIntervalPassed) health.attempts = 0;
    if (pingIntervalPassed && !subscriptions.size && links.release(stream)) return;
    // Over HTTP/1.1 all tabs share six connections to a host, so a hidden tab closes its Server-Sent Events.
    if (!connection.overSSE || !globalThis.document?.hidden || wantedCommit || [...subscriptions].some((sub) => !sub.joined || sub.keepsPresent?.())) return;
    hangUp();
    closedWhileHidden = true;
    announceDisconnect();
  };

  /** @type {(overSSE?: boolean, jwt?: Token) => void} */
  const open = (overSSE, jwt) => {
    const identityError = expectIdentity(user);
    hangUp();
    controller = new AbortController();
    openConnection(context, path, health, (connection = {
      signal: controller.signal,
      overSSE,
      jwt,
      onTick,
      onFrame: (text) => receive(text, identityError),
      getToken: async () => {
        // Yielding first lets this token cover the subscriptions that are made right after `connect`, so they need no credential check.
        await undefined;
        for (const sub of subscriptions) sub.unchecked = false;
        return getToken(Boolean(tokenRefusal));
      },
      identifiers: () => {
        requestOutdated = false;
        return assignIdentifiers([...subscriptions].filter((sub) => !sub.unchecked));
      },
      onLost: (error, fallBack) => {
        if (!fallBack) return retry(error);
        // Server-Sent Events are tried at once, so that a bridge that was merely down is not taken for a network without sockets.
        health.silentTicks = 0;
        connection.overSSE = true;
        reopen(connection.jwt);
        if (link.status.phase === "open") announceDisconnect(error);
      },
    }));
  };

  /** @type {Link} */
  const link = {
    status: { phase: "connecting" },
    hangUp,
    checkCredential: () => credential?.checkCredential(),
    add: (sub) => {
      // With cookies, a credential check costs a request. It is skipped if a store's read has just shown that the user is the connection's.
      sub.unchecked = Boolean(token || (sub.who ? sub.who !== credential?.who : user.who));
      subscriptions.add(sub);
      if (closedWhileHidden) reopen();
      else askFor([sub]);
    },
    drop: (sub) => {
      subscriptions.delete(sub);
      clearTimeout(sub.timer);
      if (!byIdentifier.delete(sub.identifier)) return;
      connection.sendCommand?.({ command: "unsubscribe", identifier: sub.identifier });
      requestOutdated = true;
      replaceRequest();
    },
    wantCommit: (cursor) => {
      if (closedWhileHidden) reopen();
      // A first commit comes unasked.
      if (!link.lastCommit || cursor <= Math.max(link.lastCommit.cursor, wantedCommit)) return;
      wantedCommit = cursor;
      connection.sendCommand?.({ command: "commit", cursor });
      replaceRequest();
    },
    onPageEvent: (event) => {
      const { type, persisted } = /** @type {PageTransitionEvent} */ (event);
      if (type === "offline") {
        retry(unavailable("the browser is offline"));
      } else if (type === "pagehide") {
        // The page may come back from the back/forward cache after a logout, so it must not wake up live.
        hangUp();
        announceDisconnect(unavailable("the page was left"));
      } else if (type === "pageshow" ? !persisted : type !== "online" && document.hidden) {
        // The first showing, or a page that became hidden.
      } else if (link.status.phase !== "open") {
        retry(link.status.error, 0);
      } else if (Date.now() - health.heardAt > pingSeconds * 2000) {
        // A machine that slept ran no ticks, so here the clock decides.
        retry(unavailable(`${base} has gone silent`), 0);
      } else {
        link.checkCredential();
      }
    },
  };
  open();
  return link;
};
