import { becomes, open, site } from "./browser.js";

/**
 * Opens a page with a `client` and a live store, `state`. `phases` lists the phases that the store has had
 * since, and `changedAt` is the time of the last. `token` runs in the test.
 */
export async function watch(t, url, { from, filter = { topic: "orders" }, token, pingSeconds } = {}) {
  const page = await open(t, from ?? (await site(t)));
  if (token) await page.exposeFunction("token", token);
  await page.evaluate(async ([base, of, seconds]) => {
    const { connect } = await import(`${base}/client.js`);
    window.client = connect(base, { transport: window.transport, pingSeconds: seconds, token: window.token });
    const state = (window.state = window.client.state(of));
    window.keys = (store = state) => store.getSnapshot().map(({ key }) => key);
    window.phases = [];
    state.subscribe(() => {
      const { phase } = state.getStatus();
      if (phase === "loading" || phase === window.phases.at(-1)) return;
      window.phases.push(phase);
      window.changedAt = Date.now();
    });
  }, [url, filter, pingSeconds]);
  await becomes(page, "phases.at(-1)", "live");
  await page.evaluate("phases = ['live']");
  return page;
}
