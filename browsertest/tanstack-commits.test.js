// The collections of one client change together, with the real React and TanStack DB.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ORDERS, change, serve } from "./support/bridge.js";
import { becomes, html, open, shows, site } from "./support/browser.js";
import { bundle } from "./support/bundle.js";

const APP = (url, syncMode) => `
  import { createRoot } from "react-dom/client";
  import { createCollection, eq, useLiveQuery } from "@tanstack/react-db";
  import { connect } from "jetbridge";
  import { JetbridgeProvider, useLiveState } from "jetbridge/react";
  import { jetbridgeCollectionOptions } from "jetbridge/tanstack";

  const client = (window.client = connect("${url}"));
  const onUpdate = () => new Promise((resolve) => (window.finishWrite = resolve));
  const [checking, savings] = ["checking", "savings"].map((topic) => createCollection(jetbridgeCollectionOptions({ client, topic, syncMode: "${syncMode}", onUpdate })));
  window.write = (note) => void checking.update(1, (row) => void (row.note = note));

  function Balances() {
    const { data: [row] } = useLiveQuery((q) => q.from({ checking }).innerJoin({ savings }, ({ checking, savings }) => eq(checking.id, savings.id)));
    // These ask for a render between the listeners of the two collections.
    useLiveState({ topic: "checking" });
    useLiveState({ topic: "savings" });
    return <p>{row && row.checking.balance + "+" + row.savings.balance}</p>;
  }
  const root = document.querySelector("div");
  window.rendered = new Set();
  window.painted = new Set();
  new MutationObserver(() => {
    rendered.add(root.textContent);
    setTimeout(() => painted.add(root.textContent));
  }).observe(root, { subtree: true, childList: true, characterData: true });
  createRoot(root).render(<JetbridgeProvider client={client}><Balances /></JetbridgeProvider>);`;

for (const syncMode of ["eager", "on-demand"]) {
  test(`${syncMode}: two collections never show half of a transfer, also while a write to one is pending`, async (t) => {
    const bridge = await serve(t, { topics: ["checking", "savings"].map((name) => ({ ...ORDERS, name })) });
    const transfer = (balance) => bridge.atomically(["checking", change("update", "1", { id: 1, balance })], ["savings", change("update", "1", { id: 1, balance: 100 - balance })]);
    await transfer(0);
    const page = await open(t, await site(t, html("<div></div>")));
    await page.addScriptTag({ content: await bundle(APP(bridge.url, syncMode)) });
    await shows(page, "p", ["0+100"]);
    for (const balance of [1, 2]) {
      await transfer(balance);
      await shows(page, "p", [`${balance}+${100 - balance}`]);
    }
    await becomes(page, "[...rendered].filter(Boolean)", ["0+100", "1+99", "2+98"]);

    await page.evaluate("write('soon saved')");
    await transfer(3);
    await page.evaluate("client.caughtUp().then(() => new Promise((resolve) => setTimeout(resolve))).then(finishWrite)");
    await becomes(page, "[...painted].filter(Boolean)", ["0+100", "1+99", "2+98", "3+97"]);

    // A write that hangs holds the other collection only for a while.
    await page.evaluate("write('never saved')");
    await transfer(4);
    await shows(page, "p", ["3+96"]);
    assert.deepEqual(page.errors, []);
  });
}
