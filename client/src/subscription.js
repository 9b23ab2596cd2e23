// One subscription's place in its stream, across connections.

import { call, failure, report } from "./errors.js";

/** @import { ClientError, Filter, Handlers } from "../jetbridge.js" */
/** @import { Link } from "./link.js" */
/** @import { Timer } from "./limits.js" */

/** @typedef {{ cursor: number, proof?: string }} Commit */

/**
 * @typedef {object} Subscription
 * @property {Filter} filter
 * @property {Handlers} handlers
 * @property {number} [cursor] Everything up to this id was handled, or reported as missed.
 * @property {string} [epoch] The stream that `cursor` belongs to.
 * @property {string} [proof] Lets the bridge tell whether that stream has been rolled back since.
 * @property {(error?: ClientError) => void} [onInterrupted] Called when its connection is lost, or it is rejected and will ask again. Only a subscription that feeds stores has this and the next two.
 * @property {() => boolean} [keepsPresent] Whether it feeds a presence store, for which even a hidden tab stays connected.
 * @property {string} [who] The user for whom the stores' read was answered, if that read has just been made.
 * @property {Link} [link] The link that carries it, until it ends.
 * @property {boolean} [unchecked] Whether it is newer than the connection's credential, and waits for a check of that.
 * @property {string} [identifier] Its name on the present connection.
 * @property {number} [since] The cursor in that name, which may be below `cursor`.
 * @property {boolean} [accepted] Whether `subscribed` has come for that name.
 * @property {boolean} [joined] Whether `caught_up` has come for that name, so that commits apply to it.
 * @property {boolean} [everJoined] The same for any name, unless it was rejected since.
 * @property {Commit} [lastCommit] The last commit that applied to it, unless it was interrupted since.
 * @property {boolean} [following] Whether the handlers were told of `subscribed`, with no interruption since.
 * @property {{ reopened?: boolean, moved?: boolean, deadline?: number }} [tried] What was done about rejections since it was last accepted.
 * @property {Timer} [timer] The wait before it asks again.
 */

/** @type {(sub: Subscription, epoch: string) => number | undefined} The cursor to send as `since`. One from another epoch is not sent; `accept` then reports the loss. */
export const cursorIn = (sub, epoch) => (epoch && sub.epoch && sub.epoch !== epoch ? undefined : sub.cursor);

/** @type {(sub: Subscription, epoch: string, notice: { head: number, truncated: boolean }) => void} */
export const accept = (sub, epoch, { head, truncated }) => {
  const { onTruncated, onSubscribed, onError } = sub.handlers;
  const { following, cursor = head, since = cursor } = sub;
  const replaced = cursorIn(sub, epoch) !== sub.cursor;
  // The bridge compares its head only with the `since` that it was given. If that was below the cursor, a rollback to between the two is noticed here.
  const missed = truncated || replaced || (head < cursor && since < cursor);
  // A replay may follow, after truncated too, so head must not move the cursor up. The cursor becomes
  // head only if the stream was replaced or rolled back, as the ids in between will be used again.
  sub.cursor = replaced || (missed && head < cursor) ? head : cursor;
  sub.epoch = epoch;
  sub.accepted = sub.following = true;
  sub.tried = undefined;
  if (missed) {
    sub.proof = sub.lastCommit = undefined;
    if (onTruncated) call(onTruncated, { head, epoch });
    else call(onError ?? report, failure("truncated", `events of ${sub.filter.topic} were missed; use onTruncated`));
  }
  // A handler above may have ended the subscription, which unsets `link`.
  if (sub.link && (missed || !following)) call(onSubscribed, { head, epoch });
};

/**
 * Takes in a ping, a commit or a disconnect, whose cursor says nothing of subscriptions that the bridge had not yet accepted.
 * @type {(sub: Subscription, frame: Commit & { type: string }) => void}
 */
export const advance = (sub, frame) => {
  const isCommit = frame.type === "commit";
  if (isCommit && sub.joined) sub.lastCommit = frame;
  if (!sub.accepted || !(frame.cursor >= Number(sub.cursor))) return;
  // A proof covers every message before the one that it names, so it is valid even for a cursor that is still replaying.
  if (isCommit) sub.proof = frame.proof;
  if (!isCommit || sub.joined) sub.cursor = frame.cursor;
};

/** @type {(sub: Subscription, error?: ClientError) => void} */
export const interrupt = (sub, error) => {
  sub.following = false;
  sub.lastCommit = undefined;
  sub.onInterrupted?.(error);
};
