// The user changes under a running client.
import assert from "node:assert/strict";
import { test } from "node:test";
import { JWT, insert, mint, serve } from "./support/bridge.js";
import { becomes, html, site } from "./support/browser.js";
import { following, inNode, keysOf } from "./support/node.js";
import { start, subscribed, tell } from "./support/script.js";
import { eventually } from "./support/wait.js";
import { watch } from "./support/watch.js";

const topics = [{ name: "inbox", owner: "subject", state: true }];

const LOGINS = {
  async token(t) {
    const bridge = await serve(t, { topics, auth: { jwt: JWT, anonymous: true } });
    const tokens = { ann: mint({ sub: "ann" }), bob: mint({ sub: "bob" }) };
    let user = "ann";
    return { bridge, options: { token: () => tokens[user] ?? null }, become: (_, next) => (user = next) };
  },
  async cookie(t) {
    const from = await site(t, (request, response) => {
      const identity = request.headers.cookie?.slice("user=".length);
      if (request.url !== "/auth") html("<script>document.cookie = 'user=ann'</script>")(request, response);
      else if (identity) response.end(JSON.stringify({ identity }));
      else response.writeHead(204).end();
    });
    const bridge = await serve(t, { topics, auth: { anonymous: true, callback: { url: `${from}/auth` }, allowed_origins: [from] } });
    return { bridge, options: { from }, become: (page, next) => page.evaluate(`document.cookie = "user=${next ?? "; max-age=0"}"`) };
  },
};

const OCCASIONS = {
  "a new store": "{ const more = client.state({ topic: 'inbox', limit: 5 }); more.subscribe(() => leaked.push(...keys(more))); }",
  "a store like one that is running": "{ const same = client.state({ topic: 'inbox' }); leaked.push(...keys(same)); same.subscribe(() => leaked.push(...keys(same))); }",
  "a new subscription": "void client.subscribe({ topic: 'inbox', since: 0 }, { onEvent: ({ data }) => leaked.push(data.key), onError() {} })",
  "a read of history": "void client.history({ topic: 'inbox' }).then(({ events }) => leaked.push(...events), () => {})",
  "becoming visible": "document.dispatchEvent(new Event('visibilitychange'))",
};

for (const [kind, login] of Object.entries(LOGINS)) {
  test(`when the ${kind} becomes someone else's or nobody's, the client closes before any of it shows`, async (t) => {
    const { bridge, options, become } = await login(t);
    for (const user of ["ann", "bob"]) await bridge.publish(`inbox/${user}`, insert(`for ${user}`));
    for (const [occasion, script] of Object.entries(OCCASIONS)) {
      for (const next of ["bob", null]) {
        await t.test(`${next ?? "nobody"}, at ${occasion}`, async (inner) => {
          const page = await watch(inner, bridge.url, { ...options, filter: { topic: "inbox" } });
          inner.after(() => kind === "token" && become(page, "ann"));
          await become(page, next);
          await page.evaluate(`window.leaked = []; ${script}`);
          await becomes(page, "[client.getStatus().error?.code, phases.at(-1), keys(), leaked]", ["identity_changed", "failed", [], []]);
        });
      }
    }
  });
}

test("a second store of the same user shares the first one's read, and costs no request while the token is the same", async (t) => {
  const { bridge, options } = await LOGINS.token(t);
  await bridge.publish("inbox/ann", insert("for ann"));
  const client = inNode(t, bridge.url, options);
  const first = following(client, { topic: "inbox" });
  await eventually(() => assert.equal(first.getStatus().phase, "live"));
  const requests = t.mock.method(globalThis, "fetch");
  const second = following(client, { topic: "inbox" });
  await eventually(() => assert.deepEqual([second.phases, keysOf(second), requests.mock.callCount()], [["live"], ["for ann"], 0]));
});

test("an embedder that cannot renew is asked on a new socket who a new token is", async (t) => {
  let user = "ann";
  const { client, welcome, follow, turn } = start(t, { token: () => user });
  const first = follow({});
  const socket = await welcome("one", { who: "ann" });
  tell(socket, 0, subscribed(7));
  user = "bob";
  const second = follow({});
  await turn();
  const next = await welcome("one", { who: "bob" });
  assert.deepEqual([socket.commands.length, next.commands, first, second, client.getStatus().phase], [1, [], ["identity_changed"], ["identity_changed"], "closed"]);
});
