// The credentials dialog, and the client that reads events with what was entered there.

/** @import { Client, ClientError, Event as BridgeEvent, Filter } from "../client.js" */
/** @import { Data } from "./json.js" */

import { connect } from "../client.js";
import { Problem, base, call, credentials, fetchText } from "./api.js";
import { MAX_ROWS, byId, field, say } from "./dom.js";
import { sentence } from "./format.js";
import { parse } from "./json.js";

/** Short, so that the page notices a silent bridge within six seconds. */
const PING_SECONDS = 2;

/** A browser sends a socket's credential as a subprotocol, which cannot contain these. */
const NOT_IN_TOKEN = /[^\w!#$%&*+.^`|~-]/u;

/** Sends "signin" when `client` has been replaced, "open" whenever its socket has connected, and "expired" when its token has. */
export const reader = new EventTarget();

/** @type {Client} */
export let client;

/** What the client presents: the token, else an API key that may read, else nothing. */
let bearer = "";
/** Whether the API key may read, but has a character of NOT_IN_TOKEN. */
let keyCannotBeSent = false;
/** Why the API key is of no use for reading, if it was entered without a token. */
let keyFault = "";

/** Returns a key for whoever is reading: a JWT's `sub`, or else the credential itself. A renewed JWT has the same key. */
export function identity() {
  try {
    return `sub ${JSON.parse(atob(bearer.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"))).sub}`;
  } catch {
    return bearer;
  }
}

/**
 * Reads a page of /history.
 * @type {(filter: Filter, where: { before: number } | { since: number }) => Promise<{ events: BridgeEvent<Data>[], more: boolean, truncated: boolean }>}
 */
export async function readHistory({ topic, subject }, where) {
  const query = Object.entries({ ...where, limit: MAX_ROWS, ...(subject && { subject }) }).map(([name, value]) => [name, String(value)]);
  return parse(await fetchText(`history/${topic}?${new URLSearchParams(query)}`, bearer));
}

/**
 * Says why events or state cannot be read, and what to do about that cause.
 * @param {unknown} error
 */
export function advise(error) {
  const { code, message } = /** @type {ClientError} */ (error);
  if (keyFault && code === "unauthorized") return `${keyFault} Under Credentials, enter a token, or an API key that may read.`;
  /** @type {[boolean, string][]} */
  const advice = [
    [/: (where|order|type)[/:]/.test(message), "Correct the query, or leave it empty."],
    [/: since must/.test(message), "Correct Since, or leave it empty."],
    [/: the (topic or )?subject /.test(message), "Correct the subject, or leave it empty for the whole topic."],
    [/: (limits\.|there is no topic)/.test(message), ""],
    [code === "identity_changed", "Reload the page."],
    [keyCannotBeSent, "The API key may read, but a browser cannot send it on a socket. Use a key of only letters and digits."],
    [["unauthorized", "revoked", "token_expired"].includes(code), "Under Credentials, enter a valid token, or an API key that may read."],
    [["rejected", "reach_revoked"].includes(code), "To read as someone else, enter a token under Credentials, or an API key that may read."],
  ];
  return `${sentence(error)} ${advice.find(([fits]) => fits)?.[1] ?? ""}`.trim();
}

function showConnection() {
  const { phase, error } = client.getStatus();
  if (phase === "open") say("connection", bearer && !credentials.token ? "Connected by key" : "Connected", "good");
  else if (phase === "closed") say("connection", keyFault ? "Key may not read" : "Not signed in", "bad");
  else if (error?.code === "token_expired") say("connection", "Token expired", "bad");
  else say("connection", error ? "Reconnecting" : "Connecting", "warn");
  byId("connection").title = error ? sentence(error) : "";
  if (phase === "open") reader.dispatchEvent(new Event("open"));
  if (error?.code === "token_expired") reader.dispatchEvent(new Event("expired"));
}

export function signIn() {
  client?.close();
  client = connect(base, { token: () => bearer, parse, pingSeconds: PING_SECONDS, observer: true });
  client.watchStatus(showConnection);
  showConnection();
  reader.dispatchEvent(new Event("signin"));
}

/** Returns "" if the API key may read. */
async function whyKeyCannotRead() {
  /** @param {string} path */
  const statusOf = (path) => call(path).then(() => 200, (error) => (error instanceof Problem ? error.status : 0));
  // /head would pass an unknown key on to the app's callback, which might accept the cookie beside it.
  const adminStatus = await statusOf("admin/status");
  if (adminStatus === 401) return "The bridge does not know this API key.";
  const status = adminStatus === 200 || adminStatus === 403 ? await statusOf("head") : adminStatus;
  if (status === 200) return "";
  return status === 401 || status === 403 ? "The API key lacks the read right." : "The bridge did not answer when the API key was checked.";
}

/**
 * Keeps the dialog from accepting a character that a browser cannot send in this credential.
 * @type {(id: string, what: string, forbidden: RegExp) => void}
 */
function restrict(id, what, forbidden) {
  field(id).addEventListener("input", () => {
    const [character] = field(id).value.trim().match(forbidden) ?? [];
    const code = character?.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
    const problem = character ? `${what} cannot contain ${character === " " ? "a space" : `${character} (U+${code})`}. Paste only the value, with no quotes or other words.` : "";
    field(id).setCustomValidity(problem);
    say(`${id}-problem`, problem, "bad");
  });
}

restrict("key", "An API key", /[^ -~]/u);
restrict("token", "A token", NOT_IN_TOKEN);

const dialog = /** @type {HTMLDialogElement} */ (byId("credentials"));
byId("open-credentials").addEventListener("click", () => dialog.showModal());
byId("cancel-credentials").addEventListener("click", () => dialog.close());
byId("credentials-form").addEventListener("submit", async () => {
  const key = (credentials.key = field("key").value.trim());
  const token = (credentials.token = field("token").value.trim());
  const fault = key && !token ? await whyKeyCannotRead() : "";
  // The form was submitted again during the check.
  if (key !== credentials.key || token !== credentials.token) return;
  const byKey = Boolean(key) && !token && !fault;
  keyFault = fault;
  keyCannotBeSent = byKey && NOT_IN_TOKEN.test(key);
  bearer = byKey && !keyCannotBeSent ? key : token;
  signIn();
});
