// Keeping a connection's credential the same as the page's.

import { RENEW_AHEAD_MS } from "./limits.js";

/** @import { Connection } from "./connection.js" */
/** @import { Context } from "./links.js" */
/** @import { Token } from "./requests.js" */
/** @import { Timer } from "./limits.js" */

/** @type {(jwt: Token) => number} In milliseconds, or NaN for a token that does not say. */
const expiryOf = (jwt) => {
  try {
    return JSON.parse(atob(`${jwt}`.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"))).exp * 1000;
  } catch {
    return NaN;
  }
};

/**
 * @typedef {object} Credential
 * @property {string} [who] The bridge's name for the user, from the connection's welcome frame.
 * @property {boolean} [authenticating] Whether an `authenticate` command is unanswered.
 * @property {(seconds: number) => void} onPing Takes the bridge's time from a ping.
 * @property {() => Promise<unknown>} checkCredential Gives the connection the page's present credential: in place where
 *   the bridge can do that, and else by a new connection. If the credential is another user's, the bridge takes no further command.
 */

/** @type {(context: Context, connection: Connection, welcome: { renew?: boolean, who?: string }, reopen: (known?: Token) => void) => Credential} */
export const keepCredential = ({ getToken, readRoute, user, pingSeconds }, connection, { renew: inPlace, who }, reopen) => {
  const { signal } = connection;
  /** @type {Promise<void> | undefined} */
  let renewal;
  /** @type {Timer} The wait before the next renewal, or the deadline of the one that is under way. */
  let timer;
  /** How far the bridge's clock is ahead of ours. */
  let skew = 0;
  /** How long before its expiry the token is to be renewed. */
  let ahead = 0;

  const plan = () => {
    const left = expiryOf(connection.jwt) - Date.now() - skew;
    if (renewal) return;
    clearTimeout(timer);
    if (!(left > 500)) return;
    ahead ||= Math.min(left / 2, RENEW_AHEAD_MS);
    timer = setTimeout(() => (renewal = renew(true)), Math.min(left - ahead, 2 ** 31 - 1));
  };

  /** @param {boolean} [expiring] */
  const renew = async (expiring) => {
    const { jwt, sendCommand } = connection;
    // New subscriptions wait for the renewal, so it has a deadline. The new connection that then opens also gets the present credential.
    clearTimeout(timer);
    timer = setTimeout(() => reopen(), pingSeconds * 2000);
    // If no token can be fetched, the old one stays in use.
    const token = await getToken(expiring).catch(() => jwt);
    // A page cannot read its cookies, so the bridge is asked whose they are.
    const differs = token ? token !== jwt : user.who && (await readRoute("head", {}, {}, signal).then(() => user.who !== who, () => true));
    if (signal.aborted) return;
    if (differs) {
      if (!token || !jwt || !inPlace || !sendCommand) return reopen(token);
      connection.jwt = token;
      credential.authenticating = true;
      sendCommand({ command: "authenticate", token });
    }
    // With no new token, the next try comes at half the remaining time.
    if (differs || expiring) ahead = 0;
    renewal = undefined;
    plan();
  };

  /** @type {Credential} */
  const credential = {
    who,
    onPing: (seconds) => {
      // A ping has whole seconds, so only a larger difference means a wrong clock.
      skew = seconds * 1000 - Date.now();
      if (!(Math.abs(skew) > 5000)) skew = 0;
      plan();
    },
    checkCredential: async () => {
      // A renewal that is under way may have begun before the user changed.
      await renewal;
      return signal.aborted || (renewal ??= renew());
    },
  };
  signal.addEventListener("abort", () => clearTimeout(timer));
  plan();
  return credential;
};
