// Writing. The board itself changes only when the event comes back, as it does for everyone else.
// Until the app has taken a write, it has a row in a list, so that no text and no failure is lost.

import { session } from "./session.js";

const { shop } = document.body.dataset;
const list = /** @type {HTMLElement} */ (document.getElementById("writes"));
const template = /** @type {HTMLTemplateElement} */ (document.getElementById("write"));

/**
 * `version` is that of the order as this page showed it. The app refuses a change to an older one.
 * @typedef {{ item: string, stage: string, version: number }} Write
 */

/** @type {(key: string, order: Write) => Promise<{ reason: string, final: boolean } | undefined>} */
async function put(key, order) {
  try {
    const response = await fetch(`/shops/${shop}/orders/${encodeURIComponent(key)}`, { method: "PUT", body: JSON.stringify(order), signal: AbortSignal.timeout(10_000) });
    return response.ok ? undefined : { reason: (await response.text()).trim(), final: [400, 409, 422].includes(response.status) };
  } catch {
    return { reason: "the app does not answer", final: false };
  }
}

/**
 * Sends a write. `verb` names it for the user. A retry has the same key and version, so the app applies it once.
 * @type {(verb: string, key: string, order: Write) => void}
 */
export function save(verb, key, order) {
  const row = /** @type {HTMLElement} */ (template.content.firstElementChild?.cloneNode(true));
  const [text, retry, dismiss] = /** @type {HTMLElement[]} */ ([...row.children]);

  async function attempt() {
    text.textContent = `${verb} “${order.item}”: saving…`;
    retry.hidden = dismiss.hidden = true;
    const failure = await put(key, order);
    if (!failure) return row.remove();
    row.className = "notice";
    text.textContent = `${verb} “${order.item}”: ${failure.reason}.`;
    retry.hidden = failure.final;
    dismiss.hidden = false;
  }

  // The second half of a double click may land on the next row.
  retry.onclick = ({ detail }) => detail < 2 && attempt();
  dismiss.onclick = ({ detail }) => detail < 2 && row.remove();
  list.append(row);
  attempt();
}

addEventListener("beforeunload", (event) => list.children.length && event.preventDefault(), { signal: session });
