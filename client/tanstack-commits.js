// When the collections of one client change. They do so together, so that a page never has half of a transaction.

/** @import { Client } from "./jetbridge.js" */

/** TanStack DB applies no change to a collection while a write to it is pending. The other collections wait for it, for at most this long. */
const HOLD_MS = 5000;

const createCommits = () => {
  /** @type {Promise<void> | undefined} */
  let next;
  let resolveNext = () => {};
  let pendingWrites = 0;
  /** @type {ReturnType<typeof setTimeout> | undefined} Set while the collections wait for a write. */
  let holdTimer;

  const proceed = () => {
    next = undefined;
    resolveNext();
  };
  const release = () => {
    clearTimeout(holdTimer);
    holdTimer = undefined;
    proceed();
  };

  return {
    isHeld: () => holdTimer !== undefined,
    /** Resolves when the collections may change. All that wait for it run in a row, so nothing renders between them. */
    next: () => (next ??= new Promise((resolve) => {
      resolveNext = resolve;
      if (holdTimer === undefined) queueMicrotask(proceed);
    })),
    beginWrite() {
      if (!pendingWrites++) holdTimer = setTimeout(release, HOLD_MS);
    },
    endWrite() {
      if (!--pendingWrites) release();
    },
  };
};

/** @typedef {ReturnType<typeof createCommits>} Commits */

/** @type {WeakMap<Client, Commits>} */
const byClient = new WeakMap();

/** @param {Client} client */
export const commitsOf = (client) => {
  const commits = byClient.get(client) ?? createCommits();
  byClient.set(client, commits);
  return commits;
};
