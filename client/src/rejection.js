// What to do when the bridge rejects a subscription.

import { failure, unavailable } from "./errors.js";
import { UNKNOWN_TOPIC_MS, backoff } from "./timing.js";

/** @import { Link } from "./link.js" */
/** @import { Links } from "./links.js" */
/** @import { Subscription } from "./subscription.js" */

/** @type {(links: Links, link: Link, sub: Subscription, rejection: { code: string, reason: string, stream?: string }) => void} */
export const onRejection = (links, link, sub, { code, reason, stream }) => {
  const { tried } = sub;
  const message = `cannot subscribe to ${sub.filter.topic}: ${reason}`;
  /** @type {(action: () => void, delay: number) => void} */
  const later = (action, delay) => {
    sub.timer = setTimeout(action, delay);
    if (sub.following) sub.interrupt(unavailable(message));
  };
  sub.forgetAssumedEpoch();
  sub.everCaughtUp = false;

  if (code === "rate_limited" || code === "limit_reached") {
    later(() => link.request([sub]), 1000 + backoff(2));
  } else if (stream) {
    // Replicas that disagree must not pass a subscription back and forth at full speed.
    later(() => links.move(sub, stream), tried.moved ? 1000 + backoff(3) : 0);
    tried.moved = true;
  } else if (code === "unknown_topic" && Date.now() < (tried.deadline ?? Infinity)) {
    if (!tried.deadline) console.warn(`jetbridge: ${message}; trying again, in case a deploy is under way`);
    tried.deadline ??= Date.now() + UNKNOWN_TOPIC_MS;
    // Only a new connection can reach another replica.
    later(() => link.reopen(), 1000 + backoff(3));
  } else if (code === "forbidden" && !tried.renewed && sub.hooks) {
    // The store has just been allowed its read, so the connection's credential is older than the grant.
    tried.renewed = true;
    later(() => link.reopen(), 0);
  } else {
    links.end(sub, failure("rejected", message));
  }
};
