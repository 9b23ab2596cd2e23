// Applying a query to single entities. The bridge has accepted the query before it gets here.

import { COMPOSITE, compareText, compareValues, rankOf } from "./compare.js";
import { parseExactly } from "./json.js";
import { compileLike } from "./like.js";

/** @import { Entity } from "../jetbridge.js" */
/** @import { QueryParameters } from "./arguments.js" */

/** @typedef {(value: any) => boolean} Test */

/** @type {(field: string) => (value: any) => any} A field is a member's name or a JSON Pointer. */
const compileField = (field) => {
  const names = field[0] === "/" ? field.split("/").slice(1).map((name) => name.replaceAll("~1", "/").replaceAll("~0", "~")) : [field];
  /** @type {(value: any, name: string) => boolean} */
  const has = (value, name) => rankOf(value) === COMPOSITE && {}.propertyIsEnumerable.call(value, name);
  return (root) => names.reduce((value, name) => (has(value, name) ? value[name] : null), root);
};

/** @type {(holds: (order: number) => boolean) => (operand: any) => Test} */
const range = (holds) => (operand) => (value) => value != null && rankOf(value) === rankOf(operand) && holds(compareValues(value, operand));

/** @type {(tests: Test[]) => Test} */
const all = (tests) => (value) => tests.every((test) => test(value));
/** @type {(tests: Test[]) => Test} */
const any = (tests) => (value) => tests.some((test) => test(value));
/** @type {(test: Test) => Test} */
const not = (test) => (value) => !test(value);
/** @type {(operand: any) => Test} */
const equals = (operand) => (value) => compareValues(value, operand) === 0;

/** @type {Record<string, (operand: any) => Test>} */
const OPERATORS = {
  $eq: equals,
  $ne: (operand) => not(equals(operand)),
  $gt: range((order) => order > 0),
  $gte: range((order) => order >= 0),
  $lt: range((order) => order < 0),
  $lte: range((order) => order <= 0),
  $in: (list) => any(list.map(equals)),
  $ilike(pattern) {
    const matches = compileLike(pattern);
    return (value) => typeof value === "string" && matches(value);
  },
  $and: (list) => all(list.map(compileCondition)),
  $or: (list) => any(list.map(compileCondition)),
  $not: (condition) => not(compileCondition(condition)),
};

/** @type {(condition: any) => Test} */
const compileCondition = (condition) => {
  if (rankOf(condition) !== COMPOSITE) return equals(condition);
  return all(Object.entries(condition).map(([name, operand]) => {
    if (name[0] === "$") return OPERATORS[name](operand);
    const field = compileField(name);
    const test = compileCondition(operand);
    return (value) => test(field(value));
  }));
};

/** @type {WeakMap<Entity, any>} The values of each entity's `order` fields. An entity belongs to one store. */
const sortKeys = new WeakMap();

/** @type {(query?: QueryParameters) => (a: Entity, b: Entity) => number} Without a query, entities are in id order. */
export const compileOrder = (query) => {
  if (!query) return (a, b) => a.id - b.id;
  const signs = query.order?.split(",").map((field) => (field[0] === "-" ? -1 : 1)) ?? [];
  return (a, b) => {
    const keysA = sortKeys.get(a);
    const keysB = sortKeys.get(b);
    for (let index = 0; index < signs.length; index++) {
      const order = compareValues(keysA[index], keysB[index]);
      // Nulls come last in both directions.
      if (order) return keysA[index] == null || keysB[index] == null ? order : order * signs[index];
    }
    return compareText(a.subject ?? "", b.subject ?? "") || compareText(a.type, b.type) || compareText(a.key, b.key);
  };
};

/**
 * Returns a function that says whether an entity matches. It also notes the entity's sort keys, which `compileOrder` needs. `value` is the entity's, with exact numbers.
 * @type {(query: QueryParameters) => (entity: Entity, value: any) => boolean}
 */
export const compileQuery = ({ where, order, type }) => {
  const test = compileCondition(parseExactly(where));
  const fields = order?.split(",").map((field) => compileField(field.replace(/^-/, ""))) ?? [];
  return (entity, value) => {
    sortKeys.set(entity, fields.map((field) => field(value)));
    return entity.type === (type ?? entity.type) && test(value);
  };
};
