// The order of JSON values, as the bridge has it.

import { Exact } from "./json.js";

/** The JSON types, in ascending order. */
const BOOLEAN = 0;
const NUMBER = 1;
const STRING = 2;
export const COMPOSITE = 3;
const NULL = 4;

/** @type {(value: unknown) => number} */
export const rankOf = (value) => {
  if (typeof value === "string") return STRING;
  if (typeof value === "number" || value instanceof Exact) return NUMBER;
  if (typeof value === "boolean") return BOOLEAN;
  return value == null ? NULL : COMPOSITE;
};

/** @type {(a: string, b: string) => number} By code point. `<` would put an emoji before U+FF5E. */
export const compareText = (a, b) => {
  if (a === b) return 0;
  for (let index = 0; ; index++) {
    const difference = (a.codePointAt(index) ?? -1) - (b.codePointAt(index) ?? -1);
    if (difference) return difference;
  }
};

/** @type {(number: number | Exact) => [sign: number, exponent: number, digits: string]} As sign × 0.digits × 10^exponent. */
const toDecimal = (number) => {
  const text = number instanceof Exact ? number.text : String(number);
  const [, minus, whole, fraction, exponent = 0] = /** @type {string[]} */ (/(-?)(\d+)\.?(\d*)(?:e(.+))?/i.exec(text));
  const first = (whole + fraction).search(/[1-9]/);
  return first < 0 ? [0, 0, ""] : [minus ? -1 : 1, whole.length - first + +exponent, (whole + fraction).slice(first)];
};

/** @type {(a: number | Exact, b: number | Exact) => number} */
const compareDecimals = (a, b) => {
  const [signA, exponentA, digitsA] = toDecimal(a);
  const [signB, exponentB, digitsB] = toDecimal(b);
  return signA - signB || signA * (exponentA - exponentB || compareText(digitsA.padEnd(digitsB.length, "0"), digitsB.padEnd(digitsA.length, "0")));
};

/** @type {(a: any, b: any) => number} Arrays and objects all tie. */
export const compareValues = (a, b) => {
  const rank = rankOf(a);
  if (rank !== rankOf(b) || rank > STRING) return rank - rankOf(b);
  if (rank === STRING) return compareText(a, b);
  return a instanceof Exact || b instanceof Exact ? compareDecimals(a, b) : a - b;
};
