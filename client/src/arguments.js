// Checks of what the page passes in. A mistake throws at once.

import { stringify } from "./json.js";

/** @import { Filter, Query } from "../jetbridge.js" */

/** @typedef {{ where: string, order?: string, limit?: number, type?: string }} QueryParameters */

/** @type {(holds: unknown, message: string) => void} */
export const check = (holds, message) => {
  if (!holds) throw new TypeError(`jetbridge: ${message}`);
};

/** @type {(filter: Filter) => Filter} */
export const checkFilter = ({ topic, subject }) => {
  check(topic && typeof topic === "string", "topic must be a topic's name");
  const filter = { topic, subject: subject?.toString() };
  // The bridge would answer an oversized frame by ending every other subscription too.
  check(JSON.stringify(filter).length <= 4096, "the topic or subject is too long");
  return filter;
};

/** @type {(name: string, value: unknown) => number | undefined} */
export const checkId = (name, value) => {
  const text = `${value ?? ""}`;
  check(/^\d*$/.test(text) && Number.isSafeInteger(+text), `${name} must be an event's id, not ${text}`);
  return text ? +text : undefined;
};

/** @type {(name: string, value: number) => void} */
export const checkCount = (name, value) => check(Number.isSafeInteger(value) && value > 0, `${name} must be a positive integer`);

/**
 * Returns a query's URL parameters, or nothing if there is no query. The bridge judges their content.
 * @type {(query: Query) => QueryParameters | undefined}
 */
export const checkQuery = ({ where, order, limit, type }) => {
  if (limit != null) checkCount("limit", limit);
  // An array of fields becomes their list, with commas.
  const orderText = `${order ?? ""}` || undefined;
  if ((where ?? orderText ?? limit ?? type) != null) return { where: typeof where === "string" ? where : stringify(where ?? {}), order: orderText, limit, type };
};
