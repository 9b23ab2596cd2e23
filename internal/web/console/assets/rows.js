// A list of rows that open. The list is one stop for the Tab key, and the arrow keys move within it.

import { choose } from "./address.js";
import { byId, element } from "./dom.js";

/**
 * @template Item
 * @typedef {object} RowKind
 * @property {(item: Item) => string} key Names a row in the page's URL.
 * @property {(item: Item) => Node[]} summary
 * @property {(item: Item) => Node[]} detail Called when the row first opens.
 */

/** @template Item */
export class Rows {
  #list;
  #kind;
  #onToggle;
  /** @type {Map<Item, HTMLElement>} In the order shown. */
  #drawn = new Map();

  /**
   * @param {string} id
   * @param {RowKind<Item>} kind
   * @param {() => void} onToggle
   * @param {AbortSignal} signal
   */
  constructor(id, kind, onToggle, signal) {
    this.#list = byId(id);
    this.#kind = kind;
    this.#onToggle = onToggle;
    this.#list.replaceChildren();
    this.#list.addEventListener("keydown", (event) => this.#move(event), { signal });
    this.#list.addEventListener("focusin", () => this.#placeTabStop(), { signal });
  }

  /** The key of an open row, or "" if all are closed. */
  get openKey() {
    return this.#list.querySelector("details[open]")?.getAttribute("data-key") ?? "";
  }

  /**
   * Rows that stay are not touched, so they keep their focus and their selected text.
   * @param {Item[]} items
   */
  show(items) {
    const focused = [...this.#list.children].findIndex((row) => row.contains(document.activeElement));
    const wasOpen = this.openKey;
    const next = new Map(items.map((item) => [item, this.#drawn.get(item) ?? this.#row(item)]));
    for (const [item, row] of this.#drawn) if (!next.has(item)) row.remove();
    let following = this.#list.firstElementChild;
    for (const row of next.values()) {
      if (row === following) following = row.nextElementSibling;
      else this.#list.insertBefore(row, following);
    }
    this.#drawn = next;
    if (focused >= 0 && !this.#list.contains(document.activeElement)) {
      (this.#summaries()[Math.min(focused, items.length - 1)] ?? this.#list).focus({ preventScroll: true });
    }
    if (wasOpen !== this.openKey) choose({ open: this.openKey });
    this.#placeTabStop();
  }

  /** @param {Item} item One of the items shown. */
  open(item) {
    const details = this.#drawn.get(item)?.querySelector("details");
    if (details) details.open = true;
    details?.scrollIntoView({ block: "nearest" });
  }

  scrollToTop() {
    this.#list.parentElement?.scrollTo(0, 0);
  }

  /** @param {Item} item */
  #row(item) {
    const key = this.#kind.key(item);
    const details = element("details", {}, element("summary", { tabIndex: -1 }, ...this.#kind.summary(item)));
    details.dataset.key = key;
    details.addEventListener("toggle", () => details.append(...this.#kind.detail(item)), { once: true });
    details.addEventListener("toggle", () => {
      if (!details.isConnected) return;
      choose({ open: details.open ? key : this.openKey });
      this.#onToggle();
    });
    return element("li", {}, details);
  }

  #summaries() {
    return [...this.#list.querySelectorAll("summary")];
  }

  #placeTabStop() {
    const all = this.#summaries();
    const stop = all.find((summary) => summary.parentElement?.contains(document.activeElement)) ?? all[0];
    for (const summary of all) if ((summary === stop) !== (summary.tabIndex === 0)) summary.tabIndex = summary === stop ? 0 : -1;
  }

  /** @param {KeyboardEvent} event */
  #move(event) {
    const all = this.#summaries();
    const at = all.findIndex((summary) => summary === event.target);
    const target = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: all.length - 1 }[event.key];
    if (at < 0 || target === undefined) return;
    event.preventDefault();
    all[target]?.focus();
  }
}
