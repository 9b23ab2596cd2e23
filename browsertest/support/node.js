import { WebSocket } from "ws";
import { connect } from "../../client/jetbridge.js";

export const SEED = Number(process.env.SEED ?? 1);

/** Whether JETBRIDGE_TESTS turns on a group of slow tests. */
export const enabled = (group) => (process.env.JETBRIDGE_TESTS ?? "").split(",").some((name) => [group, "all"].includes(name));

/** A client in the test's own process. */
export function inNode(t, url, options) {
  const client = connect(url, { WebSocket, ...options });
  t.after(client.close);
  return client;
}

/** A store that has a listener. `store.phases` lists the phases that it has had. */
export function following(client, filter) {
  const store = Object.assign(client.state(filter), { phases: [] });
  store.stop = store.subscribe(() => store.phases.at(-1) === store.getStatus().phase || store.phases.push(store.getStatus().phase));
  return store;
}

export const keysOf = (store) => store.getSnapshot().map(({ key }) => key);
