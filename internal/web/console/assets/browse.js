// Search and paging over a list that the page holds: the state, or the rejected messages.

/** @import { RowKind } from "./rows.js" */

import { choose, chosen } from "./address.js";
import { MAX_ROWS, byId, enable, explain, field, onPress, paced } from "./dom.js";
import { count, number } from "./format.js";
import { Rows } from "./rows.js";

/**
 * @template Item
 * @typedef {object} Listing
 * @property {() => readonly Item[]} items Oldest first.
 * @property {(item: Item) => string} text What a search looks through.
 * @property {[string, string]} nouns The singular and the plural.
 * @property {() => number | undefined} [total] How many there are, if the page has not loaded them all.
 * @property {(paused: boolean) => void} [onDraw]
 * @property {() => [string, string?]} whyEmpty A title and some help, for when there are no items.
 */

/**
 * Draws the view with this name, and returns the function that asks for a redraw.
 * @template Item
 * @param {string} view
 * @param {RowKind<Item> & Listing<Item>} listing
 * @param {AbortSignal} signal
 */
export function browse(view, listing, signal) {
  const rows = new Rows(`${view}-rows`, listing, () => draw(), signal);
  /** The keys of the open row and of the page's first row, from the URL. Each is cleared once its row has been shown. */
  let { open: linkedOpen, page: linkedTop } = chosen;
  /** How many of the matching rows come before the page. */
  let skipped = 0;

  /** @param {boolean} asked Whether the user asked for other rows, which ends a pause. */
  function draw(asked = false) {
    const all = listing.items();
    // Changes would move an open row away. But an emptied list is always drawn, as access may have been revoked.
    const paused = Boolean(rows.openKey) && all.length > 0;
    if (asked || !paused) drawPage(all);
    listing.onDraw?.(Boolean(rows.openKey));
  }

  /** @param {readonly Item[]} all */
  function drawPage(all) {
    const words = chosen.search.toLowerCase().split(/\s+/).filter(Boolean);
    /** @param {string} text */
    const matches = (text) => words.every((word) => text.includes(word));
    const found = (words.length ? all.filter((item) => matches(listing.text(item).toLowerCase())) : all).toReversed();
    const [openAt, topAt] = [linkedOpen, linkedTop].map((key) => (key ? found.findIndex((item) => listing.key(item) === key) : -1));
    if (topAt >= 0) skipped = topAt;
    if (topAt >= 0 || openAt >= 0) linkedTop = "";
    const wanted = openAt >= 0 ? openAt : Math.max(0, Math.min(skipped, found.length - 1));
    if (wanted < skipped || wanted >= skipped + MAX_ROWS) skipped = wanted - (wanted % MAX_ROWS);
    const page = found.slice(skipped, skipped + MAX_ROWS);
    // A page is named by its first row, as its number changes with each new row.
    if (!linkedTop) choose({ page: skipped ? listing.key(page[0]) : "" });
    rows.show(page);
    if (openAt >= 0) {
      rows.open(found[openAt]);
      linkedOpen = "";
    }

    const fullCount = listing.total?.();
    const total = count(fullCount ?? all.length, ...listing.nouns);
    const loaded = fullCount ? `the first ${number(all.length)} of ${total}` : total;
    const parts = words.length ? [`${number(found.length)} of ${loaded}`] : fullCount ? [total, `${number(all.length)} loaded`] : [total];
    if (found.length > MAX_ROWS) parts.push(`showing ${number(skipped + 1)}–${number(skipped + page.length)}`);
    if ((linkedOpen || linkedTop) && all.length) parts.push("but not the linked one");
    byId(`${view}-count`).textContent = parts.join(", ");
    enable(`${view}-newer`, skipped > 0);
    enable(`${view}-older`, skipped + MAX_ROWS < found.length);
    if (page.length) explain(`${view}-empty`);
    else if (all.length) explain(`${view}-empty`, "Nothing matches the search", `A row must contain every word.${fullCount ? " Only the loaded rows were searched; Where looks at all." : ""}`);
    else explain(`${view}-empty`, ...listing.whyEmpty());
  }

  /** @param {number} to */
  function turnPage(to) {
    skipped = Math.max(0, to);
    linkedOpen = linkedTop = "";
    draw(true);
    rows.scrollToTop();
  }

  onPress(`${view}-newer`, () => turnPage(skipped - MAX_ROWS), signal);
  onPress(`${view}-older`, () => turnPage(skipped + MAX_ROWS), signal);
  const search = paced(() => turnPage(0), signal);
  field("search").addEventListener("input", () => {
    choose({ search: field("search").value });
    search();
  }, { signal });
  draw();
  return paced(() => draw(), signal);
}
