// A store's read of /state, tried until it is answered or refused for good.

import { unavailable } from "./errors.js";
import { UNKNOWN_TOPIC_MS, backoff } from "./timing.js";

/** @import { Answer, ClientError } from "../jetbridge.js" */
/** @import { Timer } from "./timing.js" */

const FIRST_TIMEOUT_MS = 60_000;

/**
 * @typedef {object} Reader
 * @property {(signal: AbortSignal) => Promise<Answer>} read
 * @property {(answer: Answer) => void} onAnswer
 * @property {(error: ClientError) => void} onDelay The read will be tried again.
 * @property {(error: ClientError) => void} onRefusal
 */

export class Loader {
  /** The reads since the store last had a good one. */
  attempts = 0;
  #reader;
  /** @type {AbortController | undefined} */
  #reading;
  /** @type {Timer} The wait before a read, or its deadline. */
  #timer;
  /** @type {number | undefined} When an unknown topic is given up. */
  #deadline;
  #timeout = FIRST_TIMEOUT_MS;

  /** @param {Reader} reader */
  constructor(reader) {
    this.#reader = reader;
  }

  get busy() {
    return this.#timer !== undefined;
  }

  stop() {
    this.#cancel();
    this.#deadline = undefined;
  }

  /** Reads at once, in place of any read that is under way. */
  async now() {
    this.#cancel();
    const { signal } = (this.#reading = new AbortController());
    this.#timer = setTimeout(() => {
      // With a fixed deadline, a large state on a slow link would be begun again for ever.
      this.#timeout *= 2;
      this.#onError(unavailable("reading the state timed out"));
    }, this.#timeout);
    const answer = await this.#reader.read(signal).catch((error) => void (signal.aborted || this.#onError(error)));
    if (!answer || signal.aborted) return;
    this.stop();
    this.#reader.onAnswer(answer);
  }

  /** Reads after a random wait, in place of any read that is under way. A wait that has begun is not begun again. */
  later() {
    if (this.busy && !this.#reading) return;
    this.#cancel();
    this.#timer = setTimeout(() => this.now(), backoff(this.attempts++));
  }

  #cancel() {
    clearTimeout(this.#timer);
    this.#reading?.abort();
    this.#timer = this.#reading = undefined;
  }

  /** @param {ClientError} error */
  #onError(error) {
    const problem = /** @type {{ code?: string } | undefined} */ (error.cause);
    const mayAppear = problem?.code === "unknown_topic" && Date.now() < (this.#deadline ??= Date.now() + UNKNOWN_TOPIC_MS);
    // A 401 counts as unavailable: it may only be a token that has just expired. If it is more, the link ends the client.
    if (!mayAppear && error.code !== "unavailable") return this.#reader.onRefusal(error);
    this.later();
    this.#reader.onDelay(error);
  }
}
