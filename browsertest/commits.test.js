// How stores wait for each other, and caughtUp, on a fake clock.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createCollection, createLiveQueryCollection, eq } from "@tanstack/db";
import { jetbridgeCollectionOptions } from "../client/tanstack.js";
import { change, insert } from "./support/bridge.js";
import { following, keysOf } from "./support/node.js";
import { EMPTY, answer, refuse, sinces, start, subscribed, tell } from "./support/script.js";

const DOWN = { code: "unavailable" };
const event = (id, key = id) => ({ id, subject: null, data: insert(key) });
const seen = (...stores) => stores.map((store) => [store.getStatus().phase, ...keysOf(store)].join(" "));

/** Starts live stores of the topics a and b. A read is answered by `replies[its path]`, and hangs if there is none. */
async function twoStores(t) {
  const replies = { "state/a": EMPTY, "state/b": EMPTY };
  t.mock.method(globalThis, "fetch", async (url) => {
    const reply = replies[/realtime\/([^?]+)/.exec(url)[1]];
    const body = await (typeof reply === "function" ? reply(url) : reply);
    return body ? answer(body === DOWN ? 503 : 200, body) : new Promise(() => {});
  });
  const script = start(t);
  const socket = await script.welcome();
  const stores = ["a", "b"].map((topic) => following(script.client, { topic }));
  await script.turn();
  for (const index of [0, 1]) tell(socket, index, subscribed(7));
  await script.commit(socket, 7, 0, 1);
  return { ...script, socket, stores, replies };
}

test("a store that reads again holds the others, which turn stale after 5 s, and a new one holds nobody", async (t) => {
  const { client, clock, commit, socket, stores, replies, turn } = await twoStores(t);
  replies["state/c"] = EMPTY;
  const replaying = following(client, { topic: "c" });
  await turn();
  tell(socket, 2, subscribed(7));
  tell(socket, 0, event(8));
  await commit(socket, 8);
  assert.deepEqual(seen(...stores, replaying), ["live 8", "live", "loading"]);

  replies["state/b"] = DOWN;
  tell(socket, 1, subscribed(9, true));
  tell(socket, 0, event(10));
  await commit(socket, 10);
  await clock.tickAsync(4900);
  assert.deepEqual(seen(...stores), ["live 8", "stale"]);
  await clock.tickAsync(700);
  assert.deepEqual([seen(...stores), stores[0].getStatus().error.code], [["stale 8", "stale"], "unavailable"]);
  await clock.tickAsync(4000);
  assert.deepEqual(seen(...stores), ["stale 8", "stale"]);

  replies["state/b"] = { ...EMPTY, cursor: 10, events: [event(9)] };
  await commit(socket, 10);
  await clock.tickAsync(10_100);
  assert.deepEqual([seen(...stores), stores[0].getStatus().error], [["live 8 10", "live 9"], undefined]);
});

test("the others go on once the store that they wait for has lost its listener", async (t) => {
  const { clock, commit, socket, stores, replies } = await twoStores(t);
  delete replies["state/b"];
  tell(socket, 1, subscribed(9, true));
  tell(socket, 0, event(10));
  await commit(socket, 10);
  await clock.tickAsync(6000);
  assert.deepEqual(seen(stores[0]), ["stale"]);
  stores[1].stop();
  await clock.tickAsync(100);
  assert.deepEqual(seen(stores[0]), ["live 10"]);
});

test("a store with initial rows holds nobody once its subscription is rejected, and says why", async (t) => {
  const { client, commit, socket, stores, turn } = await twoStores(t);
  const rejected = following(client, { topic: "c", initial: EMPTY });
  await turn();
  refuse(socket, 2, "limit_reached");
  tell(socket, 0, event(8));
  await commit(socket, 8);
  assert.deepEqual([seen(...stores, rejected), rejected.getStatus().error.code], [["live 8", "live", "stale"], "unavailable"]);
});

test("a store that must read again while it probes for the end of a loss does so", async (t) => {
  const { clock, commit, socket, stores, replies } = await twoStores(t);
  replies["state/b"] = { ...EMPTY, complete: false };
  tell(socket, 1, subscribed(7, true));
  await commit(socket, 7);
  while (stores[1].getStatus().phase !== "incomplete") await clock.tickAsync(10);
  let answerProbe;
  replies["state/b"] = new Promise((resolve) => (answerProbe = resolve));
  await clock.tickAsync(1100);

  // The start of this snapshot came before the subscription.
  tell(socket, 1, { id: 8, subject: null, data: { headers: { control: "snapshot-end" } } });
  await commit(socket, 8);
  replies["state/b"] = { ...EMPTY, cursor: 8, events: [event(6)] };
  answerProbe({ ...EMPTY, complete: false });
  await clock.tickAsync(100);
  assert.deepEqual(seen(...stores), ["live", "live 6"]);
});

test("a TanStack DB query that cannot read again does not hold the one that replaces it", async (t) => {
  const { client, clock, commit, socket, replies, turn } = await twoStores(t);
  const collection = createCollection(jetbridgeCollectionOptions({ client, topic: "a", syncMode: "on-demand", gcTime: 0 }));
  const query = (id) => createLiveQueryCollection({ gcTime: 0, startSync: true, query: (q) => q.from({ row: collection }).where(({ row }) => eq(row.id, id)) });
  const old = query(777);
  old.preload();
  await turn();
  await clock.tickAsync(100);
  assert.equal(old.status, "ready");

  replies["state/a"] = (url) => (url.includes("777") ? DOWN : EMPTY);
  tell(socket, 0, subscribed(7, true));
  await commit(socket, 7);
  await clock.tickAsync(600);
  const next = query(888);
  next.preload();
  await turn();
  await old.cleanup();
  await clock.tickAsync(100);
  assert.equal(next.status, "ready");
});

test("a read that failed during an outage is tried again as soon as the bridge is back", async (t) => {
  t.mock.method(Math, "random", () => 0.99);
  const { clock, commit, socket, stores, replies, welcome } = await twoStores(t);
  replies["state/b"] = DOWN;
  tell(socket, 1, subscribed(7, true));
  await clock.tickAsync(8000); // The next read is now over 7 s away.
  socket.onclose();
  const next = await welcome();
  replies["state/b"] = EMPTY;
  for (const index of [0, 1]) tell(next, index, subscribed(7));
  await commit(next, 7, 0, 1);
  await clock.tickAsync(600);
  assert.deepEqual(seen(...stores), ["live", "live"]);
});

test("a reload arrives as the difference, and only once the other stores can show the same commit", async (t) => {
  const { clock, commit, socket, stores, replies } = await twoStores(t);
  tell(socket, 1, event(8, "kept"), event(9, "changed"), event(10, "removed"));
  await commit(socket, 10);
  const changes = [];
  stores[1].watchChanges(({ set, removed }) => set.length + removed.length && changes.push([set, removed].map((list) => list.map(({ key }) => key).join())));

  replies["state/b"] = { ...EMPTY, cursor: 20, events: [event(8, "kept"), event(19, "changed")] };
  tell(socket, 1, subscribed(11, true));
  await clock.tickAsync(600);
  assert.deepEqual([seen(...stores), socket.commands.at(-1).cursor], [["live", "stale kept changed removed"], 20]);
  tell(socket, 0, event(20));
  await commit(socket, 20);
  assert.deepEqual([seen(...stores), changes], [["live 20", "live kept changed"], [["kept,changed,removed", ""], ["changed", "removed"]]]);
});

test("after a cut within a transaction, the subscriptions resume as one run from one cursor, with its proof", async (t) => {
  const { commit, socket, stores, welcome } = await twoStores(t);
  tell(socket, 0, event(8));
  socket.onclose();
  const next = await welcome();
  assert.deepEqual([sinces(next), next.commands.map(({ proof, more }) => [proof, more])], [[7, 7], [["proof of 7", true], ["proof of 7", false]]]);
  tell(next, 0, subscribed(9), event(8));
  assert.deepEqual(seen(...stores), ["stale", "stale"]);
  tell(next, 1, subscribed(9), event(9));
  await commit(next, 9, 0, 1);
  assert.deepEqual(seen(...stores), ["live 8", "live 9"]);
});

test("caughtUp asks for a commit at the head, and gives up after 10 s unless it has a signal", async (t) => {
  const { client, clock, commit, socket, replies } = await twoStores(t);
  replies.head = { head: 30, epoch: "one" };
  const controller = new AbortController();
  const outcomes = [];
  const wait = (name, options) => client.caughtUp(options).then(() => outcomes.push(name), (error) => outcomes.push(`${name} ${error.code ?? error}`));
  wait("plain");
  wait("patient", { signal: new AbortController().signal });
  wait("aborted", { signal: controller.signal });
  await commit(socket, 29);
  assert.match(fetch.mock.calls.at(-1).arguments[0], /\/head\?topic=a&.*committed=1/);
  assert.deepEqual(socket.commands.slice(2).map(({ command, cursor }) => [command, cursor]), [["commit", 30]]);
  controller.abort("by the page");
  await clock.tickAsync(9900);
  assert.deepEqual(outcomes, ["aborted by the page"]);
  await clock.tickAsync(5000);
  await commit(socket, 30);
  assert.deepEqual(outcomes, ["aborted by the page", "plain unavailable", "patient"]);

  replies.head = { head: 31, epoch: "one" };
  wait("late");
  client.close();
  await clock.tickAsync(0);
  assert.deepEqual([outcomes.at(-1), clock.countTimers()], ["late closed", 0]);
});

/** Starts a live store of the first row of so many. Further reads hang if `replies.hang` is set. */
async function oneWindow(t, rows) {
  const replies = { cursor: 7 };
  t.mock.method(globalThis, "fetch", async () => (replies.hang ? new Promise(() => {}) : answer(200, { ...EMPTY, cursor: replies.cursor, events: [event(1), event(2)], more: true, total: rows, examined: rows })));
  const script = start(t, { pingSeconds: 60 });
  const socket = await script.welcome();
  const store = following(script.client, { topic: "a", limit: 1, count: true });
  await script.turn();
  tell(socket, 0, subscribed(7));
  await script.commit(socket, 7, 0);
  return { ...script, socket, store, replies };
}

test("a lone store whose window has run short turns stale if its read is slow", async (t) => {
  const { clock, commit, socket, store, replies } = await oneWindow(t, 100);
  replies.hang = true;
  tell(socket, 0, { id: 8, subject: null, data: change("delete", "1") });
  await commit(socket, 8);
  await clock.tickAsync(5600);
  assert.deepEqual(seen(store), ["stale 1"]);
});

for (const [rows, most] of [[100, 30], [100_000, 3]]) {
  test(`30 s of steady changes recount ${rows} rows at most ${most} times`, async (t) => {
    const { clock, commit, socket, replies } = await oneWindow(t, rows);
    for (let id = 8; id < 308; id++) {
      replies.cursor = id;
      tell(socket, 0, event(id, "beyond the window"));
      await commit(socket, id);
      await clock.tickAsync(84);
    }
    const recounts = fetch.mock.callCount() - 1;
    assert.ok(recounts >= most / 2 && recounts <= most, `${recounts} recounts`);
  });
}
