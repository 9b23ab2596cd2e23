// Numbers, times and errors as people read them.

const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
/** @type {Intl.DateTimeFormatOptions} */
const TIME = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23", timeZone: "UTC", timeZoneName: "short" };
const clock = new Intl.DateTimeFormat(undefined, TIME);
const calendar = new Intl.DateTimeFormat(undefined, { ...TIME, year: "numeric", month: "short", day: "numeric" });

/** @param {Date} date */
const day = (date) => date.toISOString().slice(0, 10);

/** @param {number} n */
export const number = (n) => numbers.format(n);

/** @type {(n: number, one: string, many?: string) => string} */
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(n || 1) / 10), 4);
  return `${number(n / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds >= 86_400) return count(seconds / 86_400, "day");
  if (seconds >= 3600) return count(seconds / 3600, "hour");
  if (seconds < 1) return `${number(seconds * 1000)} ms`;
  return seconds >= 60 ? count(seconds / 60, "minute") : count(seconds, "second");
}

/**
 * Gives the time in UTC, as the bridge's answers and logs do, and also the date unless that is today.
 * @param {string} timestamp
 */
export function time(timestamp) {
  const date = new Date(timestamp);
  // RFC 3339 allows a leap second, which Date refuses.
  if (Number.isNaN(date.getTime())) return timestamp;
  return (day(date) === day(new Date()) ? clock : calendar).format(date);
}

/** @type {(text: string, length?: number) => string} */
export const clip = (text, length = 300) => (text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text);

/** @param {unknown} error */
export function sentence(error) {
  const text = (error instanceof Error ? error.message : String(error)).replace(/^jetbridge: /, "").replace(/\.$/, "");
  // A setting's name keeps its spelling.
  return `${text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase())}.`;
}
