// One subscription's place in its stream, across connections.

import { call, failure, report } from "./errors.js";

/** @import { ClientError, Event, Filter, Handlers } from "../jetbridge.js" */
/** @import { Link } from "./link.js" */
/** @import { Timer } from "./timing.js" */

/** @typedef {{ cursor: number, proof?: string }} Commit */

/**
 * What a subscription that feeds stores has beyond its handlers.
 * @typedef {object} StoreHooks
 * @property {string} [who] Whom its read was answered for, just now.
 * @property {(error?: ClientError) => void} onInterrupted Events have stopped for now.
 * @property {() => boolean} keepsPresent
 */

export class Subscription {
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
    /** Everything up to this id was handled, or reported as missed. */
    this.cursor = cursor;
    /** The stream that `cursor` belongs to. */
    this.epoch = epoch;
    /** Lets the bridge tell whether that stream has been rolled back since. */
    this.proof = proof;
  }

  /** @param {string} epoch */
  assumeEpoch(epoch) {
    if (this.cursor !== undefined && this.epoch) return;
    this.epoch = epoch;
    this.#epochAssumed = true;
  }

  forgetAssumedEpoch() {
    if (this.#epochAssumed) this.epoch = undefined;
  }

  /** @param {string} epoch A cursor into another stream is not sent; `accept` then reports the loss. */
  cursorIn(epoch) {
    return epoch && this.epoch && this.epoch !== epoch ? undefined : this.cursor;
  }

  /**
   * @param {number} serial Keeps late frames of an earlier, equal subscription from reaching this one.
   * @param {number | undefined} since It may be below the cursor.
   * @param {string | undefined} proof
   */
  name(serial, since, proof) {
    this.accepted = this.caughtUp = false;
    this.since = since;
    return (this.identifier = JSON.stringify({ channel: "KioskEvents", ...this.filter, since, proof: (since !== undefined && proof) || undefined, serial }));
  }

  /** @type {(epoch: string, notice: { head: number, truncated: boolean }) => void} */
  accept(epoch, { head, truncated }) {
    const { onTruncated, onSubscribed, onError } = this.handlers;
    const { following, cursor = head } = this;
    const replaced = this.epoch !== epoch;
    // The bridge compares its head only with the `since` that it was given.
    const missed = truncated || replaced || (!this.accepted && head < cursor && Number(this.since) < cursor);
    // A replay may follow, after truncated too, so head must not move the cursor up. It moves
    // it down when the stream has gone back, as the ids in between will be used again.
    this.cursor = replaced || (missed && head < cursor) ? head : cursor;
    this.epoch = epoch;
    this.#epochAssumed = false;
    this.accepted = this.everAccepted = this.following = true;
    this.tried = {};
    if (missed) {
      this.proof = this.commit = undefined;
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
    // A proof covers every message before the one that it names, so it also serves a replay that is under way.
    if (this.accepted && commit.cursor >= Number(this.cursor)) this.proof = commit.proof;
    if (!this.caughtUp) return;
    this.advance(commit.cursor);
    this.commit = commit;
    this.everCaughtUp = true;
  }

  /** @param {ClientError} [error] */
  interrupt(error) {
    this.following = false;
    this.commit = undefined;
    this.hooks?.onInterrupted(error);
  }
}
