// Who the client is. What one user was sent must not be continued with another's events.

import { failure } from "./errors.js";

/** @import { ClientError } from "../jetbridge.js" */

/**
 * @typedef {object} Identity
 * @property {string} [who] The bridge's name for the user. An anonymous client has none, and may still log in.
 * @property {(error: ClientError) => void} [onChange] The user has changed, or logged out.
 * @property {() => void} [onDoubt] A read was refused, which may mean that the user has logged out.
 */

/**
 * Call this before a request. It returns a function to call with the answer's `who`, which returns an error if the user has changed.
 * @type {(user: Identity) => (who?: string) => ClientError | undefined}
 */
export const expectIdentity = (user) => {
  // An anonymous answer may be to a request from before the login.
  const whoAtRequest = user.who;
  return (who) => {
    if (who ? who === (user.who ??= who) : !whoAtRequest) return;
    const error = failure("identity_changed", "the user has changed");
    user.onChange?.(error);
    return error;
  };
};
