// What to do when the bridge rejects a subscription.

import { failure, unavailable } from "./errors.js";
import { interrupt } from "./subscription.js";
import { UNKNOWN_TOPIC_MS, backoff } from "./limits.js";

/** @import { Links } from "./links.js" */
/** @import { Subscription } from "./subscription.js" */

/** @type {(links: Links, sub: Subscription, rejection: { code: string, reason: string, stream?: string }, askAgain: () => void, reopen: () => void) => void} `askAgain` subscribes on the same connection, and `reopen` on a new one. */
export const onRejection = (links, sub, { code, reason, stream }, askAgain, reopen) => {
  const tried = (sub.tried ??= {});
  const message = `cannot subscribe to ${sub.filter.topic}: ${reason}`;
  /** @type {(action: () => void, atOnce?: boolean) => void} */
  const retry = (action, atOnce) => {
    sub.timer = setTimeout(() => action(), atOnce ? 0 : 1000 + backoff(2));
    if (sub.following || !atOnce) interrupt(sub, unavailable(message));
  };
  sub.everJoined = false;

  if (["rate_limited", "limit_reached"].includes(code)) {
    retry(askAgain);
  } else if (stream) {
    // Bridges that disagree about a topic's stream must not pass a subscription back and forth at full speed.
    retry(() => links.move(sub, stream), !tried.moved);
    tried.moved = true;
  } else if (code === "unknown_topic" && Date.now() < (tried.deadline ?? Infinity)) {
    if (!tried.deadline) console.warn(`jetbridge: ${message}; trying again`);
    tried.deadline ??= Date.now() + UNKNOWN_TOPIC_MS;
    // Only a new connection can reach another bridge, which may know the topic.
    retry(reopen);
  } else if (code === "forbidden" && sub.onInterrupted && !tried.reopened) {
    // This subscription feeds a store whose read was just allowed, so the connection's credential may be older than the grant.
    retry(reopen, (tried.reopened = true));
  } else {
    links.end(sub, failure("rejected", message));
  }
};
