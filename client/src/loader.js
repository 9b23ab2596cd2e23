// When a store reads /state: by the earliest time that was asked for, never twice at once, and again after a failure.

import { unavailable } from "./errors.js";
import { FIRST_READ_MS, UNKNOWN_TOPIC_MS, backoff } from "./limits.js";

/** @import { ClientError } from "../jetbridge.js" */
/** @import { Timer } from "./limits.js" */

/**
 * @typedef {object} Loader
 * @property {number} attempts The reads since the store last had a good one.
 * @property {(ms: number) => void} within Makes a read begin within this time. Does nothing while a read is under way.
 * @property {() => void} cancelRead
 */

/** @type {(read: (signal: AbortSignal) => Promise<void>, onError: (error: ClientError, final: boolean) => void) => Loader} */
export const createLoader = (read, onError) => {
  /** @type {AbortController | undefined} */
  let controller;
  /** @type {Timer} The wait before a read, or its deadline. */
  let timer;
  /** When the next read begins, or 0 while one is under way. */
  let due = Infinity;
  /** @type {number | undefined} When an unknown topic is given up. */
  let deadline;
  let timeout = FIRST_READ_MS;

  /** @param {ClientError} error */
  const failed = (error) => {
    const problem = /** @type {{ code?: string } | undefined} */ (error.cause);
    const mayAppear = problem?.code === "unknown_topic" && Date.now() < (deadline ??= Date.now() + UNKNOWN_TOPIC_MS);
    // A 401 may only be a token that has just expired. If the credential is really refused, the link closes the client.
    const final = !mayAppear && !["unavailable", "unauthorized"].includes(error.code);
    loader.cancelRead();
    if (final) deadline = undefined;
    else loader.within(backoff(loader.attempts++));
    onError(error, final);
  };

  const begin = () => {
    const { signal } = (controller = new AbortController());
    due = 0;
    timer = setTimeout(() => {
      // With a fixed deadline, the read of a large state over a slow network would restart for ever.
      timeout *= 2;
      failed(unavailable("cannot read the state in time"));
    }, timeout);
    read(signal).then(() => (deadline = undefined), (error) => signal.aborted || failed(error));
  };

  /** @type {Loader} */
  const loader = {
    attempts: 0,
    within: (ms) => {
      if (due <= Date.now() + ms && (ms || !due)) return;
      clearTimeout(timer);
      due = Date.now() + ms;
      if (ms) timer = setTimeout(begin, ms);
      else begin();
    },
    cancelRead: () => {
      clearTimeout(timer);
      controller?.abort();
      due = Infinity;
    },
  };
  return loader;
};
