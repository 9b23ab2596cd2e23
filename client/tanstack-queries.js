// TanStack DB's requests for rows, as the bridge's queries.
//
// TanStack DB filters and sorts the loaded rows again, so a query may select too many but never too few. What the
// bridge cannot evaluate is left out of the query, and the query then has no limit. A window is a query with a limit.

/** @import { LoadSubsetOptions } from "@tanstack/db" */
/** @import { Query, Where } from "./jetbridge.js" */

/** These keep a query within the bridge's limits, and its URL within those of common proxies. */
const MAX_WHERE_LENGTH = 6000;
const MAX_OPERATORS = 48;
const MAX_PATTERNS = 16;
const MAX_DEPTH = 6;
const MAX_ORDER = 8;
/** Each field whose nulls come first doubles the number of queries. */
const MAX_NULLS_FIRST = 3;

/** @type {Record<string, string>} The operator that means the same with its operands swapped. */
const SWAPPED = { eq: "eq", gt: "lt", gte: "lte", lt: "gt", lte: "gte" };
const NEVER = { $or: [] };

/** @type {(expression: any) => string | undefined} The JSON Pointer of the row's field that an expression names, if it names one. */
const fieldOf = (expression) => {
  if (expression?.type !== "ref" || !expression.path.length || expression.path[0].startsWith("$")) return;
  return expression.path.map((/** @type {string} */ name) => `/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");
};

/** @type {(value: unknown) => boolean} */
const isScalar = (value) => typeof value === "string" || typeof value === "boolean" || Number.isFinite(value);

/** @type {(value: any) => boolean} Whether a string may stand for a large integer, which a page has as a string and the bridge as a number. */
const mayBeInteger = (value) => typeof value === "string" && /^-?[1-9]\d{15,38}$/.test(value) && !Number.isSafeInteger(+value);

/** @type {(values: any[]) => any[]} */
const withIntegers = (values) => values.flatMap((value) => (mayBeInteger(value) ? [value, BigInt(value)] : [value]));

/** @type {(name: string, operand: any) => object | undefined} The condition on a field that is not null, or nothing if the bridge cannot evaluate it. */
const conditionOf = (name, operand) => {
  if (name === "in") return Array.isArray(operand) && operand.length <= 500 && operand.every(isScalar) ? { $in: withIntegers(operand) } : undefined;
  if (!isScalar(operand)) return;
  if (name === "eq") return { $in: withIntegers([operand]) };
  if (name in SWAPPED) return mayBeInteger(operand) ? undefined : { [`$${name}`]: operand };
  // Above U+058F the two fold case differently. TanStack DB's patterns have no escapes.
  if ((name === "like" || name === "ilike") && typeof operand === "string" && /^[ -\u058f]{0,127}$/.test(operand)) return { $ilike: operand.replaceAll("\\", "\\\\") };
};

/**
 * Returns a condition that holds wherever the expression has the wanted value, and whether it holds nowhere else.
 * As in SQL, a comparison with null is neither true nor false.
 * @type {(expression: any, wanted: boolean, depth: number) => [Where, boolean]}
 */
const translate = (expression, wanted, depth) => {
  const { type, name, args } = expression;
  if (type === "val") return [expression.value === wanted ? {} : NEVER, typeof expression.value === "boolean"];
  if (type === "ref") return translate({ name: "eq", args: [expression, { type: "val", value: true }] }, wanted, depth);
  if (name === "not") return translate(args[0], !wanted, depth);
  if ((name === "and" || name === "or") && depth < MAX_DEPTH) {
    const parts = /** @type {any[]} */ (args).map((arg) => translate(arg, wanted, depth + 1));
    return [{ [(name === "and") === wanted ? "$and" : "$or"]: parts.map(([where]) => where) }, parts.every(([, exact]) => exact)];
  }
  if (name in SWAPPED && args[0].type === "val" && args[1].type === "ref") return translate({ name: SWAPPED[name], args: [args[1], args[0]] }, wanted, depth);

  const field = fieldOf(args?.[0]);
  // The bridge does not tell a null from a missing field.
  if (field && (name === "isNull" || name === "isUndefined")) return [wanted ? { [field]: null } : {}, false];
  const condition = field && args[1]?.type === "val" && conditionOf(name, args[1].value);
  // `like` minds case, so $ilike selects more than it does.
  if (!condition || (name === "like" && !wanted)) return [{}, false];
  return [{ [field]: wanted ? condition : { $ne: null, $not: condition } }, name !== "like"];
};

/** @type {(where: Where) => boolean} */
const withinLimits = (where) => {
  const text = JSON.stringify(where, (_, value) => (typeof value === "bigint" ? String(value) : value));
  return encodeURIComponent(text).length <= MAX_WHERE_LENGTH && text.split('"$').length <= MAX_OPERATORS && text.split('"$ilike"').length <= MAX_PATTERNS;
};

/**
 * `always` is the collection's own `where`. A later page is loaded as a longer first one, as separate pages would drift apart when rows move between them.
 * @type {(subset: LoadSubsetOptions, always?: Where) => Query[]}
 */
export const queriesFor = ({ where: expression, orderBy = [], limit, offset = 0 }, always = {}) => {
  const [translated, exact] = expression ? translate(expression, true, 0) : [{}, true];
  if (!withinLimits(translated)) return [{ where: always }];
  const where = { $and: [always, translated] };
  const fields = orderBy.map((clause) => fieldOf(clause.expression));
  const sortable = orderBy.length <= MAX_ORDER && orderBy.every(({ compareOptions: { stringSort } }, index) => stringSort === "lexical" && /^[^,\s]+$/.test(fields[index] ?? ""));
  const nullsFirst = fields.filter((_, index) => orderBy[index].compareOptions.nulls === "first");
  if (limit === 0) return [];
  if (!limit || !exact || !sortable || nullsFirst.length > MAX_NULLS_FIRST) return [{ where }];

  const order = orderBy.map(({ compareOptions }, index) => `${compareOptions.direction === "desc" ? "-" : ""}${fields[index]}`);
  // The bridge puts nulls last. Where they are to come first, they get a window of their own.
  const windows = nullsFirst.reduce((all, field) => all.flatMap((part) => [part, { ...part, [String(field)]: null }]), [where]);
  return windows.map((part) => ({ where: part, order, limit: offset + limit }));
};

/** @type {(value: unknown) => string} The same text for equal queries, or equal expressions. */
export const keyOf = (value) => JSON.stringify(value, (_, member) => (typeof member === "bigint" ? { $bigint: String(member) } : member));

/** @type {(expression: any) => any[]} */
const conjunctsOf = (expression) => (expression?.name === "and" ? expression.args.flatMap(conjunctsOf) : expression ? [expression] : []);

/** @type {(subset: LoadSubsetOptions, window: LoadSubsetOptions) => boolean} Whether `subset` asks for ties: the rows that match the window's filter and have one given value in its first sort field. */
export const isTieOf = (subset, { where, orderBy, limit }) => {
  const conjuncts = conjunctsOf(subset.where);
  const tie = conjuncts.pop();
  const field = tie?.name === "eq" && fieldOf(tie.args[0]);
  return Boolean(limit && !subset.limit && field && field === fieldOf(orderBy?.[0]?.expression)) && keyOf(conjuncts) === keyOf(conjunctsOf(where));
};
