// A table holds the entities of one answer of /state, and applies the events that follow it.

import { equal, exactValue } from "./json.js";
import { compileOrder, compileQuery } from "./query.js";
import { MAX_SPLICES } from "./limits.js";

/** @import { Answer, Entity, Event } from "../jetbridge.js" */
/** @import { QueryParameters } from "./arguments.js" */
/** @import { Entities } from "./store.js" */

/** @typedef {Event & { exact?: [any, any], keepFrom?: number }} StoreEvent A reset or a snapshot-end removes its subject's entities whose ids are below `keepFrom`. */

/** @type {(entity: Entity) => string} */
export const nameOf = ({ subject, type, key }) => JSON.stringify([subject, type, key]);

/** @type {(event: Event) => Entity} */
const entityOf = ({ id, subject, data: { type, key, value } }) => ({ subject, type, key, value, id });

/**
 * It holds every entity that matches the query, up to `edge` in the query's order.
 * @typedef {object} Table
 * @property {Entity} [edge] The entity after which the table knows nothing. It is unset if the table has all that match. That entity may have gone since.
 * @property {(event: StoreEvent) => boolean} applyEvent Returns false if it cannot tell what the event does.
 * @property {(limit: number) => unknown} isShort Whether it holds too few entities to give `limit` rows and say whether more follow.
 * @property {(capacity: number) => Entities} getRows In order, as an array that it will not change. It forgets those beyond the capacity.
 */

/** @type {(query: QueryParameters | undefined, answer: Answer, shown: Entities) => Table} Entities that are shown and have not changed stay the same objects. */
export const createTable = (query, answer, shown) => {
  const compare = compileOrder(query);
  const matches = query && compileQuery(query);
  /** @type {Map<string, Entity>} */
  const entities = new Map();
  /** @type {Entity[]} */
  let rows = [];
  /** The changes since the rows were last handed out. Above MAX_SPLICES, as at first, `rows` is out of date until `getRows` sorts. */
  let changes = Infinity;
  /** Until an event is applied, the answer's `more` still proves that a row follows, so `isShort` needs no extra one. */
  let untouched = true;

  /** @type {(entity: Entity, event: StoreEvent) => boolean} */
  const admits = (entity, { exact }) => !matches || (matches(entity, exact ? exactValue(...exact) : entity.value) && !(table.edge && compare(entity, table.edge) > 0));

  /** @type {(entity: Entity, add?: boolean) => void} */
  const splice = (entity, add) => {
    if (!changes++) rows = rows.slice();
    if (changes > MAX_SPLICES) return;
    let low = 0;
    for (let high = rows.length; low < high; ) {
      const middle = (low + high) >> 1;
      if (compare(rows[middle], entity) < 0) low = middle + 1;
      else high = middle;
    }
    if (add) rows.splice(low, 0, entity);
    else rows.splice(low, 1);
  };

  /** @param {string} name */
  const remove = (name) => {
    const entity = entities.get(name);
    entities.delete(name);
    if (entity) splice(entity);
  };

  /** @type {Table} */
  const table = {
    applyEvent: (event) => {
      const { operation, control } = event.data.headers;
      untouched = false;
      if (operation) {
        const entity = entityOf(event);
        const name = nameOf(entity);
        remove(name);
        if (operation !== "delete" && admits(entity, event)) {
          entities.set(name, entity);
          splice(entity, true);
        }
      } else if (control !== "snapshot-start") {
        // A snapshot-end whose snapshot-start came before the subscription.
        if (!event.keepFrom) return false;
        for (const [name, { subject, id }] of entities) if (subject === event.subject && id < event.keepFrom) remove(name);
      }
      return true;
    },
    isShort: (limit) => table.edge && entities.size < limit + (untouched ? 0 : 1),
    getRows: (capacity) => {
      if (changes > MAX_SPLICES) rows = [...entities.values()].sort(compare);
      changes = 0;
      if (rows.length > capacity) {
        for (const entity of rows.slice(capacity)) entities.delete(nameOf(entity));
        rows = rows.slice(0, capacity);
        table.edge = rows.at(-1);
      }
      return rows;
    },
  };

  const known = new Map(shown.map((entity) => [entity.id, entity]));
  for (const event of answer.events) {
    const fresh = entityOf(event);
    const old = known.get(fresh.id);
    // After a rollback, an id may stand for another event.
    const entity = old && equal(old, fresh) ? old : fresh;
    // The bridge has filtered already. This call only notes the entity's sort keys.
    admits(entity, event);
    entities.set(nameOf(entity), entity);
    if (answer.more) table.edge = entity;
  }
  return table;
};
