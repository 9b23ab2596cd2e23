// The messages that failed validation: the bridge's list of the latest, and older ones found in the stream.

import { chosen } from "./address.js";
import { call, poll } from "./api.js";
import { browse } from "./browse.js";
import { byId, element, enable, onPress, span } from "./dom.js";
import { bytes, clip, sentence } from "./format.js";
import { reader } from "./reader.js";

/**
 * @typedef {object} Rejected
 * @property {string} stream
 * @property {number} id
 * @property {string} nats_subject
 * @property {string} reason
 * @property {string} [body]
 * @property {string} [body_base64]
 * @property {number} [body_bytes] The size of the whole body, if this is only its start.
 */

/**
 * The search of one stream for rejected messages that are older than those in the bridge's list.
 * `listEnd` is the list's oldest id if the list is full, and `from` the lowest id that has been searched.
 * @typedef {{ found: Rejected[], listEnd?: number, from?: number, more: boolean, busy?: boolean, problem?: string }} Search
 */

const POLL_MS = 2000;
/** The length at which a stream's list starts to drop its oldest entries. */
const MAX_LISTED = 1000;

/**
 * Returns the body, with a <mark> on the character that the reason points to.
 * @param {Rejected} message
 */
function markedBody({ reason, body, body_base64 }) {
  if (!body) return element("pre", {}, body_base64 ? `Not UTF-8. In base64: ${body_base64}` : "(empty)");
  const offset = Number(reason.match(/ at byte (\d+)/)?.[1] ?? Infinity);
  // The offset is in UTF-8 bytes. `read` is how many of the string's UTF-16 units fit in those, and each takes at most 3.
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
    call(`admin/rejected/${message.id}?stream=${message.stream}`).then((whole) => {
      box.replaceChildren(markedBody(whole));
      showFault();
    }, (error) => notice.append(` ${sentence(error)}`));
  }
  return [box];
}

/** @param {Search} search */
function describeSearch({ problem, busy, more, from }) {
  if (problem) return `Cannot search for older ones. ${problem}`;
  if (busy) return "Searching the stream…";
  if (!more) return "The whole stream was searched.";
  return from ? `Messages before id ${from} were not searched.` : "Only the latest are listed.";
}

/** @param {Rejected} message */
const key = ({ stream, id }) => `${stream}.${id}`;

/** @param {AbortSignal} signal */
export function showRejected(signal) {
  /** @type {Rejected[]} Newest first. */
  let listed = [];
  /** @type {Map<string, Search>} By stream. */
  const searches = new Map();
  let problem = "";
  /** @type {Rejected | undefined} The message that the link opens, however far back it is. */
  let linked;
  const [openStream, openID] = chosen.open.split(".");
  const [pageStream, pageID] = chosen.page.split(".");
  const unfinished = () => [...searches].filter(([, { more }]) => more);

  const redraw = browse("rejected", {
    nouns: ["rejected message", "rejected messages"],
    items() {
      const all = [...listed, ...[...searches.values()].flatMap(({ found }) => found)];
      if (linked && !all.map(key).includes(key(linked))) all.push(linked);
      return all.reverse();
    },
    key,
    text: ({ stream, id, nats_subject, reason, body = "" }) => `${stream} ${id} ${nats_subject} ${reason} ${body}`,
    summary: ({ stream, id, nats_subject, reason, body = "" }) => [
      span("line", span("name", span("subject", clip(nats_subject))), span("id quiet", searches.size > 1 ? `${stream} ${id}` : String(id))),
      span("reason", reason),
      span("line quiet", span("preview", clip(body))),
    ],
    detail,
    onDraw() {
      const several = unfinished().map(([stream, search]) => `${stream}: ${describeSearch(search)}`).join(" ") || "All streams were searched.";
      byId("rejected-searched").textContent = searches.size > 1 ? several : [...searches.values()].map(describeSearch).join("");
      enable("rejected-search", unfinished().some(([, { busy }]) => !busy));
    },
    whyEmpty() {
      if (problem) return ["Cannot list rejected messages", problem];
      const title = !searches.size || unfinished().length ? "None found so far" : "No retained message was rejected";
      return [title, "A message that NATS stored but that failed validation is listed here, with the reason."];
    },
  }, signal);

  /** @type {(stream: string, search: Search) => Promise<void>} */
  async function searchOlder(stream, search) {
    Object.assign(search, { busy: true, problem: "" });
    redraw();
    try {
      const { rejected, from, more } = await call(`admin/rejected/older?stream=${stream}${search.from ? `&before=${search.from}` : ""}`);
      Object.assign(search, { found: [...search.found, ...rejected], from, more });
    } catch (error) {
      search.problem = sentence(error);
    }
    search.busy = false;
    redraw();
    const current = !signal.aborted && searches.get(stream) === search;
    // The search goes on by itself until it reaches the page that the URL names.
    if (current && !search.problem && search.more && stream === pageStream && Number(search.from) > Number(pageID)) searchOlder(stream, search);
  }

  async function findLinked() {
    if (!openID || listed.map(key).includes(`${openStream}.${openID}`)) return;
    // If this fails, the footer says that the linked message is not in the list.
    linked = await call(`admin/rejected/${Number(openID)}?${new URLSearchParams({ stream: openStream })}`).catch(() => undefined);
    redraw();
  }

  async function refresh() {
    try {
      /** @type {[{ rejected: Rejected[] }, { streams: { name: string }[] }]} */
      const [{ rejected }, { streams }] = await Promise.all([call("admin/rejected"), call("admin/status")]);
      // A message keeps its object, and so its row.
      const known = new Map(listed.map((message) => [key(message) + message.reason, message]));
      listed = rejected.map((message) => known.get(key(message) + message.reason) ?? message);
      problem = "";
      for (const { name } of streams) {
        const own = listed.filter(({ stream }) => stream === name);
        // When a full list drops its oldest entries, they are missing between it and the search's results, so the search starts again.
        const listEnd = own.length >= MAX_LISTED ? own.at(-1)?.id : undefined;
        if (searches.has(name) && searches.get(name)?.listEnd === listEnd) continue;
        const search = { found: [], listEnd, more: true };
        searches.set(name, search);
        if (!listEnd || (name === pageStream && listEnd > Number(pageID))) searchOlder(name, search);
        if (name === openStream && !linked) findLinked();
      }
    } catch (error) {
      listed = [];
      linked = undefined;
      searches.clear();
      problem = sentence(error);
    }
    redraw();
  }

  onPress("rejected-search", () => unfinished().forEach(([stream, search]) => search.busy || searchOlder(stream, search)), signal);
  // After a bridge has restarted, its list may end at another id, so the searches start again.
  reader.addEventListener("open", () => searches.clear(), { signal });
  poll(refresh, POLL_MS, signal);
}
