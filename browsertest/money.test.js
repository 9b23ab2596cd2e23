// Money moves between the rows of two tables, and no listener ever sees a wrong sum.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { WebSocket } from "ws";
import { connect, fetchState } from "../client/jetbridge.js";
import { ORDERS, change, serve } from "./support/bridge.js";
import { relay } from "./support/network.js";
import { SEED, enabled, inNode } from "./support/node.js";
import { binary } from "./support/paths.js";
import { postgres } from "./support/postgres.js";
import { PATIENCE_MS, eventually } from "./support/wait.js";

const TABLES = ["checking", "savings"];
const ROWS = 20;
const TOTAL = TABLES.length * ROWS * 100;
const ON_TOPICS = TABLES.map((topic) => ({ topic, subject: "bank" }));
const OPENING = TABLES.flatMap((table) => Array.from({ length: ROWS }, (_, id) => ({ table, id, balance: 100 })));

/** The padding makes a transaction span several reads of a socket. */
const message = ({ table, id, balance }) => change("update", String(id), { id, balance, note: "x".repeat(2000) }, table);

/** Each way in gives a bridge, the filters of the two tables, and a function that writes rows as one transaction. */
const BANKS = {
  // An array goes to one subject, so the tables are two types of entity.
  async "/publish"(t) {
    const bridge = await serve(t);
    return { bridge, filters: TABLES.map((type) => ({ topic: "orders", subject: "bank", type })), write: (rows) => bridge.publish("orders/bank", ...rows.map(message)) };
  },
  async "an atomic batch"(t) {
    const bridge = await serve(t, { topics: TABLES.map((name) => ({ ...ORDERS, name })) });
    return { bridge, filters: ON_TOPICS, write: (rows) => bridge.atomically(...rows.map((row) => [`${row.table}.bank`, message(row)])) };
  },
  async Postgres(t) {
    const database = await postgres(t);
    database.run(TABLES.map((table) => `create table ${table} (id int primary key, bank text not null default 'bank', balance int, note text default repeat('x', 2000));`).join(""));
    const topics = TABLES.map((name) => ({ ...ORDERS, name, table: { name: `public.${name}`, subject: ["bank"], columns: ["id", "balance", "note"] } }));
    const bridge = await serve(t, { postgres: { url: database.url }, topics }, (file) => database.run(execFileSync(binary, ["sql", "--config", file])));
    const upsert = ({ table, id, balance }) => `insert into ${table} (id, balance) values (${id}, ${balance}) on conflict (id) do update set balance = ${balance};`;
    await eventually(async () => assert.ok((await Promise.all(ON_TOPICS.map((filter) => fetchState(bridge.url, filter)))).every(({ complete }) => complete)));
    return { bridge, filters: ON_TOPICS, write: (rows) => database.transaction(rows.map(upsert).join("")) };
  },
};

/** A socket that puts a commit after every event, as if there were no transactions. */
class IgnoringCommits extends WebSocket {
  set onmessage(receive) {
    this.addEventListener("message", (event) => {
      const { type, message: { id } = {} } = JSON.parse(event.data);
      if (type !== "commit") receive(event);
      if (id || type === "commit") receive({ data: JSON.stringify({ type: "commit", cursor: id ?? JSON.parse(event.data).cursor }) });
    });
  }
}

/** Moves money amid faults, and returns the sums that listeners saw. */
async function run(t, { bridge, filters, write }, clientOptions, steps) {
  const network = await relay(t, bridge);
  const rows = structuredClone(OPENING);
  await write(rows);
  await inNode(t, bridge.url).caughtUp();

  const sums = [];
  const openPage = (options) => {
    const client = connect(network.url, { WebSocket, pingSeconds: 1, ...options });
    const stores = filters.map((filter) => client.state(filter));
    const look = () => {
      const tables = stores.map((store) => store.getSnapshot());
      if (tables.every(({ length }) => length)) sums.push(tables.flat().reduce((sum, { value }) => sum + value.balance, 0));
    };
    for (const store of stores) store.subscribe(look);
    return { client, stores, options };
  };
  const pages = clientOptions.map(openPage);
  t.after(() => pages.forEach(({ client }) => client.close()));
  const agree = () => Promise.all(pages.map(async ({ client, stores }) => {
    await client.caughtUp({ signal: AbortSignal.timeout(PATIENCE_MS) });
    const shown = stores.flatMap((store) => store.getSnapshot().map(({ value }) => value).sort((a, b) => a.id - b.id));
    assert.deepEqual(shown.map(({ balance }) => balance), rows.map(({ balance }) => balance));
  }));
  await agree();

  const faults = {
    none() {},
    cut: () => network.cut(),
    cutInMidWrite: (n) => network.up(1000 + 997 * n),
    slowReader: (n) => network.stall(5 * n),
    reload(n) {
      const { client, options } = pages[n % pages.length];
      client.close();
      pages[n % pages.length] = openPage(options);
    },
    // One table's store has to read again, while the other's goes on getting events.
    loss: (n) => bridge.lose(`${filters[n % 2].topic}/bank`, `${TABLES[n % 2]},0`),
    agree,
  };
  const step = fc.tuple(
    fc.constantFrom(...Object.keys(faults), ...Array(20).fill("none")),
    fc.nat(40),
    fc.array(fc.tuple(fc.nat(ROWS - 1), fc.nat(ROWS - 1), fc.integer({ min: -50, max: 50 })), { minLength: 1, maxLength: 12 }),
  );
  for (const [index, [fault, n, transfers]] of fc.sample(step, { seed: SEED, numRuns: steps }).entries()) {
    const touched = transfers.flatMap(([from, to, amount]) => {
      rows[from].balance -= amount;
      rows[ROWS + to].balance += amount;
      return [rows[from], rows[ROWS + to]];
    });
    await write([...new Set(touched)].sort((a, b) => a.table.localeCompare(b.table)));
    if (index % 100 === 50) {
      await bridge.kill();
      await bridge.start();
    }
    await faults[fault](n);
    await sleep(n);
  }
  await agree();
  return sums;
}

for (const [name, open] of Object.entries(BANKS)) {
  test(`through ${name}, no listener sees a wrong sum on either transport`, { skip: name === "Postgres" && !enabled("postgres") }, async (t) => {
    const transports = ["websocket", "sse", "websocket", "sse"].map((transport) => ({ transport }));
    const sums = await run(t, await open(t), transports, enabled("long") ? 1500 : 150);
    t.diagnostic(`${sums.length} sums`);
    assert.deepEqual(sums.filter((sum) => sum !== TOTAL), []);
    assert.ok(sums.length > 100);
  });
}

test("a client that ignores commits does see wrong sums", async (t) => {
  const sums = await run(t, await BANKS["an atomic batch"](t), [{ transport: "websocket", WebSocket: IgnoringCommits }], 30);
  t.diagnostic(`${sums.filter((sum) => sum !== TOTAL).length} of ${sums.length} sums`);
  assert.ok(sums.some((sum) => sum !== TOTAL));
});
