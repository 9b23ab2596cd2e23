// When the collections of one client change. They do so together, so that a page never has half of a transaction.
// TanStack DB applies no change to a collection while a write to it is pending, so the other collections wait for that write too.

/** @import { Client } from "./jetbridge.js" */

const createCommits = () => {
  /** @type {Promise<void> | undefined} */
  let next;
  let resolveNext = () => {};
  let pendingWrites = 0;

  const proceed = () => {
    next = undefined;
    resolveNext();
  };

  return {
    isHeld: () => pendingWrites > 0,
    /** Resolves when the collections may change. All that wait for it run in a row, so nothing renders between them. */
    next: () => (next ??= new Promise((resolve) => {
      resolveNext = resolve;
      if (!pendingWrites) queueMicrotask(proceed);
    })),
    beginWrite() {
      pendingWrites++;
    },
    endWrite() {
      if (!--pendingWrites) proceed();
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
