// The client's API, which jetbridge.d.ts describes. `go generate ./client` bundles these modules into jetbridge.js.

import { check, checkFilter, checkId, checkQuery } from "./arguments.js";
import { caughtUp } from "./caught-up.js";
import { createLinks } from "./links.js";
import { listen } from "./listeners.js";
import { createRequests } from "./requests.js";
import { createStores } from "./stores.js";
import { createView } from "./views.js";

/** @import { StateFilter } from "../jetbridge.js" */

/** @type {typeof import("../jetbridge.js").fetchState} */
export const fetchState = (url, filter, options = {}) => createRequests(url, options).readRoute("state", checkFilter(filter), checkQuery(filter), options.signal);

/** @type {typeof import("../jetbridge.js").connect} */
export const connect = (url, options = {}) => {
  const { pingSeconds = 15, transport = "auto", WebSocket = globalThis.WebSocket } = options;
  check(["auto", "websocket", "sse"].includes(transport), 'transport must be "auto", "websocket" or "sse"');
  check(WebSocket || transport === "sse", 'WebSocket must be a class, or transport "sse"');
  check(Number.isSafeInteger(pingSeconds) && pingSeconds > 0 && pingSeconds <= 60, "pingSeconds must be from 1 to 60");
  const context = { ...options, pingSeconds, transport, WebSocket, ...createRequests(url, options) };
  const links = createLinks(context);
  const stores = createStores(context, links);

  return {
    subscribe: (from, handlers) => {
      check(typeof handlers?.onEvent === "function", "subscribe needs { onEvent }");
      const sub = { filter: checkFilter(from), cursor: checkId("since", from.since), epoch: from.epoch, proof: from.proof, handlers };
      links.add(sub);
      return Object.assign(() => void links.drop(sub), { cursor: () => ({ since: sub.cursor, epoch: sub.epoch, proof: sub.proof }) });
    },
    state: (/** @type {StateFilter} */ filter) => {
      const { count, initial } = filter;
      check(!initial || (initial.events && initial.epoch), "initial must be an answer of /state");
      return createView(stores, { filter: checkFilter(filter), query: checkQuery(filter), count }, initial ?? undefined);
    },
    presence: (filter) => createView(stores, { filter: checkFilter(filter), present: true }),
    history: (range) => {
      const { before, since, limit, epoch, proof = "", signal } = range;
      const parameters = { before: checkId("before", before), since: checkId("since", since), limit, epoch, proof };
      return (links.closed ? Promise.reject() : context.readRoute("history", checkFilter(range), parameters, signal)).catch((error) => Promise.reject(links.closed ?? error));
    },
    caughtUp: ({ signal } = {}) => caughtUp(stores, signal),
    getStatus: () => links.status,
    watchStatus: (listener) => listen(links.watchers, listener),
    close: () => links.stop(),
  };
};
