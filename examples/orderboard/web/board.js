/** @import { Entity, State } from "/realtime/client.js" */
/** @typedef {{ item: string, stage: keyof typeof STEPS }} Order */

import { connect } from "/realtime/client.js";

const STEPS = {
  new: { label: "Start", next: "preparing" },
  preparing: { label: "Done", next: "ready" },
  ready: { label: "Serve", next: undefined },
};

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Asks the app to write an order, or with none to delete it. The board itself changes only
 * when the event comes back, as it does for everyone else.
 * @type {(key: string, order?: { item: string, stage: string }) => Promise<boolean>}
 */
async function save(key, order) {
  const trouble = await fetch(`/orders/${encodeURIComponent(key)}`, { method: order ? "PUT" : "DELETE", body: JSON.stringify(order) })
    .then((response) => (response.ok ? "" : response.text()), () => "The app does not answer; try again.");
  byId("trouble").textContent = trouble;
  return !trouble;
}

/** @param {Entity<Order>} order */
function card({ key, value: { item, stage } }) {
  const { label, next } = STEPS[stage];
  const onclick = () => save(key, next ? { item, stage: next } : undefined);
  const li = document.createElement("li");
  li.append(
    Object.assign(document.createElement("span"), { textContent: item }),
    Object.assign(document.createElement("button"), { textContent: label, onclick }),
  );
  return li;
}

/** @type {State<Order>} */
const orders = connect("/realtime").state({ topic: "orders", subject: document.body.dataset.shop });

orders.subscribe(() => {
  for (const stage of Object.keys(STEPS)) {
    byId(stage).replaceChildren(...orders.getSnapshot().filter(({ value }) => value.stage === stage).map(card));
  }
  const { phase } = orders.getStatus();
  byId("phase").textContent = byId("phase").className = phase;
  if (phase === "failed") byId("trouble").textContent = "You have no access to this shop. Reload once it is given back, or to log in again.";
});

byId("add").addEventListener("submit", async (event) => {
  event.preventDefault();
  const item = /** @type {HTMLInputElement} */ (byId("item"));
  const key = crypto.getRandomValues(new Uint32Array(3)).join("-");
  if (await save(key, { item: item.value, stage: "new" })) item.value = "";
});
