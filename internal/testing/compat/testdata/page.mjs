// Follows `orders` with the given client, and prints what it holds whenever that has changed.
import { Buffer } from "node:buffer";
import { createHash, createHmac } from "node:crypto";
import process from "node:process";
import { pathToFileURL } from "node:url";

const [file, url, secret, sub, since] = process.argv.slice(2);
const { connect } = await import(pathToFileURL(file).href);

/**
 * The token is short-lived, so that each client also renews it against each bridge.
 * Its `iat` is old, because a newer token would lift the revocation of an identity.
 * @returns {string}
 */
function token() {
  const body = [{ alg: "HS256" }, { sub, iat: 1700000000, exp: Math.floor(Date.now() / 1000) + 5 }]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${body}.${createHmac("sha256", secret).update(body).digest("base64url")}`;
}

const client = connect(url, { token });
const delivered = createHash("sha256");
let events = 0;
let errors = "";
client.subscribe({ topic: "orders", since }, {
  onEvent({ id, subject, data }) {
    events++;
    delivered.update(`${id} ${subject} ${JSON.stringify(data)}\n`);
  },
  onError: ({ code }) => (errors += code),
});
const store = client.state({ topic: "orders" });
store.subscribe(() => {});

let printed;
setInterval(() => {
  const state = createHash("sha256").update(store.getSnapshot().map(({ id }) => `${id}\n`).join("")).digest("hex");
  const view = JSON.stringify({ events, errors, state, delivered: delivered.copy().digest("hex"), phase: store.getStatus().phase });
  if (view !== printed) console.log((printed = view));
}, 100);
