/** @import { Entity, State } from "/realtime/client.js" */
/** @typedef {{ item: string, stage: keyof typeof STAGES, number: number, version: number }} Order */

import { connect } from "/realtime/client.js";

const STAGES = {
  new: { label: "Start", forward: "preparing", back: "new" },
  preparing: { label: "Done", forward: "ready", back: "new" },
  ready: { label: "Serve", forward: "gone", back: "preparing" },
};

/** @type {(id: string) => any} */
const byId = (id) => document.getElementById(id);

const { shop } = document.body.dataset;
const client = connect("/realtime");
/** @type {State<Order>} */
const orders = client.state({ topic: "orders", subject: shop });
const online = client.presence({ topic: "online", subject: shop });

// Writing. The board itself changes only when the event comes back, as it does for everyone else.

let troubleTimer = 0;

/** @param {string} text */
function showTrouble(text) {
  byId("trouble").textContent = text;
  clearTimeout(troubleTimer);
  troubleTimer = setTimeout(() => (byId("trouble").textContent = ""), 15_000);
}

/**
 * `version` is that of the order as this page showed it. The app refuses a change to an older one.
 * @type {(key: string, order: { item: string, stage: string, version: number }) => Promise<boolean>}
 */
async function save(key, order) {
  showTrouble("");
  const request = { method: "PUT", body: JSON.stringify(order), signal: AbortSignal.timeout(10_000) };
  const trouble = await fetch(`/shops/${shop}/orders/${encodeURIComponent(key)}`, request)
    .then((response) => (response.ok ? "" : response.text()))
    .catch(() => "the app does not answer; try again");
  if (trouble) showTrouble(`${order.item}: ${trouble}`);
  return !trouble;
}

/** @type {string | undefined} The key of the order that was put back in the field. It may or may not have been added. */
let retryKey;

// What is typed is a new order. With the old key, the app would take it for a retry and add nothing.
byId("item").oninput = () => (retryKey = undefined);

byId("add").onsubmit = async (/** @type {SubmitEvent} */ event) => {
  event.preventDefault();
  const field = byId("item");
  const item = field.value;
  field.value = "";
  // The key is an idempotency key: a retry has the same one, so the app adds the order once.
  const key = retryKey ?? crypto.getRandomValues(new Uint32Array(3)).join("-");
  retryKey = undefined;
  const saved = await save(key, { item, stage: "new", version: 0 });
  if (saved || field.value) return;
  field.value = item;
  retryKey = key;
};

/** @type {(action: string, order: Entity<Order>) => void} */
function press(action, { key, value }) {
  if (action === "forward" || action === "back") {
    save(key, { ...value, stage: STAGES[value.stage][action] });
  } else if (action === "cancel") {
    save(key, { ...value, stage: "gone" });
  } else if (action === "edit") {
    byId("edited").value = value.item;
    byId("edit").onsubmit = () => void save(key, { ...value, item: byId("edited").value });
    byId("editor").showModal();
  }
}

byId("keep").onclick = () => byId("editor").close();

// Drawing. Each order keeps its element, so an event disturbs neither a click nor the keyboard's focus.

/** @type {Map<string, HTMLElement>} */
const cards = new Map();

/** @param {Entity<Order>} order */
function updateCard(order) {
  const card = cards.get(order.key) ?? byId("card").content.firstElementChild.cloneNode(true);
  cards.set(order.key, card);
  const [text, forward] = card.children;
  const { item, stage } = order.value;
  if (text.textContent !== item) text.textContent = item;
  if (forward.textContent !== STAGES[stage].label) forward.textContent = STAGES[stage].label;
  card.onclick = (/** @type {MouseEvent} */ { target, detail }) => {
    // The second half of a double click may land on the card that has slid under the pointer.
    if (target instanceof HTMLButtonElement && detail < 2) press(target.name, order);
  };
  return card;
}

/** @param {readonly Entity<Order>[]} shown */
function drawCards(shown) {
  const focused = /** @type {HTMLElement | null} */ (document.activeElement);
  const stages = new Map(shown.map(({ key, value }) => [key, value.stage]));
  for (const [key, card] of cards) {
    if (card.parentElement?.id !== stages.get(key)) card.remove();
    if (!stages.has(key)) cards.delete(key);
  }
  for (const stage of Object.keys(STAGES)) {
    const column = byId(stage);
    shown.filter(({ value }) => value.stage === stage).sort((a, b) => a.value.number - b.value.number).forEach((order, index) => {
      const card = updateCard(order);
      if (column.children[index] !== card) column.insertBefore(card, column.children[index] ?? null);
    });
  }
  // A card that moved to another column has lost the focus.
  if (focused !== document.activeElement) focused?.focus();
}

/** Whether the bridge has confirmed access since the page was last shown. */
let confirmed = false;

function draw() {
  let { phase } = orders.getStatus();
  // A failed board is loading again at each retry, which should not make it flicker.
  if (phase === "loading" && document.body.dataset.phase === "failed") phase = "failed";
  const loggedOut = client.getStatus().phase === "closed";
  const live = phase === "live" || phase === "incomplete";
  confirmed = live || (confirmed && phase === "stale");
  drawCards(confirmed ? orders.getSnapshot() : []);
  if (!confirmed) byId("editor").close();
  const jobs = live ? online.getSnapshot().map(({ value }) => value.info).sort() : [];
  byId("online").textContent = jobs.length ? `Online: ${jobs.join(", ")}` : "";
  if (phase !== document.body.dataset.phase) showTrouble("");
  document.body.dataset.phase = byId("phase").textContent = phase;
  byId("submit").disabled = !confirmed;
  byId("no-access").hidden = phase !== "failed" || loggedOut;
  byId("logged-out").hidden = !loggedOut;
}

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
setInterval(() => {
  if (client.getStatus().phase === "closed") return;
  orders.retry();
  online.retry();
}, 3000);
