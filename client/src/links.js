// A client's links, one for each stream in use, and the status that they add up to.

import { call, failure, report } from "./errors.js";
import { createLink } from "./link.js";
import { notify } from "./listeners.js";

/** @import { ClientError, ClientStatus, Options } from "../jetbridge.js" */
/** @import { Link } from "./link.js" */
/** @import { Listeners } from "./listeners.js" */
/** @import { Requests } from "./requests.js" */
/** @import { Subscription } from "./subscription.js" */

/** @typedef {Requests & Options & { pingSeconds: number }} Context */

/**
 * @typedef {object} Links
 * @property {ClientStatus} status
 * @property {ClientError} [closed] Why the client is closed, if it is.
 * @property {Listeners} watchers Called when the status changes.
 * @property {() => void} [onCommit] Called after each commit of any link.
 * @property {(topic: string) => Link | undefined} linkOf
 * @property {(sub: Subscription) => void} add
 * @property {(sub: Subscription) => boolean} drop Ends a subscription silently, and returns whether it was still going.
 * @property {(sub: Subscription, error: ClientError) => void} end Ends a subscription, and tells its `onError`.
 * @property {(sub: Subscription, stream: string) => void} move Hands a subscription to a stream's link.
 * @property {(stream: string) => boolean} release Closes a link that is not in use, unless it is the last.
 * @property {() => void} updateStatus
 * @property {(error?: ClientError) => void} stop Closes the client. There is no error if the page asked for that.
 */

/** @type {(context: Context) => Links} */
export const createLinks = (context) => {
  /** @type {Set<Subscription>} */
  const subscriptions = new Set();
  /** @type {Map<string, Link>} The default stream's name is "". */
  const byStream = new Map();
  /** @type {Map<string, string>} The stream of each topic, as far as it is known. */
  const streams = new Map();
  const controller = new AbortController();

  /** @type {Links} */
  const links = {
    status: { phase: "connecting" },
    watchers: new Set(),
    linkOf: (topic) => byStream.get(streams.get(topic) ?? ""),
    add: (sub) => {
      const { closed } = links;
      subscriptions.add(sub);
      if (closed) queueMicrotask(() => links.end(sub, closed));
      else links.move(sub, streams.get(sub.filter.topic) ?? "");
    },
    drop: (sub) => {
      sub.link?.drop(sub);
      sub.link = undefined;
      return subscriptions.delete(sub);
    },
    end: (sub, error) => links.drop(sub) && call(sub.handlers.onError ?? report, error),
    move: (sub, stream) => {
      sub.link?.drop(sub);
      sub.link = byStream.get(stream) ?? createLink(context, links, stream);
      streams.set(sub.filter.topic, stream);
      byStream.set(stream, sub.link);
      sub.link.add(sub);
      // Later, as watchers must not run inside the caller's `subscribe`.
      queueMicrotask(links.updateStatus);
    },
    release: (stream) => {
      if (byStream.size < 2) return false;
      byStream.get(stream)?.hangUp();
      byStream.delete(stream);
      links.updateStatus();
      return true;
    },
    updateStatus: () => {
      // The client's status is that of its worst link.
      const all = [...byStream.values()].map((link) => link.status);
      const worst = all.find(({ error }) => error) ?? all.find(({ phase }) => phase !== "open") ?? all[0];
      if (links.closed || (worst.phase === links.status.phase && worst.error === links.status.error)) return;
      links.status = worst;
      notify(links.watchers);
    },
    stop: (error) => {
      if (links.closed) return;
      byStream.forEach((link) => link.hangUp());
      controller.abort();
      links.closed = error ?? failure("closed", "the client is closed");
      links.status = { phase: "closed", error };
      notify(links.watchers);
      for (const sub of [...subscriptions]) {
        if (error) links.end(sub, error);
        else links.drop(sub);
      }
    },
  };

  context.user.onChange = links.stop;
  context.user.onDoubt = () => byStream.forEach((link) => link.checkCredential());
  for (const type of ["online", "offline", "pagehide", "pageshow", "visibilitychange"]) {
    // Capturing lets the window hear the document's event.
    globalThis.addEventListener?.(type, (event) => byStream.forEach((link) => link.onPageEvent(event)), { signal: controller.signal, capture: true });
  }
  byStream.set("", createLink(context, links, ""));
  return links;
};
