// JSON as it was sent. JSON.parse rounds numbers, reorders keys such as "2" and drops repeated
// ones, so the console shows pieces of the original text and never a parsed value.

/**
 * An event's data. `value` and `source` cut their text out only when called, as most events are never drawn.
 * @typedef {object} Data
 * @property {unknown} type
 * @property {unknown} key
 * @property {any} headers
 * @property {() => string} value The text of the data's `value`, or "" if it has none.
 * @property {() => string} source The text of the whole event.
 */

const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/.source;
const STRUCTURE = new RegExp(`${STRING}|[{}[\\],:]`, "g");
const LAYOUT = new RegExp(`${STRING}|\\{\\s*\\}|\\[\\s*\\]|[{}[\\],:]|\\s+`, "g");
const MAX_INDENT = 32;

/**
 * Returns the texts of an array's items, or of an object's keys and values in turn.
 * @param {string} text Valid JSON.
 */
function parts(text) {
  const found = [];
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of text.matchAll(STRUCTURE)) {
    if (depth === 1 && ",:]}".includes(token)) found.push(text.slice(start, index).trim());
    if ("[{".includes(token)) depth++;
    if (depth === 1 && ",:[{".includes(token)) start = index + 1;
    if ("]}".includes(token)) depth--;
  }
  return found.filter(Boolean);
}

/**
 * Returns the text of an object's field, or "" if there is no such field.
 * @type {(text: string, name: string) => string}
 */
export function fieldText(text, name) {
  const all = text.startsWith("{") ? parts(text) : [];
  const at = all.findLastIndex((part, index) => index % 2 === 0 && JSON.parse(part) === name);
  return at < 0 ? "" : all[at + 1];
}

/**
 * Puts each item on a line of its own. Only whitespace changes.
 * @param {string} text Valid JSON.
 */
export function indent(text) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  return text.replace(LAYOUT, (token) => {
    if (token === ":") return ": ";
    if (token === ",") return `,${line()}`;
    if (token === "{" || token === "[") {
      depth++;
      return token + line();
    }
    if (token === "}" || token === "]") {
      depth--;
      return line() + token;
    }
    return token.trim();
  });
}

/** @type {<T>(compute: () => T) => () => T} */
function once(compute) {
  /** @type {ReturnType<typeof compute> | undefined} */
  let result;
  return () => (result ??= compute());
}

/** @type {(event: any, source: () => string) => void} */
function keepText(event, source) {
  const { type, key, headers } = Object(event.data);
  event.data = { type, key, headers, source, value: once(() => fieldText(fieldText(source(), "data"), "value")) };
}

/**
 * The client's `parse` option. It turns the data of each event in a frame or a response into a {@link Data}.
 * @param {string} text
 */
export function parse(text) {
  const parsed = JSON.parse(text);
  if (parsed.message) keepText(parsed.message, () => fieldText(text, "message"));
  const sources = once(() => parts(fieldText(text, "events")));
  for (const [index, event] of (parsed.events ?? []).entries()) keepText(event, () => sources()[index]);
  return parsed;
}
