// Who the client is. What one user was sent must not be continued with another's events.

import { failure } from "./errors.js";

/** @import { ClientError } from "../jetbridge.js" */

export class Identity {
  /** @type {string | undefined} The bridge's name for the user. An anonymous client has none, and may still log in. */
  who;
  #onChange;

  /**
   * @param {(error: ClientError) => void} onChange
   * @param {() => void} onRefusal A refused read does not say whom it was refused to, and may mean that the user has logged out.
   */
  constructor(onChange, onRefusal) {
    this.onRefusal = onRefusal;
    this.#onChange = onChange;
  }

  /**
   * Call this before a request, and its result with the `who` of the answer. That returns an error if the user has changed.
   * @returns {(who?: string) => ClientError | undefined}
   */
  expect() {
    // An anonymous answer may be to a request from before the login.
    const before = this.who;
    return (who = undefined) => {
      if (who ? who === (this.who ??= who) : !before) return;
      const error = failure("identity_changed", "someone else has logged in, or nobody is");
      this.#onChange(error);
      return error;
    };
  }
}
