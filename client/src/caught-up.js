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
  const askHead = async (store) => {
    asking = true;
    // `committed` has the bridge wait until the Postgres relay has published all that is committed.
    const answer = await readRoute("head", { topic: store?.options.filter.topic }, { committed: 1 }, controller.signal).catch(() => undefined);
    const isNewHead = answer && !heads.has(answer.epoch);
    if (controller.signal.aborted) return;
    if (isNewHead) heads.set(answer.epoch, { head: answer.head, answeredAt: Date.now() });
    timer = setTimeout(() => {
      asking = false;
      checkProgress();
    }, isNewHead ? 0 : backoff(attempts++));
    checkProgress();
  };

  const checkProgress = () => {
    if (signal?.aborted) return end(signal.reason);
    // If the client has failed, so have its stores, which resolves the wait. If the page closed it, the wait is rejected.
    if (links.closed) return end(!links.status.error && links.closed);
    let anyBehind = false;
    for (const store of running) {
      const { shown, source } = store;
      const target = shown && heads.get(shown.epoch);
      // A stream that was rolled back may never reach the head, but a read that began after the head was known is up to date anyway.
      if (target && (shown.cursor >= target.head || Number(shown.askedAt) > target.answeredAt)) continue;
      anyBehind = true;
      if (target) source?.sub?.link?.wantCommit(target.head);
      else if (shown && !asking) askHead(store);
    }
    // Even with no store, one head is asked for. The bridge's answer waits for the Postgres relay, so a store that is made next has the write.
    if (!anyBehind && heads.size) end();
    else if (!anyBehind && !asking) askHead();
  };

  const deadline = signal ? undefined : setTimeout(() => end(unavailable("the stores have not caught up")), CAUGHT_UP_MS);
  const unwatch = listen(watchers, checkProgress);
  signal?.addEventListener("abort", checkProgress, { signal: controller.signal });
  checkProgress();
});
