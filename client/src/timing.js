// Waiting before the next try.

/** @typedef {ReturnType<typeof setTimeout> | undefined} Timer */

/** How long an unknown topic is asked for, as a replica with older settings may have answered during a deploy. */
export const UNKNOWN_TOPIC_MS = 30_000;

/** @type {(attempt: number) => number} */
export const backoff = (attempt) => Math.random() * Math.min(500 * 2 ** attempt, 10_000);

/** Runs a task by the earliest time that was asked for, and never twice at once. */
export class Poll {
  #task;
  /** @type {Timer} */
  #timer;
  #due = Infinity;
  #running = false;

  /** @param {() => Promise<void>} task It must not reject. */
  constructor(task) {
    this.#task = task;
  }

  /** @param {number} ms */
  within(ms) {
    if (this.#due <= Date.now() + ms) return;
    this.stop();
    this.#due = Date.now() + ms;
    // Every page on a subject has the same cause to ask, so they are spread out.
    this.#timer = setTimeout(async () => {
      this.stop();
      if (this.#running) return this.within(ms);
      this.#running = true;
      await this.#task();
      this.#running = false;
    }, (ms * (1 + Math.random())) / 2);
  }

  stop() {
    clearTimeout(this.#timer);
    this.#due = Infinity;
  }
}
