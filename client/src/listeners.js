// Sets of listeners that may add and remove each other while they are being called.

import { call } from "./errors.js";

/** @typedef {Set<() => void>} Listeners */

/** @type {(listeners: Listeners) => void} */
export const notify = (listeners) => {
  for (const listener of [...listeners]) if (listeners.has(listener)) call(listener);
};

/** @type {(listeners: Listeners, listener: () => void) => () => boolean} */
export const listen = (listeners, listener) => {
  // The wrapper lets one function be added twice and removed once.
  const entry = () => listener();
  listeners.add(entry);
  return () => listeners.delete(entry);
};
