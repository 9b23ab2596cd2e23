// The cards. Each order keeps its element, so an event disturbs neither a click nor the keyboard's focus.

/** @import { Entity } from "/realtime/client.js" */
/** @typedef {{ item: string, stage: keyof typeof STAGES, number: number, version: number }} Order */

import { save } from "./writes.js";

const STAGES = {
  new: { label: "Start", forward: "preparing", back: "new" },
  preparing: { label: "Done", forward: "ready", back: "new" },
  ready: { label: "Serve", forward: "gone", back: "preparing" },
};

/** How long a person takes to notice that another card is under the pointer. */
const SETTLE_MS = 700;

/** @type {(id: string) => any} */
export const byId = (id) => document.getElementById(id);

/** @type {Map<string, HTMLElement>} */
const cards = new Map();

/** @type {(button: HTMLButtonElement, order: Entity<Order>) => void} */
function press({ name, innerText: verb }, { key, value }) {
  if (name === "forward" || name === "back") {
    save(verb, key, { ...value, stage: STAGES[value.stage][name] });
  } else if (name === "cancel") {
    save(verb, key, { ...value, stage: "gone" });
  } else if (name === "edit") {
    byId("edited").value = value.item;
    byId("edit").onsubmit = () => save("Change to", key, { ...value, item: byId("edited").value });
    byId("editor").showModal();
  }
}

byId("keep").onclick = () => byId("editor").close();

// The focus follows a card to its next stage, where a held Enter would press it again.
addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.repeat) event.preventDefault();
});

/** @param {Entity<Order>} order */
function updateCard(order) {
  const card = cards.get(order.key) ?? byId("card").content.firstElementChild.cloneNode(true);
  cards.set(order.key, card);
  const [text, forward] = card.children;
  const { item, stage } = order.value;
  if (text.textContent !== item) text.textContent = item;
  if (forward.textContent !== STAGES[stage].label) forward.textContent = STAGES[stage].label;
  card.onclick = (/** @type {MouseEvent} */ { target, detail }) => {
    if (target instanceof HTMLButtonElement && detail < 2) press(target, order);
  };
  return card;
}

/** @param {HTMLElement} card */
const placeOf = (card) => `${card.offsetLeft},${card.offsetTop}`;

/** @param {readonly Entity<Order>[]} shown */
export function drawCards(shown) {
  const focused = /** @type {HTMLElement | null} */ (document.activeElement);
  const places = new Map([...cards.values()].map((card) => [card, placeOf(card)]));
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
  // A card that has just arrived somewhere takes no click: that was meant for the one that was there before.
  for (const card of [...cards.values()].filter((it) => places.size && places.get(it) !== placeOf(it))) {
    card.animate({ pointerEvents: ["none", "none"], opacity: [0.4, 1] }, SETTLE_MS);
  }
  // A card that moved to another column has lost the focus.
  if (focused !== document.activeElement) focused?.focus();
}
