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
export const keepCredential = ({ getToken, readRoute, user, pingSeconds }, connection, { renew: takesAuthenticate, who }, reopen) => {
  const { signal } = connection;
  /** @type {Promise<void> | undefined} The renewal that is under way. */
  let renewal;
  /** @type {Timer} The wait before the next renewal, or the deadline of the one that is under way. */
  let timer;
  /** How far the bridge's clock is ahead of ours. */
  let skew = 0;
  /** How long before its expiry the token is to be renewed, or 0 until `planRenewal` has chosen. */
  let leadMs = 0;

  const planRenewal = () => {
    const left = expiryOf(connection.jwt) - Date.now() - skew;
    if (renewal) return;
    clearTimeout(timer);
    // The token has no expiry (NaN), or is too close to it to be renewed in time.
    if (!(left > 500)) return;
    leadMs ||= Math.min(left / 2, RENEW_AHEAD_MS);
    // setTimeout fires at once for a delay of 2 ** 31 or more.
    timer = setTimeout(() => (renewal = renew(true)), Math.min(left - leadMs, 2 ** 31 - 1));
  };

  /** @param {boolean} [expiring] Whether the token is about to expire, so that the page's cached one will not do. */
  const renew = async (expiring) => {
    const { jwt, sendCommand } = connection;
    // New subscriptions wait for the renewal, so it has a deadline of two ping intervals. The new connection that then opens also gets the present credential.
    clearTimeout(timer);
    timer = setTimeout(() => reopen(), pingSeconds * 2000);
    // If no token can be fetched, the old one stays in use.
    const token = await getToken(expiring).catch(() => jwt);
    // A page cannot read its cookies, so the bridge is asked whose they are.
    const credentialChanged = token ? token !== jwt : user.who && (await readRoute("head", {}, {}, signal).then(() => user.who !== who, () => true));
    if (signal.aborted) return;
    if (credentialChanged) {
      if (!token || !jwt || !takesAuthenticate || !sendCommand) return reopen(token);
      connection.jwt = token;
      credential.authenticating = true;
      sendCommand({ command: "authenticate", token });
    }
    // With no new token, the next try comes at half the remaining time.
    if (credentialChanged || expiring) leadMs = 0;
    renewal = undefined;
    planRenewal();
  };

  /** @type {Credential} */
  const credential = {
    who,
    onPing: (seconds) => {
      // A ping has whole seconds, so only a larger difference means a wrong clock.
      skew = seconds * 1000 - Date.now();
      if (!(Math.abs(skew) > 5000)) skew = 0;
      planRenewal();
    },
    checkCredential: async () => {
      // A renewal that is under way may have begun before the user changed.
      await renewal;
      return signal.aborted || (renewal ??= renew());
    },
  };
  signal.addEventListener("abort", () => clearTimeout(timer));
  planRenewal();
  return credential;
};
