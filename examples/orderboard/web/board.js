// The board: one shop's orders and who is online, and what each phase of the connection looks like.

/** @import { State } from "/realtime/client.js" */
/** @import { Order } from "./cards.js" */

import { byId, drawCards } from "./cards.js";
import { endSession, session } from "./session.js";
import { save } from "./writes.js";

const PHASES = { loading: "Connecting…", live: "Live", incomplete: "Orders may be missing", stale: "Reconnecting…", failed: "No access" };
const RETRY_MS = 3000;

byId("add").onsubmit = (/** @type {SubmitEvent} */ event) => {
  event.preventDefault();
  save("Add", crypto.getRandomValues(new Uint32Array(3)).join("-"), { item: byId("item").value, stage: "new", version: 0 });
  byId("item").value = "";
};

/**
 * The bridge serves the client, and may be down. An app that bundles the client needs none of this.
 * @returns {Promise<typeof import("/realtime/client.js")>}
 */
async function loadClient() {
  for (let attempt = 0; ; attempt++) {
    try {
      // A browser remembers an import that failed, so each attempt has its own address.
      return await import(`/realtime/client.js?attempt=${attempt}`);
    } catch {
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

const { connect } = await loadClient();
const { shop } = document.body.dataset;
const client = connect("/realtime");
/** @type {State<Order>} */
const orders = client.state({ topic: "orders", subject: shop });
const online = client.presence({ topic: "online", subject: shop });

/** Whether the bridge has confirmed access since the page was last shown. */
let confirmed = false;

function draw() {
  if (client.getStatus().phase === "closed") endSession();
  if (session.aborted) return;
  let { phase } = orders.getStatus();
  // A failed board is loading again at each retry, which should not make it flicker.
  if (phase === "loading" && document.body.dataset.phase === "failed") phase = "failed";
  const live = phase === "live" || phase === "incomplete";
  confirmed = live || (confirmed && phase === "stale");
  drawCards(confirmed ? orders.getSnapshot() : []);
  if (!confirmed) byId("editor").close();
  const jobs = live ? online.getSnapshot().map(({ value }) => value.info).sort() : [];
  byId("online").textContent = jobs.length ? `Online: ${jobs.join(", ")}` : "";
  document.body.dataset.phase = phase;
  byId("phase").textContent = PHASES[phase];
  byId("submit").disabled = !confirmed;
  byId("no-access").hidden = phase !== "failed";
}

function follow() {
  orders.subscribe(draw);
  online.subscribe(draw);
  // A store that has already failed says nothing of a logout.
  client.watchStatus(draw);

  // Back can restore this page as it was left, also after a logout.
  addEventListener("pagehide", () => {
    confirmed = false;
    draw();
  });

  // Nobody is told when access returns, so a failed store asks again. One that has not failed ignores this.
  const retrying = setInterval(() => [orders, online].forEach((store) => store.retry()), RETRY_MS);
  session.addEventListener("abort", () => {
    clearInterval(retrying);
    client.close();
  });
}

if (session.aborted) client.close();
else follow();
