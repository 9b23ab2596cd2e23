// What the console's lists show, and how to get at all of it.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { fieldText, indent, parse } from "../internal/web/console/assets/json.js";
import { ORDERS, dev, insert, serve } from "./support/bridge.js";
import { becomes, shows } from "./support/browser.js";
import { keys, openConsole, press, publish, range, says, tab } from "./support/console.js";

const inserts = (from, to) => range(from, to).map((key) => insert(key));

test("cutting and indenting JSON changes only its whitespace", () => {
  const awkward = fc.string({ unit: fc.constantFrom(...'{}[],:"\\ \n') });
  const values = fc.oneof(fc.jsonValue(), fc.dictionary(awkward, fc.array(awkward)));
  fc.assert(fc.property(values, fc.constantFrom("", "\t", " \r\n"), (value, space) => {
    const event = { id: 1, data: { key: "value", value, old_value: { value: 1 } } };
    const text = JSON.stringify(value, null, space);
    assert.equal(indent(text), JSON.stringify(value, null, 2));
    assert.equal(fieldText(`{"a":0,"b":1, "\\u0061" : ${text} }`, "a"), text);
    for (const { data } of [parse(JSON.stringify({ message: event })).message, ...parse(JSON.stringify({ events: [event, event] })).events]) {
      assert.deepEqual([data.source(), data.value()], [JSON.stringify(event), JSON.stringify(value)]);
    }
  }), { seed: 1, numRuns: 500 });
});

test("numbers, escapes and the order of keys are shown as they were sent", async (t) => {
  const bridge = await dev(t);
  const page = await openConsole(t, bridge);
  await says(page, "#tail-empty", /Waiting/);
  const value = '{"n":[9007199254740993,12345678901234567.89,1e400,-0,1.50],"2":"\\u00e9","1":{}}';
  await publish(page, `{"type":"order","key":"1","value":${value},"headers":{"operation":"insert"}}`);

  // The state gets this value from /state, and the next one from an event.
  for (const [list, arrive] of [["tail", () => {}], ["state", () => tab(page, "State")]]) {
    await arrive();
    await shows(page, `#${list}-rows .preview`, [value]);
    await page.locator(`#${list}-rows summary`).click();
    await says(page, `#${list}-rows pre`, /"n": \[\s+9007199254740993,\s+12345678901234567\.89,\s+1e400,\s+-0,\s+1\.50\s+\],\s+"2": "\\u00e9",\s+"1": \{\}/);
  }
  await page.locator("#state-rows summary").click();
  await publish(page, '{"type":"order","key":"1","value":18446744073709551615,"headers":{"operation":"update"}}');
  await shows(page, "#state-rows .preview", ["18446744073709551615"]);
});

test("every replayed event and every entity can be reached, and the state can be searched and opened", async (t) => {
  const bridge = await dev(t);
  await bridge.publish("orders/a", ...inserts(1, 4), insert(5, { note: `${"long ".repeat(200)}Needle` }), ...inserts(6, 310));
  const page = await openConsole(t, bridge, "#since=10");
  await shows(page, "#tail-rows .id", range(310, 211));
  for (const [button, from, to] of [["Older", 210, 111], ["Older", 110, 11], ["Newer", 210, 111], ["Oldest", 110, 11], ["Resume (0 new)", 310, 211]]) {
    await press(page, button);
    await shows(page, "#tail-rows .id", range(from, to));
  }

  await tab(page, "State");
  await shows(page, "#state-rows .key", range(310, 211));
  for (let i = 0; i < 3; i++) await press(page, "Older");
  await shows(page, "#state-rows .key", range(10, 1));
  await page.getByLabel("Search").fill("needle order/5");
  await shows(page, "#state-count", ["1 of 310 entities"]);
  await page.locator("#state-rows summary").click();
  await says(page, "#state-rows pre", /(long ){200}Needle/);
  await page.getByLabel("Search").fill("needle haystack");
  await says(page, "#state-empty", /Nothing matches/);
});

test("the tail finds the old events of a quiet subject, and says where retention ends them", async (t) => {
  const bridge = await dev(t);
  await bridge.publish("orders/quiet", ...inserts(1, 150));
  for (let i = 0; i < 2; i++) await bridge.publish("orders/busy", ...inserts(1, 1000));
  await bridge.nats("$JS.API.STREAM.PURGE.JETBRIDGE", JSON.stringify({ seq: 21 }));
  const page = await openConsole(t, bridge, "#subject=quiet");
  await shows(page, "#tail-rows .id", range(150, 51));
  await press(page, "Older");
  await shows(page, "#tail-rows .id", range(50, 21));
  await says(page, "#tail-page-notice", /removed messages/);
  assert.ok(await page.getByRole("button", { name: "Older" }).isDisabled());

  await page.goto(`${bridge.url}/console#subject=quiet&open=7`);
  await says(page, "#tail-page-notice", /linked event, id 7, is not here/);
});

test("an open row pauses the tail and says so, and closing it resumes", async (t) => {
  const bridge = await dev(t);
  await bridge.publish("orders/a", insert(1));
  const page = await openConsole(t, bridge);
  const first = page.locator('#tail-rows [data-key="1"] summary');
  await first.click();
  await says(page, "#tail-phase", /paused while a row is open/);
  await bridge.publish("orders/a", insert(2));
  await shows(page, "#pause", ["Resume (1 new)"]);
  await shows(page, "#tail-rows .key", ["1"]);
  await first.click();
  await shows(page, "#tail-rows .key", ["2", "1"]);

  // A pause that the user asked for outlasts the row.
  await press(page, "Pause");
  await first.click();
  await first.click();
  await bridge.publish("orders/a", insert(3));
  await shows(page, "#pause", ["Resume (1 new)"]);
  await says(page, "#tail-phase", /^paused$/);
});

test("an old event with a long id and subject shows its date and its whole key, at any width", async (t) => {
  const bridge = await serve(t, { console: true, stream: { first_id: "clock" } });
  const then = new Date(Date.now() - 3 * 86_400_000);
  const old = { ...insert("invoice-1001"), type: "customer_invoice_line", headers: { operation: "insert", timestamp: then.toISOString() } };
  const [id] = await bridge.publish(`orders/${"tenant-0123456789.".repeat(8)}eu`, old);
  assert.equal(String(id).length, 16);
  const page = await openConsole(t, bridge);
  await says(page, "#tail-rows time", new RegExp(then.toLocaleDateString("en", { dateStyle: "medium", timeZone: "UTC" })));
  for (const width of [1280, 360]) {
    await page.setViewportSize({ width, height: 800 });
    const cut = await page.locator("#tail-rows :is(.key, .id, time)").evaluateAll((parts) => parts.filter((part) => {
      const { right } = part.getBoundingClientRect();
      return part.scrollWidth > part.clientWidth || right > Math.ceil(part.parentElement.getBoundingClientRect().right) || right > innerWidth;
    }).map((part) => part.textContent));
    assert.deepEqual(cut, [], `at ${width} px`);
  }
});

test("a list is one Tab stop, keeps the focus when its row goes, and a phone shows the chosen topic", async (t) => {
  const topics = [...range(1, 12).map((n) => ({ name: `archive_${n}`, reach: "published" })), ORDERS];
  const bridge = await serve(t, { console: true, topics });
  await bridge.publish("orders/a", ...inserts(1, 100));
  const page = await openConsole(t, bridge, "#topic=orders");
  await shows(page, "#tail-rows .id", range(100, 1));
  const focusedRow = "document.activeElement.closest('details')?.dataset.key";

  await page.getByRole("button", { name: "Apply" }).focus();
  await keys(page, "Tab", "ArrowDown", "ArrowDown");
  await becomes(page, focusedRow, "98");
  await keys(page, "Tab");
  await becomes(page, "document.activeElement.textContent", "Pause");
  await keys(page, "Shift+Tab", "End");
  await becomes(page, focusedRow, "1");
  await bridge.publish("orders/a", ...inserts(101, 105));
  await becomes(page, focusedRow, "6");

  await page.setViewportSize({ width: 360, height: 640 });
  await page.reload();
  await page.locator("#topics :checked").waitFor();
  await becomes(page, () => {
    const { left, right } = document.querySelector("#topics :checked").getBoundingClientRect();
    return [left >= 0 && right <= innerWidth, scrollY];
  }, [true, 0]);
});
