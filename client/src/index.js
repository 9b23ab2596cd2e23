// The client's API, which jetbridge.d.ts describes. `go generate ./client` bundles these modules into jetbridge.js.

import { check, checkAddress, checkFilter, checkId, checkQuery } from "./arguments.js";
import { caughtUp } from "./caught-up.js";
import { Identity } from "./identity.js";
import { Links } from "./links.js";
import { listen } from "./listeners.js";
import { createRequests } from "./requests.js";
import { Stores } from "./stores.js";
import { Subscription } from "./subscription.js";
import { createSocketMemory } from "./transports.js";
import { createView } from "./views.js";

/** @import { ReadOptions, StateFilter } from "../jetbridge.js" */

/** @type {(options: ReadOptions) => void} */
const checkReadOptions = ({ token, parse }) => {
  check(!token || typeof token === "function", "token must be a function that returns the token");
  check(!parse || typeof parse === "function", "parse must be a function, as JSON.parse is");
};

/** @type {typeof import("../jetbridge.js").fetchState} */
export const fetchState = (url, filter, options = {}) => {
  checkReadOptions(options);
  return createRequests(checkAddress(url), options).readOnce("state", checkFilter(filter), checkQuery(filter), options.signal);
};

/** @type {typeof import("../jetbridge.js").connect} */
export const connect = (url, { token, parse, observer, pingSeconds = 15, transport = "auto", WebSocket = globalThis.WebSocket } = {}) => {
  const options = { token, parse, observer, pingSeconds, transport, WebSocket };
  check(["auto", "websocket", "sse"].includes(transport), 'transport must be "auto", "websocket" or "sse"');
  check(WebSocket || transport === "sse", 'there is no global WebSocket; pass one as the WebSocket option, or set transport to "sse"');
  check(Number.isInteger(pingSeconds) && pingSeconds >= 1 && pingSeconds <= 60, "pingSeconds must be from 1 to 60");
  checkReadOptions(options);
  const base = checkAddress(url);

  const identity = new Identity((error) => links.stop(error), () => links.checkCredential());
  const requests = createRequests(base, options, identity);
  /** @type {Links} */
  const links = new Links({ base, options, identity, requests, sockets: createSocketMemory(base) });
  const stores = new Stores(links);
  links.start();

  return {
    subscribe(from, handlers) {
      const cursor = checkId("since", from.since);
      check(typeof handlers?.onEvent === "function", "subscribe needs { onEvent } as its second argument");
      const sub = new Subscription(checkFilter(from), handlers, { ...from, cursor });
      links.add(sub);
      return () => void links.remove(sub);
    },
    state(/** @type {StateFilter} */ filter) {
      const { count, initial } = filter;
      check(!initial || (Array.isArray(initial.events) && initial.epoch && initial.cursor >= 0), "initial must be an answer of /state");
      return createView(stores, { filter: checkFilter(filter), query: checkQuery(filter), count }, initial ?? undefined);
    },
    presence: (filter) => createView(stores, { filter: checkFilter(filter), present: true }),
    history(range) {
      const filter = checkFilter(range);
      const { limit, epoch, proof, signal } = range;
      const parameters = { before: checkId("before", range.before), since: checkId("since", range.since), limit, epoch, proof: proof ?? "" };
      const read = links.closed ? Promise.reject() : requests.readOnce("history", filter, parameters, signal);
      return read.catch((error) => Promise.reject(links.closed ?? error));
    },
    caughtUp: ({ signal } = {}) => caughtUp(stores, signal),
    getStatus: () => links.status,
    watchStatus: (listener) => listen(links.watchers, listener),
    close: () => links.stop(),
  };
};
