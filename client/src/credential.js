// Keeping a connection's credential the same as the page's.

/** @import { Connection } from "./connection.js" */
/** @import { Context } from "./links.js" */
/** @import { Token } from "./requests.js" */
/** @import { Timer } from "./timing.js" */

const RENEW_AHEAD_MS = 60_000;

/** @type {(jwt: Token) => number} In milliseconds, or NaN for a token that does not say. */
const expiryOf = (jwt) => {
  try {
    return JSON.parse(atob(String(jwt).split(".")[1].replace(/-/g, "+").replace(/_/g, "/"))).exp * 1000;
  } catch {
    return NaN;
  }
};

export class Credential {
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
    this.#renewal = undefined;
  }

  /** @param {number} seconds The bridge's time. */
  onPing(seconds) {
    // A ping has whole seconds, so only a larger difference means a wrong clock.
    const ahead = seconds * 1000 - Date.now();
    this.#skew = Math.abs(ahead) > 5000 ? ahead : 0;
    this.#plan();
  }

  /**
   * Gives the connection the page's present credential: in place where the bridge can do that, and else by a new
   * connection. Either way, the bridge will say if it is someone else's before it takes another command.
   */
  async check() {
    const { signal } = this.#connection;
    // One that is under way may have begun before the user changed.
    await this.#renewal;
    if (!signal.aborted) await this.#renew();
  }

  /** @param {boolean} [expiring] */
  #renew(expiring) {
    return (this.#renewal ??= this.#replace(expiring));
  }

  /** @param {boolean} [expiring] */
  async #replace(expiring) {
    const { signal, jwt } = this.#connection;
    const { requests, identity, options } = this.#context;
    // New subscriptions wait for this, and a new connection checks the credential too.
    this.#deadline = setTimeout(() => this.#reopen(), options.pingSeconds * 2000);
    // After a failure the old token serves on.
    const next = await requests.getToken(expiring).catch(() => jwt);
    // A page cannot read its cookies, so the bridge is asked whose they are.
    const doubtful = !next && identity.who && !(await requests.read("head", {}, {}, signal).catch(() => undefined));
    if (signal.aborted) return;
    clearTimeout(this.#deadline);
    this.#renewal = undefined;
    if (next ? next !== jwt : doubtful || identity.who !== this.who) {
      if (!next || !jwt || !this.#inPlace) return this.#reopen(next);
      this.#connection.jwt = next;
      this.authenticating = true;
      this.#connection.send?.({ command: "authenticate", token: next });
    } else if (!expiring) {
      return;
    }
    // With no new token, the next try comes at half the remaining time.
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
}
