// JSON whose numbers may have more digits than a double.

import { failure } from "./errors.js";

/** A number that a double would round, as its JSON text. */
export class Exact {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }
}

/** Finds each number that is long or has a large exponent, and some text within strings that looks like one. */
const LONG_NUMBERS = /[:,[]\s*(-?(?=[\d.]{16}|[\d.]+e[+-]?\d{3})[\d.e+-]+)/gi;
const STRINGS_AND_NUMBERS = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.e+-]*/gi;

/** @type {(token: string) => boolean} A database may write an integer with decimal places, so those count. It writes an exponent only for a float. */
const isLargeInteger = (token) => /^[-\d.]+$/.test(token) && Math.abs(+token) >= 2 ** 53;

/** @type {(token: string) => boolean} Whether a double may stand for another number than this text does. */
const isRounded = (token) => isLargeInteger(token) || String(+token) !== token;

/**
 * Parses a text with the chosen numbers as strings. Returns nothing if it has no such number.
 * @type {(text: string, chosen: (token: string) => boolean) => any}
 */
const parseQuoting = (text, chosen) => {
  for (const [, number] of text.matchAll(LONG_NUMBERS)) {
    if (chosen(number)) return JSON.parse(text.replace(STRINGS_AND_NUMBERS, (token) => (token[0] !== '"' && chosen(token) ? `"${token}"` : token)));
  }
};

/**
 * Merges two parses of one value: `plain` from JSON.parse, and `quoted` from `parseQuoting`.
 * Where only `quoted` has a string, that string is a number's text, and becomes an `Exact`.
 * @type {(plain: any, quoted?: any) => any}
 */
export const exactValue = (plain, quoted = plain) => {
  if (typeof quoted === "string") return typeof plain === "string" ? plain : new Exact(quoted);
  if (plain === quoted) return plain;
  if (Array.isArray(plain)) return plain.map((item, index) => exactValue(item, quoted[index]));
  return Object.fromEntries(Object.keys(plain).map((name) => [name, exactValue(plain[name], quoted[name])]));
};

/** @type {(text: string) => any} */
export const parseExactly = (text) => exactValue(JSON.parse(text), parseQuoting(text, isRounded));

/** @type {(a: any, b: any) => boolean} */
export const equal = (a, b) => a === b || (a && b && typeof a === "object" && typeof b === "object" && Array.isArray(a) === Array.isArray(b)
  && Object.keys(a).length === Object.keys(b).length && Object.keys(a).every((name) => equal(a[name], b[name])));

/** @type {(body: any) => any[]} */
const eventsOf = (body) => body.events ?? [body.message];

/**
 * Gives the events of a frame or an answer the `data` that the page is to see: what the page's `parse` returns, or by default
 * JSON with large integers as strings. Nothing else is taken from the parser, so it cannot change an id.
 *
 * A query must see values as the bridge does. So with `forQuery`, an event whose `data` may differ from that gets the member
 * `exact`: the arguments for `exactValue`. They are plain JSON, so server-side rendering can pass them to a page.
 * @type {(body: any, text: string, parse?: (text: string) => any, forQuery?: unknown) => void}
 */
export const decodeEvents = (body, text, parse, forQuery) => {
  try {
    const parsed = eventsOf(parse ? parse(text) : (parseQuoting(text, isLargeInteger) ?? body));
    const quoted = eventsOf((forQuery && parseQuoting(text, isRounded)) || body);
    eventsOf(body).forEach((event, index) => {
      const plain = event.data?.value;
      const withDigits = quoted[index].data?.value;
      if (forQuery && (parse || !equal(plain, withDigits))) event.exact = [plain, withDigits];
      event.data = parsed[index].data;
    });
  } catch (cause) {
    throw failure("parse_failed", `cannot parse an event of ${eventsOf(body)[0]?.topic}`, cause);
  }
};

/** @type {(value: unknown) => string} Like JSON.stringify, but a bigint becomes a number. */
export const stringify = (value) => {
  const prefix = `${Math.random()}n`;
  return JSON.stringify(value, (_, item) => (typeof item === "bigint" ? prefix + item : item)).replace(RegExp(`"${prefix}(-?\\d+)"`, "g"), "$1");
};
