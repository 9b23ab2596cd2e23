// The entities of one answer of /state, kept right from the events that follow it.

import { equal, exactValue } from "./json.js";
import { compileOrder, compileQuery } from "./query.js";

/** @import { Answer, Entity, Event } from "../jetbridge.js" */
/** @import { QueryParameters } from "./arguments.js" */

/** @typedef {Event & { exact?: [any, any], keepFrom?: number }} StoreEvent `keepFrom` is the id from which a reset or a snapshot keeps entities. */

/** Up to this many changes are each put in their place. After more, sorting everything is quicker. */
const MAX_SPLICES = 128;

/** @type {(entity: Entity) => string} */
export const nameOf = ({ subject, type, key }) => JSON.stringify([subject, type, key]);

/** @type {(event: Event) => Entity} */
const entityOf = ({ id, subject, data: { type, key, value } }) => ({ subject, type, key, value, id });

/** It holds every entity that matches the query, up to `edge` in the query's order. */
export class Table {
  /** @type {Entity | undefined} Where its knowledge ends, unless it has all that match. That entity may have gone since. */
  edge;
  /** @type {Map<string, Entity>} */
  #entities = new Map();
  /** @type {Entity[]} */
  #rows = [];
  /** The changes since the rows were last handed out. */
  #changes = Infinity;
  #untouched = true;
  #compare;
  #matches;

  /**
   * @param {QueryParameters | undefined} query
   * @param {Answer} answer
   * @param {readonly Entity[]} shown Those of these that have not changed stay the same objects.
   */
  constructor(query, answer, shown) {
    this.#compare = compileOrder(query);
    this.#matches = query && compileQuery(query);
    const known = new Map(shown.map((entity) => [entity.id, entity]));
    for (const event of answer.events) {
      const fresh = entityOf(event);
      const old = known.get(fresh.id);
      // After a rollback, an id may stand for another event.
      const entity = old && equal(old, fresh) ? old : fresh;
      this.#admits(entity, event);
      this.#entities.set(nameOf(entity), entity);
      if (answer.more) this.edge = entity;
    }
  }

  /**
   * Returns false if the table cannot tell what the event does.
   * @param {StoreEvent} event
   */
  apply(event) {
    const { operation, control } = event.data.headers;
    this.#untouched = false;
    if (operation) {
      const entity = entityOf(event);
      const name = nameOf(entity);
      this.#remove(name);
      if (operation !== "delete" && this.#admits(entity, event)) {
        this.#entities.set(name, entity);
        this.#splice(entity, true);
      }
    } else if (control !== "snapshot-start") {
      if (!event.keepFrom) return false;
      for (const [name, { subject, id }] of this.#entities) if (subject === event.subject && id < event.keepFrom) this.#remove(name);
    }
    return true;
  }

  /**
   * Whether it knows too little to give so many rows, and to say whether more follow.
   * @param {number} limit
   */
  isShort(limit) {
    const { size } = this.#entities;
    return Boolean(this.edge) && (size < limit || (size === limit && !this.#untouched));
  }

  /**
   * Returns the entities in order, as an array that it will not change.
   * @param {number} capacity Those beyond so many are forgotten.
   */
  rows(capacity) {
    if (this.#changes > MAX_SPLICES) this.#rows = [...this.#entities.values()].sort(this.#compare);
    this.#changes = 0;
    if (this.#rows.length > capacity) {
      for (const entity of this.#rows.slice(capacity)) this.#entities.delete(nameOf(entity));
      this.#rows = this.#rows.slice(0, capacity);
      this.edge = this.#rows.at(-1);
    }
    return this.#rows;
  }

  /** @type {(entity: Entity, event: StoreEvent) => boolean} */
  #admits(entity, { exact }) {
    if (!this.#matches) return true;
    return this.#matches(entity, exact ? exactValue(...exact) : entity.value) && !(this.edge && this.#compare(entity, this.edge) > 0);
  }

  /** @param {string} name */
  #remove(name) {
    const entity = this.#entities.get(name);
    this.#entities.delete(name);
    if (entity) this.#splice(entity, false);
  }

  /** @type {(entity: Entity, add: boolean) => void} */
  #splice(entity, add) {
    if (++this.#changes > MAX_SPLICES) return;
    if (this.#changes === 1) this.#rows = this.#rows.slice();
    let low = 0;
    for (let high = this.#rows.length; low < high; ) {
      const middle = (low + high) >> 1;
      if (this.#compare(this.#rows[middle], entity) < 0) low = middle + 1;
      else high = middle;
    }
    if (add) this.#rows.splice(low, 0, entity);
    else this.#rows.splice(low, 1);
  }
}
