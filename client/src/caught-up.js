// Waiting until the stores show every write that the app had committed before the call.

import { unavailable } from "./errors.js";
import { listen } from "./listeners.js";
import { CAUGHT_UP_MS, backoff } from "./limits.js";

/** @import { Store } from "./store.js" */
/** @import { Stores } from "./stores.js" */
/** @import { Timer } from "./limits.js" */

/** @type {(stores: Stores, signal?: AbortSignal) => Promise<void>} */
export const caughtUp = ({ links, running, watchers, context: { readRoute } }, signal) => new Promise((resolve, reject) => {
  const controller = new AbortController();
  /** @type {Map<string, { head: number, answeredAt: number }>} The head that each stream's stores must reach, by the stream's epoch. */
  const heads = new Map();
  /** Whether a head is being asked for, or `timer` holds the next request back. */
  let asking = false;
  /** @type {Timer} */
  let timer;
  let attempts = 0;

  /** @param {unknown} [error] */
  const end = (error) => {
    controller.abort();
    clearTimeout(deadline);
    clearTimeout(timer);
    unwatch();
    if (error) reject(error);
    else resolve();
  };

  /** @param {Store} [store] */
  const ask = async (store) => {
    asking = true;
    const answer = await readRoute("head", { topic: store?.options.filter.topic }, { committed: 1 }, controller.signal).catch(() => undefined);
    const fresh = answer && !heads.has(answer.epoch);
    if (controller.signal.aborted) return;
    if (fresh) heads.set(answer.epoch, { head: answer.head, answeredAt: Date.now() });
    timer = setTimeout(() => {
      asking = false;
      look();
    }, fresh ? 0 : backoff(attempts++));
    look();
  };

  const look = () => {
    if (signal?.aborted) return end(signal.reason);
    if (links.closed) return end(!links.status.error && links.closed);
    let late = false;
    for (const store of running) {
      const { shown, source } = store;
      const target = shown && heads.get(shown.epoch);
      // A stream that was rolled back may never reach the head, but a read that began after the head was known is up to date anyway.
      if (target && (shown.cursor >= target.head || Number(shown.askedAt) > target.answeredAt)) continue;
      late = true;
      if (target) source?.sub?.link?.wantCommit(target.head);
      else if (shown && !asking) ask(store);
    }
    // Even with no store, one head is asked for. The bridge's answer waits for the Postgres relay, so a store that is made next has the write.
    if (!late && heads.size) end();
    else if (!late && !asking) ask();
  };

  const deadline = signal ? undefined : setTimeout(() => end(unavailable("the stores have not caught up")), CAUGHT_UP_MS);
  const unwatch = listen(watchers, look);
  signal?.addEventListener("abort", look, { signal: controller.signal });
  look();
});
