// permessage-deflate, as a browser inflates it.
import { test } from "node:test";
import { insert, serve } from "./support/bridge.js";
import { becomes, open, site } from "./support/browser.js";

test("a browser inflates events in both framings, and its own compressed command is understood", async (t) => {
  const bridge = await serve(t, { compression: true });
  const page = await open(t, await site(t));
  await page.evaluate((url) => {
    const plain = new WebSocket(`${url}?topic=orders&since=0`);
    const kiosk = new WebSocket(url, "actioncable-v1-json");
    const identifier = JSON.stringify({ channel: "KioskEvents", topic: "orders", since: 0, pad: "p".repeat(2000) });
    kiosk.onopen = () => kiosk.send(JSON.stringify({ command: "subscribe", identifier }));
    window.sockets = [plain, kiosk];
    window.seen = [[], []];
    window.sockets.forEach((socket, i) => {
      socket.onmessage = ({ data }) => {
        const frame = JSON.parse(data);
        const event = frame.message ?? frame;
        if (event.id) window.seen[i].push(event.data.value);
      };
    });
  }, `${bridge.url.replace("http", "ws")}/events`);

  const changes = ["é😀".repeat(200), "small", "large ".repeat(30_000), "é😀".repeat(200)].map((value, key) => insert(key, value));
  await bridge.publish("orders/a", ...changes);
  const values = changes.map(({ value }) => value);
  await becomes(page, "seen", [values, values]);
  await becomes(page, "sockets.map(({ extensions }) => extensions.split(';')[0])", ["permessage-deflate", "permessage-deflate"]);
});
