// One identity's open and closed connections and its grants on all bridges, from /admin/connections and /admin/grants.

import { linkTo } from "./address.js";
import { call } from "./api.js";
import { deliveryForm, missingNotices, notice } from "./delivery.js";
import { badge, byId, element, span } from "./dom.js";
import { clip, count, sentence, time } from "./format.js";

/**
 * @typedef {object} Subscription
 * @property {string} topic
 * @property {string | null} subject
 * @property {number} began_after
 * @property {number} cursor
 * @property {string} [truncated]
 * @property {string} [ended_at]
 * @property {string} [reason]
 * @property {string} [detail]
 */

/**
 * @typedef {object} Connection
 * @property {string} identity
 * @property {boolean} [operator]
 * @property {boolean} [observer]
 * @property {string} bridge
 * @property {string} transport
 * @property {string} remote_address
 * @property {string} [forwarded_for]
 * @property {string} opened_at
 * @property {Subscription[]} subscriptions
 * @property {number} [more_subscriptions]
 * @property {string} [closed_at]
 * @property {string} [reason]
 * @property {string} [detail]
 * @property {boolean} [refused]
 */

/** @typedef {{ topic: string | null, subject: string | null, at: string, lifted?: boolean, unstored?: boolean }} AccessRecord */

/** @type {(of: { topic: string, subject: string | null }) => HTMLElement} */
const filterName = ({ topic, subject }) => element("code", {}, subject === null ? topic : `${topic}:${subject}`);

/** @param {Subscription} subscription */
function subscriptionLine(subscription) {
  const { began_after, cursor, ended_at, truncated, reason, detail } = subscription;
  const progress = cursor > began_after ? ` began after id ${began_after}, and ${ended_at ? "was" : "is"} caught up to id ${cursor}` : cursor ? ` began after id ${began_after}` : "";
  return element("p", {}, filterName(subscription), span("quiet", progress),
    ...(truncated ? [" ", badge(`truncated: ${truncated}`, "warn")] : []),
    ...(reason ? [" ", badge(reason, "bad"), " ", detail ? sentence(detail) : ""] : []),
  );
}

/** @param {Connection} connection */
function connectionRow({ identity, operator, observer, bridge, transport, remote_address, forwarded_for, opened_at, subscriptions, more_subscriptions, closed_at, reason, detail, refused }) {
  const who = identity ? element("a", { href: linkTo({ identity }) }, clip(identity)) : operator ? "an API key" : "anonymous";
  const from = forwarded_for ? `${forwarded_for} (through ${remote_address})` : remote_address;
  const when = !closed_at ? `open since ${time(opened_at)}` : refused ? `refused at ${time(closed_at)}` : `open from ${time(opened_at)} to ${time(closed_at)}`;
  return element("li", {},
    element("p", {}, element("strong", {}, who), ` ${when} `, observer ? badge("observer") : ""),
    element("p", { className: "quiet" }, `${transport}${from && ` from ${from}`}, on the bridge ${bridge}`),
    ...(reason ? [element("p", {}, badge(reason, reason === "client_closed" ? "" : "bad"), " ", detail ? sentence(detail) : "")] : []),
    ...subscriptions.map(subscriptionLine),
    more_subscriptions ? `and ${count(more_subscriptions, "more subscription")}` : "",
  );
}

/** @param {AccessRecord} record */
function accessRow({ topic, subject, at, lifted, unstored }) {
  return element("li", {}, topic === null ? "The whole identity" : filterName({ topic, subject }), span("quiet", ` ${time(at)} `),
    lifted ? badge("lifted by a later grant") : "", unstored ? badge("not stored yet", "warn") : "");
}

/**
 * Returns the sections for a route's lists. A button adds the next page while there is one.
 * @type {(route: string, query: Record<string, string>, lists: [field: string, title: string, row: (item: any) => Node][]) => HTMLElement}
 */
function pagedSections(route, query, lists) {
  const notices = element("div", {}, notice("Loading…", ""));
  const more = element("button", { type: "button", hidden: true }, "Show more");
  const sections = lists.map(([field, title]) => {
    return element("section", { id: `identity-${field}`, hidden: true }, element("h2", {}, title), element("ol", {}), element("p", { className: "quiet" }, "None."));
  });

  /** @param {string} [after] */
  async function load(after) {
    more.onclick = null;
    try {
      const page = await call(`${route}?${new URLSearchParams({ ...query, ...(after && { after }) })}`);
      notices.replaceChildren(...missingNotices(page.missing));
      for (const [index, [field, , row]] of lists.entries()) {
        sections[index].hidden = false;
        sections[index].querySelector("ol")?.append(...page[field].map(row));
      }
      after = page.next;
    } catch (error) {
      notices.replaceChildren(notice(`Cannot list the ${lists[0][0]}. ${sentence(error)}`, "bad"));
    }
    more.hidden = !after;
    more.onclick = () => load(after);
  }

  load();
  return element("div", {}, notices, ...sections, more);
}

/**
 * Without an identity, the view lists the connections to the topic.
 * @type {(identity: string, topic: string) => void}
 */
export function showIdentity(identity, topic) {
  const to = identity ? "" : ` to ${topic}`;
  byId("identity-report").replaceChildren(
    identity && topic ? deliveryForm({ identity, topic }) : "",
    identity || topic ? pagedSections("admin/connections", identity ? { identity } : { topic }, [
      ["connections", `Open connections${to}`, connectionRow],
      ["closed", "Recently closed or refused", connectionRow],
    ]) : "",
    identity && pagedSections("admin/grants", { identity }, [["grants", "Stored grants", accessRow], ["revocations", "Revocations", accessRow]]),
  );
}
