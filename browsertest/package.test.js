// The client as npm ships it, and in Node.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { WebSocket } from "ws";
import { connect } from "../client/jetbridge.js";
import { insert, serve } from "./support/bridge.js";
import { root, tests } from "./support/paths.js";
import { scratch } from "./support/process.js";
import { PATIENCE_MS, eventually } from "./support/wait.js";

const source = readFileSync(join(root, "client", "jetbridge.js"), "utf8");

test("the client is under 11 kB minified and gzipped", async (t) => {
  const size = gzipSync(source).length;
  t.diagnostic(`${size} bytes`);
  assert.ok(size < 11_000, `${size} bytes`);
  assert.deepEqual(Object.keys(await import("../client/jetbridge.js")), ["connect", "fetchState"]);
});

/** Installs the packed client in an empty project, and returns the function that runs a program there. */
async function installIn(cwd) {
  const run = async (command, ...args) => (await promisify(execFile)(command, args, { cwd, timeout: PATIENCE_MS }).catch((error) => assert.fail(`${error}${error.stdout}`))).stdout.trim();
  writeFileSync(join(cwd, "package.json"), JSON.stringify({ type: "module" }));
  const tarball = await run("npm", "pack", "--silent", join(root, "client"));
  await run("npm", "install", "--offline", "--no-audit", "--no-fund", `./${tarball}`);
  return run;
}

const PROGRAM = `
import { connect, type Client, type Event, type Options, type State } from "jetbridge";

export const inBrowser = (): Options => ({ WebSocket, token: async () => "jwt" });

type Message =
  | { type: "order"; key: string; value?: { total: number }; headers: { operation: "insert" | "delete" } }
  | { type: "note"; key: string; value?: { text: string }; headers: { operation: "insert" | "delete" } }
  | { type?: never; headers: { control: "reset" } };

export function typed<Value>(client: Client): [State<Value>, State<{ total: number }>, (number | string)[]] {
  const entities = client.state<Message>({ topic: "orders" }).getSnapshot();
  // @ts-expect-error A value has only the fields of its type.
  entities.map((entity) => entity.type === "note" && entity.value.total);
  client.subscribe<Message>({ topic: "orders" }, { onEvent: ({ data }) => data.type === "note" && data.value?.text.length });
  client.history<Message>({ topic: "orders", before: 9 }).then(({ events: [{ data }] }) => data.type === "note" && data.value?.text.length);
  return [client.state<Value>({ topic: "orders" }), client.state({ topic: "orders" }), entities.map(({ type, value }) => (type === "order" ? value.total : value.text))];
}

export function first(url: string, WebSocket: Options["WebSocket"]): Promise<string> {
  const client = connect(url, { WebSocket });
  const totals: number[] = client.state<{ total: number }>({ topic: "orders" }).getSnapshot().map(({ value }) => value.total);
  // @ts-expect-error The declarations must refuse as well as accept.
  const wrong = () => client.subscribe({ subject: totals }, {});
  return new Promise<string>((resolve, onError) => {
    client.subscribe({ topic: "orders", since: 0 }, { onEvent: (event: Event<{ key: string }>) => resolve(event.data.key), onError });
  }).finally(client.close);
}
`;

test("the npm tarball, in an empty project, passes tsc --strict and receives an event in Node", async (t) => {
  const bridge = await serve(t);
  await bridge.publish("orders/42", insert("from the tarball"));
  assert.equal(await (await fetch(`${bridge.url}/client.js`)).text(), source);

  const cwd = scratch();
  const run = await installIn(cwd);
  writeFileSync(join(cwd, "program.ts"), PROGRAM);
  await run(join(tests, "node_modules", ".bin", "tsc"), "--strict", "--module", "nodenext", "--target", "es2022", "program.ts");

  // The process ends by itself only if close leaves no timer or socket behind.
  const main = `import { first } from "./program.js"; import { WebSocket } from "${import.meta.resolve("ws")}"; console.log(await first("${bridge.url}", WebSocket));`;
  assert.equal(await run(process.execPath, "--input-type=module", "--eval", main), "from the tarball");
});

const VITE_APP = `
import { createCollection, eq, useLiveQuery } from "@tanstack/react-db";
import { connect, fetchState } from "jetbridge";
import { JetbridgeProvider, useClient, useEvents, useLiveState, usePresence } from "jetbridge/react";
import { jetbridgeCollectionOptions } from "jetbridge/tanstack";
import { createRoot } from "react-dom/client";

type Issue = { id: number; title: string; open: boolean };
const client = connect("/realtime");
const initial = await fetchState("/realtime", { topic: "issues", where: { open: true, id: { $in: [1, 2n] } } });
const issues = createCollection(jetbridgeCollectionOptions<Issue>({
  client, topic: "issues", syncMode: "on-demand", onUpdate: async ({ transaction }) => void transaction.mutations[0].modified.title.length,
}));

function App() {
  const { entities, more, loadMore } = useLiveState<Issue>({ topic: "issues", order: ["-id"], limit: 5, initial });
  const { data } = useLiveQuery((q) => q.from({ issue: issues }).where(({ issue }) => eq(issue.open, true)));
  const names = usePresence<{ name: string }>({ topic: "online" }).entities.map(({ value }) => value.info?.name);
  const own = useClient();
  useEvents<{ text: string }>({ topic: "chat" }, { onEvent: (event) => event.data.text.length });
  // @ts-expect-error A row has only its own fields.
  void [entities[0]?.value.nothing];
  // @ts-expect-error The same in a collection.
  void [data[0]?.nothing];
  return <button onClick={() => own?.caughtUp().then(() => more && loadMore())}>{names}{entities[0]?.value.title}{data[0]?.title}</button>;
}
createRoot(document.body).render(<JetbridgeProvider client={client}><App /></JetbridgeProvider>);
`;

test("each entry point of the tarball type-checks and builds in a fresh Vite project", async () => {
  const cwd = scratch();
  const run = await installIn(cwd);
  // The project's other packages are these tests' own, so that nothing is downloaded.
  for (const scope of ["@tanstack", "@types"]) mkdirSync(join(cwd, "node_modules", scope), { recursive: true });
  for (const name of ["react", "react-dom", "vite", "@tanstack/db", "@tanstack/react-db", "@types/react", "@types/react-dom"]) {
    symlinkSync(join(tests, "node_modules", name), join(cwd, "node_modules", name));
  }
  const compilerOptions = { strict: true, noEmit: true, jsx: "react-jsx", target: "es2022", module: "esnext", moduleResolution: "bundler", verbatimModuleSyntax: true, skipLibCheck: true, types: ["vite/client"] };
  writeFileSync(join(cwd, "tsconfig.json"), JSON.stringify({ compilerOptions, files: ["main.tsx"] }));
  writeFileSync(join(cwd, "main.tsx"), VITE_APP);
  writeFileSync(join(cwd, "index.html"), '<script type="module" src="/main.tsx"></script>');
  await run(join(tests, "node_modules", ".bin", "tsc"));
  assert.match(await run(join(tests, "node_modules", ".bin", "vite"), "build"), /built in/);
});

test("subscriptions share a socket, outlast the command limit, and a refused one ends alone", async (t) => {
  const bridge = await serve(t, { limits: { max_subscriptions: 10, max_commands_per_second: 5 } });
  const client = connect(bridge.url, { WebSocket });
  t.after(client.close);
  await eventually(() => assert.equal(client.getStatus().phase, "open"));
  await bridge.publish("orders/42", insert(1));
  const told = [];
  const follow = (name, subject) => client.subscribe({ topic: "orders", subject, since: "0" }, {
    onEvent: ({ id }) => told.push(`${name} ${id}`),
    onError: ({ code }) => told.push(`${name} ${code}`),
  });
  for (let burst = 0; burst < 10; burst++) follow("stopped", 42)();
  follow("a", 42);
  follow("b", "no..where");
  follow("c", 42);
  // A reason that quotes this subject must not pass for the limit.
  follow("d", "limits.max_commands_per_second ");
  await eventually(() => assert.deepEqual(told.toSorted(), ["a 1", "b rejected", "c 1", "d rejected"]));
  const { connections, subscriptions } = await bridge.call("/admin/status");
  assert.deepEqual({ connections, subscriptions }, { connections: 1, subscriptions: 2 });
});

test("with Server-Sent Events, Node needs no WebSocket class", async (t) => {
  const bridge = await serve(t);
  const [id] = await bridge.publish("orders/42", insert(1));
  const client = connect(bridge.url, { transport: "sse", WebSocket: null });
  t.after(client.close);
  assert.equal((await new Promise((onEvent, onError) => client.subscribe({ topic: "orders", since: 0 }, { onEvent, onError }))).id, id);
});

test("parse keeps an integer's digits in events and state, cannot change an id, and ends only the reader that it fails for", async (t) => {
  const bridge = await serve(t);
  const publish = (subject, key) => bridge.nats(`orders.${subject}`, JSON.stringify(insert(key, { n: 0 })).replace(":0", ":9007199254740993"));
  const parse = (text) => (text.includes("poison") ? assert.fail("poison") : JSON.parse(text.replace(/(?<=\w":)\d+/g, '"$&"')));
  t.mock.method(console, "error", () => {});
  const client = connect(bridge.url, { WebSocket, parse });
  t.after(client.close);
  await publish("a", "read");
  await publish("b", "poison");
  const [good, bad] = ["a", "b"].map((subject) => client.state({ topic: "orders", subject }));
  for (const state of [good, bad]) state.subscribe(() => {});
  const told = [];
  client.subscribe({ topic: "orders", since: 0 }, { onEvent: ({ id }) => told.push(id), onError: ({ code }) => told.push(code) });
  await eventually(() => assert.equal(good.getStatus().phase, "live"));
  await publish("a", "followed");
  await eventually(() => assert.deepEqual(good.getSnapshot().map(({ id, value }) => [id, value.n]), [[1, "9007199254740993"], [3, "9007199254740993"]]));
  await eventually(() => assert.deepEqual([told, bad.getStatus().error?.code], [[1, "parse_failed"], "parse_failed"]));
});
