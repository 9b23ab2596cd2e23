// What the page shows is kept in its URL, so that a link shows the same to someone else.

const EMPTY = { topic: "", subject: "", since: "", view: "", search: "", where: "", order: "", type: "", identity: "", page: "", open: "" };

/** The choices in the URL. `page` names the page of rows that is shown, and is empty for the newest. `open` is the key of the open row. */
export const chosen = { ...EMPTY };

function read() {
  const linked = new URLSearchParams(location.hash.slice(1));
  Object.assign(chosen, Object.fromEntries(Object.keys(EMPTY).map((name) => [name, linked.get(name) ?? ""])));
}

/** @param {Partial<typeof EMPTY>} changes */
export const linkTo = (changes) => `#${new URLSearchParams(Object.entries({ ...chosen, ...changes }).filter(([, value]) => value))}`;

/**
 * Changes the URL. With `step`, the Back button undoes the change.
 * @type {(changes: Partial<typeof EMPTY>, options?: { step?: boolean }) => void}
 */
export function choose(changes, { step = false } = {}) {
  Object.assign(chosen, changes);
  const hash = linkTo({});
  if (hash !== location.hash) history[step ? "pushState" : "replaceState"](null, "", hash);
}

/**
 * Calls `listener` after the user has pasted a link or gone back.
 * @param {() => void} listener
 */
export function onNavigate(listener) {
  addEventListener("hashchange", () => {
    read();
    listener();
  });
}

read();
