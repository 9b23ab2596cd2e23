import assert from "node:assert/strict";
import { createHmac, randomUUID } from "node:crypto";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, headers as natsHeaders } from "@nats-io/transport-node";
import { binary } from "./paths.js";
import { launch, scratch } from "./process.js";
import { PATIENCE_MS, eventually } from "./wait.js";

export const API_KEY = "the-api-key-of-these-tests";
export const JWT = { secret: "a-secret-of-at-least-thirty-two-bytes" };
export const ORDERS = { name: "orders", reach: "published", state: true };

export const change = (operation, key, value, type = "order") => ({ type, key, value, headers: { operation } });
export const insert = (key, value = {}) => change("insert", String(key), value);
export const control = (name) => ({ headers: { control: name } });

export function mint(claims, seconds = 3600, secret = JWT.secret) {
  const now = Math.floor(Date.now() / 1000);
  const body = [{ alg: "HS256", typ: "JWT" }, { iat: now, exp: now + seconds, ...claims }]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${body}.${createHmac("sha256", secret).update(body).digest("base64url")}`;
}

/** The settings' streams, with `first_id: 1` unless they say otherwise, so that a test can predict its ids. */
function startAtOne({ stream, streams }) {
  const withID = (given) => (given.manage === false ? given : { first_id: 1, ...given });
  return { ...(stream && { stream: withID(stream) }), ...(streams && { streams: streams.map(withID) }) };
}

/** A jetbridge process, by default with embedded NATS. Each start takes free ports, on the same data. */
class Bridge {
  #args;
  #dir;
  #basePath;
  #process;
  #embedsNATS;

  constructor(t, dir, args, { base_path: basePath = "", nats } = {}) {
    this.#embedsNATS = !nats?.url;
    this.#args = args;
    this.#dir = dir;
    this.#basePath = basePath;
    t.after(() => this.kill());
  }

  async start() {
    this.#process = launch(binary, this.#args, { cwd: this.#dir });
    this.port = Number(await this.#process.printed(/http(?:=|:\/\/)127\.0\.0\.1:(\d+)\D/));
    if (this.#embedsNATS) this.natsPort = Number(await this.#process.printed(/nats(?:=|:\/\/)127\.0\.0\.1:(\d+)\D/));
    this.url = `http://127.0.0.1:${this.port}${this.#basePath}`;
    await eventually(async () => assert.equal((await fetch(`${this.url}/readyz`)).status, 200, this.#process.output()));
    return this;
  }

  /** Where another bridge joins this one's embedded NATS. */
  get natsURL() {
    return `nats://${API_KEY}@127.0.0.1:${this.natsPort}`;
  }

  kill(signal) {
    return this.#process.kill(signal);
  }

  /** Stops the bridge as a deploy would, and starts it with these settings changed. */
  async redeploy(settings = {}) {
    await this.kill("SIGTERM");
    const file = join(this.#dir, "jetbridge.json");
    writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), ...settings, ...startAtOne(settings) }));
    await this.start();
  }

  signal(name) {
    this.#process.signal(name);
  }

  async call(path, { body, key = API_KEY, headers } = {}) {
    const response = await fetch(this.url + path, {
      method: body ? "POST" : "GET",
      body: JSON.stringify(body),
      headers: { ...(key && { Authorization: `Bearer ${key}` }), ...headers },
    });
    const text = await response.text();
    assert.ok(response.ok, `${path}: ${response.status} ${text}`);
    return text && JSON.parse(text);
  }

  /** Stores the messages exactly once, through restarts, and returns their ids. */
  async publish(to, ...messages) {
    const request = { body: messages, headers: { "Idempotency-Key": randomUUID() } };
    return (await eventually(() => this.call(`/publish/${to}`, request))).ids;
  }

  /** The server's state, in the shape of the client's snapshot. */
  async entities(of) {
    const { events } = await this.call(`/state/${of}`, { key: "" });
    return events.map(({ id, subject, data: { type, key, value } }) => ({ subject, type, key, value, id }));
  }

  async #withNATS(use) {
    const nc = await connect({ servers: `127.0.0.1:${this.natsPort}`, token: API_KEY });
    try {
      return await use(nc);
    } finally {
      await nc.close();
    }
  }

  /** Publishes to a stream, or calls the JetStream API, as a stock NATS client. */
  async nats(subject, body = "") {
    const reply = await this.#withNATS(async (nc) => (await nc.request(subject, body, { timeout: PATIENCE_MS })).json());
    assert.equal(reply.error, undefined);
    return reply;
  }

  /** Stores `[subject, message]` pairs as one NATS atomic batch. */
  atomically(...messages) {
    return this.#withNATS(async (nc) => {
      const batch = randomUUID();
      for (const [index, [subject, message]] of messages.entries()) {
        const headers = natsHeaders();
        headers.set("Nats-Batch-Id", batch);
        headers.set("Nats-Batch-Sequence", String(index + 1));
        if (index < messages.length - 1) {
          nc.publish(subject, JSON.stringify(message), { headers });
        } else {
          headers.set("Nats-Batch-Commit", "1");
          assert.equal((await nc.request(subject, JSON.stringify(message), { headers, timeout: PATIENCE_MS })).json().error, undefined);
        }
      }
    });
  }

  /** Declares a loss on a subject, of one entity if `entity` is `type,key`. */
  async lose(to, entity) {
    const headers = { Authorization: `Bearer ${API_KEY}`, "Jetbridge-Lost": "a test says so", ...(entity && { "Jetbridge-Entity": entity }) };
    const response = await fetch(`${this.url}/publish/${to}`, { method: "POST", headers });
    assert.ok(response.ok, await response.text());
  }

  /** Copies the whole data directory, and returns the function that puts the copy back. Each restarts the bridge. */
  async backUp() {
    const copy = scratch();
    const whileStopped = async (from, to) => {
      await this.kill("SIGTERM");
      rmSync(to, { recursive: true });
      cpSync(from, to, { recursive: true });
      await this.start();
    };
    await whileStopped(this.#dir, copy);
    return () => whileStopped(copy, this.#dir);
  }

  /** Publishes inserts over 10,000 keys at a steady rate a second. */
  flood(total, rate) {
    return this.#withNATS(async (nc) => {
      const started = performance.now();
      for (let sent = 0; sent < total; await sleep(10)) {
        const due = Math.min(total, ((performance.now() - started) * rate) / 1000);
        for (; sent < due; sent++) nc.publish("orders.42", JSON.stringify(insert(sent % 10_000, { item: "espresso", sent })));
      }
      await nc.flush();
    });
  }

  /** Deletes the stream, and waits until the bridge has made another. */
  async replaceStream() {
    const before = await this.call("/admin/status");
    await this.nats("$JS.API.STREAM.DELETE.JETBRIDGE");
    await eventually(async () => {
      const { ready, epoch } = await this.call("/admin/status");
      assert.ok(ready && epoch !== before.epoch, "the bridge has no new stream");
    });
  }
}

/** Runs `jetbridge serve`. By default anyone may read `orders`, which keeps state. `prepare` is given the settings' file first. */
export function serve(t, settings = {}, prepare = undefined) {
  const dir = scratch();
  writeFileSync(join(dir, "jetbridge.json"), JSON.stringify({
    listen: "127.0.0.1:0",
    api_key: API_KEY,
    // A killed process loses nothing by this; only a power cut would.
    nats: { embedded: { listen: "127.0.0.1:0", fsync: "2m" } },
    auth: { anonymous: true },
    topics: [ORDERS],
    ...settings,
    ...startAtOne({ stream: {}, ...settings }),
  }));
  prepare?.(join(dir, "jetbridge.json"));
  return new Bridge(t, dir, ["serve", "--config", "jetbridge.json"], settings).start();
}

export function dev(t, ...topics) {
  const args = ["dev", "--listen", "127.0.0.1:0", "--nats-listen", "127.0.0.1:0", "--data-dir", "data", ...topics];
  return new Bridge(t, scratch(), args).start();
}
