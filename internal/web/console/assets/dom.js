// Building the page. Strings only ever become text nodes.

/** @typedef {"good" | "info" | "warn" | "bad" | ""} Tone */

/** The rows on one page of a list, whatever the rate or the size of the state. */
export const MAX_ROWS = 100;

const REDRAW_MS = 250;

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const field = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 */
export function element(tag, properties, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  made.append(...children);
  return made;
}

/** @type {(className: string, ...children: (Node | string)[]) => HTMLElement} */
export const span = (className, ...children) => element("span", { className }, ...children);

/**
 * Marks a button as having nothing to do. Unlike `disabled`, this lets it keep the keyboard focus.
 * @type {(id: string, enabled: boolean) => void}
 */
export function enable(id, enabled) {
  byId(id).ariaDisabled = String(!enabled);
}

/** @type {(id: string, action: () => void, signal: AbortSignal) => void} */
export function onPress(id, action, signal) {
  byId(id).addEventListener("click", () => byId(id).ariaDisabled === "true" || action(), { signal });
}

/** @type {(text: string, tone?: Tone) => HTMLElement} */
export function badge(text, tone = "") {
  const made = span("badge", text);
  made.dataset.tone = tone;
  return made;
}

/**
 * Shows text in an element, or hides the element if there is none.
 * @type {(id: string, text: string, tone?: Tone) => void}
 */
export function say(id, text, tone = "") {
  const target = byId(id);
  // A screen reader would repeat an alert that is written again.
  if (target.textContent !== text) target.textContent = text;
  target.dataset.tone = tone;
  target.hidden = !text;
}

/**
 * Explains why a view has no rows, or with no title takes the explanation away.
 * @type {(id: string, title?: string, help?: string) => void}
 */
export function explain(id, title = "", help = "") {
  byId(id).hidden = !title;
  byId(id).replaceChildren(element("strong", {}, title), element("p", {}, help));
}

/**
 * Returns a function that asks for `draw` to run soon, at a rate that leaves the page responsive.
 * @type {(draw: () => void, signal: AbortSignal) => () => void}
 */
export function paced(draw, signal) {
  let scheduled = false;
  let nextDrawAt = 0;
  return () => {
    if (scheduled) return;
    scheduled = true;
    setTimeout(() => {
      scheduled = false;
      const started = performance.now();
      if (!signal.aborted) draw();
      // A slow machine draws less often, and so keeps time for events and input.
      nextDrawAt = started + Math.max(REDRAW_MS, 20 * (performance.now() - started));
    }, nextDrawAt - performance.now());
  };
}
