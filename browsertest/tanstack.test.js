// jetbridge/tanstack with the real TanStack DB.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BasicIndex, and, createCollection, createLiveQueryCollection, eq, gt, ilike, inArray, isNull, length, like, lte, not, or } from "@tanstack/db";
import fc from "fast-check";
import { WebSocket } from "ws";
import { connect } from "../client/jetbridge.js";
import { jetbridgeCollectionOptions } from "../client/tanstack.js";
import { change, insert, serve } from "./support/bridge.js";
import { becomes, html, open, shows, site } from "./support/browser.js";
import { bundle } from "./support/bundle.js";
import { eventually } from "./support/wait.js";

const APP = (url, syncMode) => `
  import { StrictMode } from "react";
  import { createRoot } from "react-dom/client";
  import { createCollection, useLiveQuery } from "@tanstack/react-db";
  import { connect } from "jetbridge";
  import { jetbridgeCollectionOptions } from "jetbridge/tanstack";

  const client = connect("${url}", { transport: window.transport });
  const save = async ({ transaction }) => {
    const response = await fetch("/save", { method: "POST", body: JSON.stringify(transaction.mutations[0].modified) });
    if (!response.ok) throw new Error("refused");
  };
  const orders = (window.orders = createCollection(jetbridgeCollectionOptions({ client, topic: "orders", subject: "42", syncMode: "${syncMode}", onInsert: save, onUpdate: save })));

  function Orders() {
    const { data } = useLiveQuery((q) => q.from({ order: orders }).orderBy(({ order }) => order.id));
    return <ul>{data.map(({ id, item }) => <li key={id}>{item};</li>)}</ul>;
  }
  const root = document.querySelector("div");
  window.screens = [];
  new MutationObserver(() => screens.at(-1) === root.textContent || screens.push(root.textContent)).observe(root, { subtree: true, childList: true, characterData: true });
  createRoot(root).render(<StrictMode><Orders /></StrictMode>);`;

for (const syncMode of ["eager", "on-demand"]) {
  test(`${syncMode}: an insert, an update, a write that changes nothing and a refused one each settle with no flicker`, async (t) => {
    const bridge = await serve(t);
    await bridge.publish("orders/42", insert(1, { id: 1, item: "tea" }));
    const saved = new Map([[1, "tea"]]);
    const page = await open(t, await site(t, async (request, response) => {
      if (request.url !== "/save") return html("<div></div>")(request, response);
      const { id, item } = JSON.parse(Buffer.concat(await request.toArray()));
      if (item === "poison") return response.writeHead(422).end();
      // Like a database, the app tidies what it is given, and a write that changes nothing makes no event.
      if (saved.get(id) !== item.trim()) await bridge.publish("orders/42", insert(id, { id, item: item.trim() }));
      saved.set(id, item.trim());
      await bridge.publish("orders/others", insert("the head moves on"));
      response.end();
    }));
    await page.addScriptTag({ content: await bundle(APP(bridge.url, syncMode)) });
    await shows(page, "li", ["tea;"]);

    const settle = async (mutation, outcome, screens) => {
      assert.equal(await page.evaluate(`screens = [screens.at(-1)], orders.${mutation}.isPersisted.promise.then(() => "saved", ({ message }) => message)`), outcome);
      await becomes(page, "screens", screens);
    };
    await settle("insert({ id: 2, item: 'soup' })", "saved", ["tea;", "tea;soup;"]);
    await settle("update(1, (order) => void (order.item = 'coffee'))", "saved", ["tea;soup;", "coffee;soup;"]);
    await settle("update(1, (order) => void (order.item = 'coffee '))", "saved", ["coffee;soup;", "coffee ;soup;", "coffee;soup;"]);
    await settle("update(2, (order) => void (order.item = 'poison'))", "refused", ["coffee;soup;", "coffee;poison;", "coffee;soup;"]);
    await bridge.publish("orders/42", change("delete", "1"));
    await shows(page, "li", ["soup;"]);
    assert.deepEqual(page.errors, []);
  });
}

function collections(t, bridge, ...configs) {
  const client = connect(bridge.url, { WebSocket });
  const made = configs.map((config) => createCollection(jetbridgeCollectionOptions({ client, topic: "orders", subject: "42", ...config })));
  t.after(async () => {
    for (const collection of made) await collection.cleanup();
    client.close();
  });
  return [client, ...made];
}

/** TanStack DB asks for pages with a cursor if it has an index, and for one longer page if not. */
async function agreesOnDemand(t, indexes) {
  t.mock.method(console, "warn", () => {});
  const bridge = await serve(t);
  const seed = Number(process.env.SEED ?? 1);
  const row = fc.record({ id: fc.nat(149), rank: fc.option(fc.nat(30), { freq: 12 }), title: fc.option(fc.stringMatching(/^[abAB\\]{1,3}$/), { freq: 12 }), open: fc.boolean() });
  const rows = fc.sample(row, { seed, numRuns: 600 });
  const write = (count) => bridge.publish("orders/42", ...rows.splice(0, count).map((value, index) => (index % 5 ? insert(value.id, value) : change("delete", String(value.id)))));
  await write(300);
  const [client, whole, onDemand] = collections(t, bridge, { defaultStringCollation: { stringSort: "lexical" } }, { syncMode: "on-demand", ...indexes });

  const filters = [
    (o) => eq(o.open, true), (o) => not(gt(o.rank, 10)), (o) => or(lte(o.rank, 3), ilike(o.title, "a%")), (o) => not(and(eq(o.open, true), gt(20, o.rank))),
    (o) => like(o.title, "%b"), (o) => ilike(o.title, "%\\%"), (o) => inArray(o.rank, [1, 2, 3, 20]), (o) => not(isNull(o.title)), (o) => gt(length(o.title), 1),
  ];
  const orders = [
    (q) => q.orderBy(({ o }) => o.id, "desc"), (q) => q.orderBy(({ o }) => o.rank), (q) => q.orderBy(({ o }) => o.title, { direction: "desc", nulls: "last" }),
    (q) => q.orderBy(({ o }) => o.rank, "desc").orderBy(({ o }) => o.title), (q) => q.orderBy(({ o }) => o.title, { stringSort: "locale" }),
  ];
  let loadedLess = 0;
  for (const [index, filter] of filters.entries()) {
    for (const order of [orders[index % orders.length], orders[(index + 2) % orders.length]]) {
      const [want, got] = [whole, onDemand].map((o) => createLiveQueryCollection((q) => order(q.from({ o }).where((refs) => filter(refs.o))).limit(5)));
      for (const query of [want, got]) query.subscribeChanges(() => {});
      await Promise.all([want.preload(), got.preload()]);
      const shown = (query) => query.toArray.map(({ id, rank, title }) => [id, rank, title]);
      const agree = () => eventually(() => assert.deepEqual(shown(got), shown(want), `${filter}, ${order}`));
      await agree();
      assert.ok(want.size > 0, `${filter} selects nothing`);
      if (onDemand.size < whole.size / 4) loadedLess++;
      await write(15);
      await client.caughtUp();
      await agree();
      for (const query of [want, got]) await query.utils.setWindow({ offset: 0, limit: 14 });
      await agree();
      for (const query of [want, got]) await query.cleanup();
      await eventually(() => assert.equal(onDemand.size, 0));
    }
  }
  assert.ok(loadedLess >= 9, `only ${loadedLess} of 18 queries loaded under a quarter of the rows`);
}

test("on demand, each live query shows what it shows over all rows, as rows change", (t) => agreesOnDemand(t));
test("on demand, the same holds with indexes", (t) => agreesOnDemand(t, { autoIndex: "eager", defaultIndexType: BasicIndex }));

test("a collection that is refused, or whose rows have no key, fails with the cause", async (t) => {
  t.mock.method(console, "error", () => {});
  const bridge = await serve(t);
  await bridge.publish("orders/42", insert(1, { name: "no id" }));
  const [, refused, keyless] = collections(t, bridge, { where: { name: { $regex: "x" } } }, {});
  await assert.rejects(refused.preload(), /where\/name\/\$regex/);
  await assert.rejects(keyless.preload(), /give the collection a getKey/);
});
