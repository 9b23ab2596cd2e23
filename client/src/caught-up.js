// Waiting until the stores show every write that was committed before now.

import { unavailable } from "./errors.js";
import { listen } from "./listeners.js";
import { backoff } from "./timing.js";

/** @import { Stores } from "./stores.js" */
/** @import { Timer } from "./timing.js" */

const TIMEOUT_MS = 10_000;
/** The head is asked for again this often, as a stream that was replaced or rolled back may never reach the first. */
const ASK_AGAIN_MS = 3000;

/**
 * Waits for the stores of some topics that are on one stream. With no topic, it only waits for the default stream's relay.
 * @type {(group: Stores, topics: string[], signal: AbortSignal) => Promise<void>}
 */
const reachHead = (group, topics, signal) => new Promise((resolve, reject) => {
  const { links } = group;
  /** @type {{ head: number, epoch: string } | undefined} */
  let target;
  /** @type {Timer} */
  let timer;
  let attempts = 0;
  let ended = false;

  /** @param {unknown} [error] */
  const end = (error) => {
    ended = true;
    clearTimeout(timer);
    unwatch();
    if (error) reject(error);
    else resolve();
  };

  const look = () => {
    if (links.closed) return end(links.status.error ? undefined : links.closed);
    const stores = [...group.running].filter((store) => topics.includes(store.options.filter.topic));
    const late = stores.filter(({ shown }) => !shown || shown.epoch !== target?.epoch || shown.cursor < target.head);
    if (!late.length && (target || (attempts && topics.length))) return end();
    for (const { source } of late) if (target && source?.sub?.epoch === target.epoch) source.sub.link?.wantCommit(target.head);
  };

  const ask = async () => {
    const topic = topics[attempts % topics.length];
    const answer = await links.context.requests.read("head", { topic }, { committed: 1 }, signal).catch(() => undefined);
    if (ended) return;
    if (answer && !(target && target.epoch === answer.epoch && target.head < answer.head)) target = answer;
    timer = setTimeout(ask, answer ? ASK_AGAIN_MS : backoff(attempts++));
    look();
  };

  const unwatch = listen(group.watchers, look);
  signal.addEventListener("abort", () => end(signal.reason));
  ask();
});

/** @type {(group: Stores, signal?: AbortSignal) => Promise<void>} */
export const caughtUp = async (group, signal) => {
  signal?.throwIfAborted();
  const { closed, status } = group.links;
  if (closed && !status.error) throw closed;
  /** @type {Map<unknown, string[]>} The topics of each link. One whose stream is not known yet stands alone. */
  const streams = new Map();
  for (const { options: { filter: { topic } }, source } of group.running) {
    const stream = source?.sub?.accepted ? source.sub.link : topic;
    streams.set(stream, [...(streams.get(stream) ?? []), topic]);
  }
  const controller = new AbortController();
  const timer = signal ? undefined : setTimeout(() => controller.abort(unavailable("the stores have not caught up in 10 s")), TIMEOUT_MS);
  signal?.addEventListener("abort", () => controller.abort(signal.reason), { signal: controller.signal });
  try {
    await Promise.all((streams.size ? [...streams.values()] : [[]]).map((topics) => reachHead(group, topics, controller.signal)));
  } finally {
    clearTimeout(timer);
    controller.abort();
  }
};
