// The messages that failed validation: the bridge's list of the latest, and older ones found in the stream.

import { call, poll } from "./api.js";
import { browse } from "./browse.js";
import { byId, element, enable, onPress, span } from "./dom.js";
import { bytes, clip, sentence } from "./format.js";
import { reader } from "./reader.js";

/**
 * @typedef {object} Rejected
 * @property {number} id
 * @property {string} nats_subject
 * @property {string} reason
 * @property {string} [body]
 * @property {string} [body_base64]
 * @property {number} [body_bytes] The size of the whole body, if this is only its start.
 */

const POLL_MS = 2000;
/** The length at which the bridge's list starts to drop its oldest entries. */
const MAX_LISTED = 1000;

/**
 * Returns the body, with a mark on the character that the reason points to.
 * @param {Rejected} message
 */
function markedBody({ reason, body, body_base64 }) {
  if (!body) return element("pre", {}, body_base64 ? `Not UTF-8. In base64: ${body_base64}` : "(empty)");
  const offset = Number(reason.match(/ at byte (\d+)/)?.[1] ?? Infinity);
  const { read } = new TextEncoder().encodeInto(body, new Uint8Array(Math.min(offset, 3 * body.length)));
  const [fault = ""] = body.slice(read, read + 2);
  return element("pre", {}, body.slice(0, read), ...(fault ? [element("mark", {}, fault)] : []), body.slice(read + fault.length));
}

/** @param {Rejected} message */
function detail(message) {
  const box = element("div", {}, markedBody(message));
  const showFault = () => box.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  queueMicrotask(showFault);
  if (message.body_bytes) {
    const notice = element("p", { className: "notice" }, `This is only the start of ${bytes(message.body_bytes)}.`);
    box.prepend(notice);
    call(`admin/rejected/${message.id}`).then((whole) => {
      box.replaceChildren(markedBody(whole));
      showFault();
    }, (error) => notice.append(` ${sentence(error)}`));
  }
  return [box];
}

/** @param {AbortSignal} signal */
export function showRejected(signal) {
  /** @type {Rejected[]} Newest first. */
  let listed = [];
  /** @type {{ found: Rejected[], from?: number, more: boolean, busy?: boolean, problem?: string }} */
  let search = { found: [], more: true };
  let problem = "";

  function describeSearch() {
    if (search.problem) return `Cannot search for older ones. ${search.problem}`;
    if (search.busy) return "Searching the stream…";
    if (!search.more) return "The whole stream was searched.";
    return search.from ? `Messages before id ${search.from} were not searched.` : "Only the latest are listed.";
  }

  const redraw = browse("rejected", {
    nouns: ["rejected message", "rejected messages"],
    items: () => [...listed, ...search.found].reverse(),
    key: ({ id }) => String(id),
    text: ({ id, nats_subject, reason, body = "" }) => `${id} ${nats_subject} ${reason} ${body}`,
    summary: ({ id, nats_subject, reason, body = "" }) => [
      span("line", span("name", span("subject", clip(nats_subject))), span("id quiet", String(id))),
      span("reason", reason),
      span("line quiet", span("preview", clip(body))),
    ],
    detail,
    onDraw() {
      byId("rejected-searched").textContent = problem ? "" : describeSearch();
      enable("rejected-search", search.more && !search.busy && !problem);
    },
    whyEmpty() {
      if (problem) return ["Cannot list rejected messages", problem];
      return [search.more ? "None found so far" : "The stream holds no rejected message", "A message that NATS stored but that failed validation is listed here, with the reason."];
    },
  }, signal);

  async function searchOlder() {
    const mine = Object.assign(search, { busy: true, problem: "" });
    redraw();
    try {
      const { rejected, from, more } = await call(`admin/rejected/older${mine.from ? `?before=${mine.from}` : ""}`);
      Object.assign(mine, { found: [...mine.found, ...rejected], from, more });
    } catch (error) {
      mine.problem = sentence(error);
    }
    mine.busy = false;
    redraw();
  }

  async function refresh() {
    try {
      /** @type {{ rejected: Rejected[] }} */
      const { rejected } = await call("admin/rejected");
      const full = rejected.length >= MAX_LISTED;
      // The list has moved on, so what was found below its old end no longer joins it.
      if (full && rejected.at(-1)?.id !== listed.at(-1)?.id) search = { found: [], more: true };
      // A message keeps its object, and so its row.
      const known = new Map(listed.map((message) => [`${message.id} ${message.reason}`, message]));
      listed = rejected.map((message) => known.get(`${message.id} ${message.reason}`) ?? message);
      problem = "";
      if (!full && !search.from && !search.busy && !search.problem) searchOlder();
    } catch (error) {
      listed = [];
      search = { found: [], more: true };
      problem = sentence(error);
    }
    redraw();
  }

  onPress("rejected-search", searchOlder, signal);
  // The list of a bridge that has restarted ends somewhere else.
  reader.addEventListener("open", () => (search = { found: [], more: true }), { signal });
  poll(refresh, POLL_MS, signal);
}
