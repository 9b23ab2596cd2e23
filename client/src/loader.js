// When a store reads /state: by the earliest time that was asked for, never twice at once, and again after a failure.

import { unavailable } from "./errors.js";
import { FIRST_READ_MS, UNKNOWN_TOPIC_MS, backoff } from "./limits.js";

/** @import { ClientError } from "../jetbridge.js" */
/** @import { Timer } from "./limits.js" */

/**
 * @typedef {object} Loader
 * @property {number} attempts Counts failed or repeated reads, for the back-off. The store resets it after a good one.
 * @property {(ms: number) => void} within Makes a read begin within this time. Does nothing while a read is under way.
 * @property {() => void} cancelRead Ends the read that is planned or under way. `read` must call it once it has succeeded, or no other can begin.
 */

/** @type {(read: (signal: AbortSignal) => Promise<void>, onError: (error: ClientError, final: boolean) => void) => Loader} */
export const createLoader = (read, onError) => {
  /** @type {AbortController | undefined} */
  let controller;
  /** @type {Timer} The wait before a read, or its deadline. */
  let timer;
  /** When the next read begins, or 0 while one is under way, or Infinity if none is planned. */
  let dueAt = Infinity;
  /** @type {number | undefined} When an unknown topic is given up. */
  let unknownTopicDeadline;
  let timeoutMs = FIRST_READ_MS;

  /** @param {ClientError} error */
  const failed = (error) => {
    const problem = /** @type {{ code?: string } | undefined} */ (error.cause);
    const mayAppear = problem?.code === "unknown_topic" && Date.now() < (unknownTopicDeadline ??= Date.now() + UNKNOWN_TOPIC_MS);
    // A 401 may only be a token that has just expired. If the credential is really refused, the link closes the client.
    const final = !mayAppear && !["unavailable", "unauthorized"].includes(error.code);
    loader.cancelRead();
    if (final) unknownTopicDeadline = undefined;
    else loader.within(backoff(loader.attempts++));
    onError(error, final);
  };

  const begin = () => {
    const { signal } = (controller = new AbortController());
    dueAt = 0;
    timer = setTimeout(() => {
      // With a fixed deadline, the read of a large state over a slow network would restart for ever.
      timeoutMs *= 2;
      failed(unavailable("cannot read the state in time"));
    }, timeoutMs);
    read(signal).then(() => (unknownTopicDeadline = undefined), (error) => signal.aborted || failed(error));
  };

  /** @type {Loader} */
  const loader = {
    attempts: 0,
    within: (ms) => {
      // A read that is due by then will do. But with `ms` 0, one whose timer is merely late begins now.
      if (dueAt <= Date.now() + ms && (ms || !dueAt)) return;
      clearTimeout(timer);
      dueAt = Date.now() + ms;
      if (ms) timer = setTimeout(begin, ms);
      else begin();
    },
    cancelRead: () => {
      clearTimeout(timer);
      controller?.abort();
      dueAt = Infinity;
    },
  };
  return loader;
};
