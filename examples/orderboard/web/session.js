// All tabs share one cookie. Each page that loads tells the other tabs whose it is now: the
// bridge tells them too, but cannot reach a tab whose connection is broken.

const { login } = document.body.dataset;
const tabs = new BroadcastChannel("orderboard-login");
const ending = new AbortController();

/** Aborts when the login that this page was made for has ended. */
export const session = ending.signal;

/** Leaves nothing on the page for the next user to read or press. */
export function endSession() {
  if (!login || session.aborted) return;
  ending.abort();
  const notice = /** @type {HTMLElement} */ (document.getElementById("logged-out"));
  notice.hidden = false;
  document.body.replaceChildren(notice);
}

tabs.onmessage = ({ data }) => data === login || endSession();
tabs.postMessage(login);
