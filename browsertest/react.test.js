// jetbridge/react with the real React, on a server and in Chromium.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { fetchState } from "../client/jetbridge.js";
import { JWT, ORDERS, change, insert, mint, serve } from "./support/bridge.js";
import { NETWORK, becomes, html, open, shows, site } from "./support/browser.js";
import { bundle } from "./support/bundle.js";
import { relay } from "./support/network.js";
import { scratch } from "./support/process.js";
import { eventually } from "./support/wait.js";

const APP = `
  import { StrictMode, useState } from "react";
  import { JetbridgeProvider, useEvents, useLiveState, usePresence } from "jetbridge/react";

  function Orders({ initial, since }) {
    const [status, setStatus] = useState("open");
    const [heard, setHeard] = useState([]);
    const orders = useLiveState({ topic: "orders", subject: "42", where: { status }, order: ["n"], limit: 2, count: true, initial });
    const online = usePresence({ topic: "online", subject: "42" });
    useEvents({ topic: "orders", subject: "42", since }, { onEvent: ({ data }) => setHeard((keys) => [...keys, data.key]) });
    globalThis.renders?.push(status + ":" + orders.entities.map(({ key }) => key));
    return (
      <main className={orders.phase}>
        <ul>{orders.entities.map(({ key }) => <li key={key}>{key}</li>)}</ul>
        <output>{orders.total}</output>
        {orders.more && <button id="more" onClick={() => orders.loadMore()}>More</button>}
        <button id="done" onClick={() => setStatus("done")}>Done</button>
        <p id="online">{online.entities.map(({ value }) => value.identity).join()}</p>
        <p id="heard">{heard.join()}</p>
      </main>
    );
  }

  const App = ({ url, jwt, initial }) => (
    <StrictMode>
      <JetbridgeProvider url={url} token={() => jwt} transport={globalThis.transport}>
        <Orders initial={initial} since={initial.cursor} />
      </JetbridgeProvider>
    </StrictMode>
  );`;

test("a page that a server rendered hydrates with no warning and no read, and goes on live", async (t) => {
  const bridge = await serve(t, { auth: { jwt: JWT }, topics: [ORDERS, { name: "online", reach: "published", presence: true }] });
  const order = (key, n, status = "open") => insert(key, { n, status });
  await bridge.publish("orders/42", order("a", 1), order("b", 2), order("c", 3), order("d", 4, "done"));
  const jwt = mint({ sub: "ann" });
  const initial = await fetchState(bridge.url, { topic: "orders", subject: "42", where: { status: "open" }, order: ["n"], limit: 2 }, { token: () => jwt });
  const props = { url: bridge.url, jwt, initial };

  const server = join(scratch(), "server.cjs");
  writeFileSync(server, await bundle(`${APP}
    import { renderToString } from "react-dom/server";
    export const render = (props) => renderToString(<App {...props} />);`, { platform: "node" }));
  const markup = createRequire(import.meta.url)(server).render(props);
  assert.match(markup, /<li>a<\/li><li>b<\/li><\/ul><output>3</);
  assert.equal((await bridge.call("/admin/status")).connections, 0);

  const page = await open(t, await site(t, html(`<div id="root">${markup}</div>`)));
  const reads = [];
  page.on("request", (request) => request.method() === "GET" && request.url().includes("/state/orders") && reads.push(request.url()));
  page.on("console", (message) => ["error", "warning"].includes(message.type()) && NETWORK !== "proxy" && page.errors.push(message.text()));
  await page.addScriptTag({ content: await bundle(`${APP}
    import { hydrateRoot } from "react-dom/client";
    window.renders = [];
    window.app = hydrateRoot(document.querySelector("#root"), <App {...${JSON.stringify(props)}} />);`) });
  await shows(page, ".live li", ["a", "b"]);
  await shows(page, "#online", ["ann"]);
  assert.deepEqual([reads, page.errors, await page.evaluate("[...new Set(renders)]")], [[], [], ["open:a,b"]]);

  await bridge.publish("orders/42", change("delete", "a"), order("e", 5), order("f", 6));
  await shows(page, ".live li", ["b", "c"]);
  await shows(page, "output, #heard", ["4", "a,e,f"]);
  await page.click("#more");
  await shows(page, "li, #more", ["b", "c", "e", "f"]);

  // The server's rows are no answer to another filter.
  await page.click("#done");
  await shows(page, ".live li", ["d"]);
  assert.deepEqual(await page.evaluate("[...new Set(renders)]"), ["open:a,b", "open:b,c", "open:b,c,e,f", "done:", "done:d"]);
  await page.evaluate("app.unmount()");
  await eventually(async () => assert.equal((await bridge.call("/admin/status")).connections, 0));
  await becomes(page, "document.querySelector('main')", null);
  assert.deepEqual(page.errors, []);
});

test("useEvents tells of a stream that was restored and grew again while its tree was hidden", async (t) => {
  const bridge = await serve(t);
  const network = await relay(t, bridge); // The bridge's port changes at a restart.
  await bridge.publish("orders/42", insert("kept"));
  const restore = await bridge.backUp();
  await bridge.publish("orders/42", insert("lost"));
  const page = await open(t, await site(t, html('<div id="root"></div>')));
  await page.addScriptTag({ content: await bundle(`
    import { Activity } from "react";
    import { createRoot } from "react-dom/client";
    import { JetbridgeProvider, useEvents, useLiveState } from "jetbridge/react";
    window.told = [];
    function Feed() {
      useEvents({ topic: "orders", subject: "42", since: 0 }, { onEvent: ({ data }) => told.push(data.key), onTruncated: () => told.push("truncated") });
    }
    // A state is live only once a commit, with its proof, has come.
    function Ready() {
      return <p id="phase">{useLiveState({ topic: "orders", subject: "42" }).phase}</p>;
    }
    const root = createRoot(document.querySelector("#root"));
    window.show = (mode) => root.render(
      <JetbridgeProvider url=${JSON.stringify(network.url)} transport={globalThis.transport}><Activity mode={mode}><Feed /><Ready /></Activity></JetbridgeProvider>,
    );
    show("visible");`) });
  await becomes(page, "told", ["kept", "lost"]);
  await shows(page, "#phase", ["live"]);
  await page.evaluate("show('hidden')");
  await becomes(page, "document.querySelector('#phase').style.display", "none");

  await restore();
  await bridge.publish("orders/42", insert("a"), insert("b"));
  await page.evaluate("show('visible')");
  await becomes(page, "told.length > 2", true);
  assert.equal(await page.evaluate("told[2]"), "truncated");
});
