import type { BaseCollectionConfig, CollectionConfig } from "@tanstack/db";
import type { Answer, Client, Filter, Where } from "./jetbridge.js";

export interface JetbridgeCollectionConfig<Row extends object, Key extends string | number = string | number>
  extends Filter,
    Omit<BaseCollectionConfig<Row, Key>, "getKey"> {
  client: Client;
  /** A row is an entity's value. By default its key is its `id`. */
  getKey?: (row: Row) => Key;
  /** Only entities of this type. */
  type?: string;
  /** Only the rows that match. */
  where?: Where;
  /** What `fetchState` gave for the same filter, `type` and `where`. It is not used on demand. */
  initial?: Answer | null;
}

/**
 * The options of a TanStack DB collection that follows a state. `onInsert`, `onUpdate` and `onDelete` need only make
 * the write: the mutation then settles with `client.caughtUp`. With `syncMode: "on-demand"`, only the rows that live
 * queries ask for are loaded.
 */
export function jetbridgeCollectionOptions<Row extends object, Key extends string | number = string | number>(
  config: JetbridgeCollectionConfig<Row, Key>,
): CollectionConfig<Row, Key> & { schema?: never };
