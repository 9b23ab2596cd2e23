// A source is the subscription that the stores of one topic and subject share. An answer is a response of /state.

import { MAX_UNCOMMITTED, MAX_USELESS_REPLAY } from "./limits.js";

/** @import { Answer, Filter } from "../jetbridge.js" */
/** @import { Links } from "./links.js" */
/** @import { Store } from "./store.js" */
/** @import { Subscription } from "./subscription.js" */
/** @import { StoreEvent } from "./table.js" */

/**
 * @typedef {object} Source
 * @property {Set<Store>} stores
 * @property {Subscription} [sub] It starts from the first answer that one of the stores gets.
 * @property {number} [startedAt] That answer's cursor.
 */

/** @type {(links: Links, source: Source) => void} */
export const stopSource = (links, source) => {
  if (source.sub) links.drop(source.sub);
  source.sub = undefined;
};

/** @type {(links: Links, source: Source, filter: Filter, answer: Answer, who?: string) => void} `who` names the answer's user. It is given only if the answer was read just now. */
export const startSource = (links, source, filter, { cursor, epoch, proof }, who) => {
  const { stores } = source;
  /** @type {Map<string | null, number>} The id of each subject's open snapshot-start. */
  const snapshotStarts = new Map();
  let uncommitted = 0;
  let everInterrupted = false;

  /** @param {boolean} skipReplay Whether to end the subscription too, so that the next answer starts a new one. */
  const reloadStores = (skipReplay) => {
    if (skipReplay) stopSource(links, source);
    snapshotStarts.clear();
    stores.forEach((store) => store.reload());
  };

  /** @type {Subscription} */
  const sub = {
    filter,
    cursor,
    epoch,
    proof,
    who,
    handlers: {
      onEvent: (/** @type {StoreEvent} */ event) => {
        const { id, subject } = event;
        const { control } = event.data.headers;
        if (control === "snapshot-start") snapshotStarts.set(subject, id);
        else if (control) event.keepFrom = control === "reset" ? id : snapshotStarts.get(subject);
        if (control === "snapshot-end") snapshotStarts.delete(subject);
        uncommitted = sub.joined ? 0 : uncommitted + 1;
        if (uncommitted > MAX_UNCOMMITTED) reloadStores(true);
        else stores.forEach((store) => store.onEvent(event));
      },
      onTruncated: ({ head }) => reloadStores(!sub.joined && head - Number(sub.cursor) > MAX_USELESS_REPLAY),
      // While the subscription was interrupted, the stream may have been rolled back, and its proof covers only its own cursor.
      onSubscribed: () => stores.forEach((store) => store.onSubscribed(everInterrupted ? Number(sub.cursor) : Infinity)),
      onError: (error) => stores.forEach((store) => store.fail(error)),
    },
    onInterrupted: (error) => {
      everInterrupted = true;
      stores.forEach((store) => store.setBehind(error));
    },
    keepsPresent: () => [...stores].some((store) => store.options.present),
  };
  source.sub = sub;
  source.startedAt = cursor;
  links.add(sub);
};
