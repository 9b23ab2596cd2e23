/**
 * Connects to the bridge at `url`, its HTTP base address, and stays connected until `close`.
 * In a page the address may be relative.
 */
export function connect(url: string | URL, options?: Options): Client;

/** Reads a state once, with no connection. A server passes the answer to a page as a store's `initial`. */
export function fetchState<Data = any>(url: string | URL, filter: Filter & Query, options?: ReadOptions): Promise<Answer<Data>>;

export interface ReadOptions extends Pick<Options, "token" | "parse"> {
  /** Further request headers, such as the `Cookie` of the user for whom a server renders. */
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export interface Options {
  /**
   * Returns the reader's JWT. It is called for every connection, subscription and read. When the last token was refused or is
   * about to expire it is given `{ refresh: true }`, and should pass over its cache. Leave it out to use cookies.
   */
  token?: (need?: { refresh: boolean }) => string | null | undefined | Promise<string | null | undefined>;
  /** Stands in for `JSON.parse`. It is given whole frames and answers, and only each event's `data` is taken from its result. Without it, an integer beyond 2^53 - 1 arrives as a string. */
  parse?: (text: string) => any;
  /** How often the bridge pings, from 1 to 60; 15 by default. Two silent intervals mean a dead connection. */
  pingSeconds?: number;
  /** `auto`, the default, uses a WebSocket, and Server-Sent Events where that fails. */
  transport?: "auto" | "websocket" | "sse";
  /** An observer is never present, and is not counted as its user by the bridge's explanations. */
  observer?: boolean;
  /** A WebSocket class, such as that of the `ws` package, where there is no global one. */
  WebSocket?: new (url: string, protocols: string[]) => object;
}

/** No method uses `this`, so each can be passed on by itself. */
export interface Client {
  /** Delivers each event once and in order, across reconnects, until the returned function is called. */
  subscribe<Data = any>(from: Filter & Start, handlers: Handlers<Data>): Stop;
  /**
   * The entities of a topic that keeps state, or those that a query selects. Nothing is read until it has a listener.
   * All stores of a stream change together, a whole transaction at a time. Given the type of the topic's messages, the entities are a union by `type`.
   */
  state<Message extends StateMessage = any>(filter: StateFilter): Store<EntityOf<Message>>;
  /** The same, given the type of the entities' values. */
  state<Value = any>(filter: StateFilter): State<Value>;
  /** Who is on a subject of a topic with presence, each identity once. While it has a listener, the reader is among them. */
  presence<Info = any>(filter: Filter): State<Presence<Info>>;
  /** Reads a page of past events. It rejects with a `ClientError`, or with the reason of an aborted `signal`. */
  history<Data = any>(range: Filter & Range): Promise<Page<Data>>;
  /**
   * Resolves once every store that has a listener shows each write that was committed before the call, or has failed.
   * Without `signal`, it rejects with `unavailable` after 10 s.
   */
  caughtUp(options?: { signal?: AbortSignal }): Promise<void>;
  /** The same object until the status changes. */
  getStatus(): ClientStatus;
  /** Calls `listener` whenever the status changes, until the returned function is called. */
  watchStatus(listener: () => void): () => void;
  /** Ends the connections and every subscription, for good. */
  close(): void;
}

export interface Filter {
  topic: string;
  /** Matched exactly, or as a pattern on a topic with wildcards. Without one, the whole topic. */
  subject?: string | null;
}

export interface Query {
  /** Its members must all hold. It may also be JSON text. */
  where?: Where | string;
  /** Fields, each with `-` in front to sort it descending. */
  order?: readonly string[] | string;
  limit?: number;
  /** Only entities of this type. */
  type?: string;
}

/** A field is a member of the entity's value, or a JSON Pointer into it. A member that is `undefined` is left out. */
export interface Where {
  $and?: readonly Where[];
  $or?: readonly Where[];
  $not?: Where;
  [field: string]: Condition | Where | readonly Where[] | undefined;
}

export type Scalar = string | number | bigint | boolean | null;

export type Condition =
  | Scalar
  | ({ [Operator in "$eq" | "$ne" | "$gt" | "$gte" | "$lt" | "$lte"]?: Scalar } & {
      $in?: readonly Scalar[];
      $ilike?: string;
      $and?: readonly Condition[];
      $or?: readonly Condition[];
      $not?: Condition;
    });

export interface StateFilter extends Filter, Query {
  /** What `fetchState` gave for the same filter and query. The store starts with it, and needs no read. */
  initial?: Answer | null;
  /** Keep the status's `total`. While rows lie beyond the limit, changes then cost a read, at most once a second, and once in 10 s for 100,000 rows. */
  count?: boolean;
}

/** An answer of `/state`. It is plain JSON. */
export interface Answer<Data = any> {
  cursor: number;
  epoch: string;
  proof?: string;
  who?: string;
  complete: boolean;
  events: Event<Data>[];
  /** With a query: how many rows match, and whether some lie beyond the limit. */
  total?: number;
  more?: boolean;
  /** With a query: how many rows the bridge looked at. */
  examined?: number;
}

export interface Start {
  /** The last id already handled. 0 is the start of the stream; without one, events begin at `onSubscribed`. */
  since?: number | string | null;
  /** The stream that `since` belongs to, from `/head`, `/state` or a handler. */
  epoch?: string;
  /** From the same answer of `/head`, `/state` or `history`. With it, a stream that was restored from a backup is noticed. */
  proof?: string;
}

/** Ends a subscription. */
export interface Stop {
  (): void;
  /** How far the subscription has come, even after its end. Another one that starts from this misses nothing. */
  cursor(): Start;
}

export interface Range {
  /** Read the last events below this id. With neither this nor `since`, the newest. */
  before?: number | string | null;
  /** Read the first events above this id. */
  since?: number | string | null;
  /** From 1 to 1,000; 100 by default. A page of large events may be shorter. */
  limit?: number;
  /** The stream that `before` or `since` belongs to. */
  epoch?: string;
  proof?: string;
  signal?: AbortSignal;
}

export interface Page<Data = any> extends Position {
  /** In id order. */
  events: Event<Data>[];
  /** Whether further events lie in the direction that was read. */
  more: boolean;
  /** Whether something in the range was removed. */
  truncated: boolean;
  proof?: string;
}

/** A handler that throws is reported, and its event counts as handled. Promises are not awaited. */
export interface Handlers<Data = any> {
  onEvent: (event: Event<Data>) => void;
  /** Some events up to `head` were missed. The subscription goes on. Without this handler, `onError` is told. */
  onTruncated?: (position: Position) => void;
  /** The bridge has accepted the subscription: at first, after each reconnect, and after `onTruncated`. */
  onSubscribed?: (position: Position) => void;
  /** The subscription has ended, unless the code is `truncated`. Without this handler the error is reported as uncaught. */
  onError?: (error: ClientError) => void;
}

export interface Event<Data = any> {
  id: number;
  topic: string;
  subject: string | null;
  occurred_at: string;
  data: Data;
}

export interface Position {
  /** The stream's newest id. Events up to it may still be on their way. */
  head: number;
  epoch: string;
}

/** The shape that React's `useSyncExternalStore` takes. No method uses `this`. */
export interface Store<Item> {
  /** Calls `listener` after the entities or the status have changed. The state is kept current while it has one. */
  subscribe(listener: () => void): () => void;
  /** Like `subscribe`, but the listener is given what has changed since its last call, and at first everything. */
  watchChanges(listener: (changes: Changes<Item>) => void): () => void;
  /** The entities in the query's order, or else in id order: the same array until something changes. */
  getSnapshot(): readonly Item[];
  /** The same object until the status changes. */
  getStatus(): StateStatus;
  /** Starts again if the store has failed, and otherwise does nothing. */
  retry(): void;
  /** Raises the query's `limit`, by default by as much as it was at first. */
  loadMore(count?: number): void;
}

export interface Changes<Item> {
  /** The entities that are new or were written. */
  set: Item[];
  /** Those that are gone, as they last were. */
  removed: Item[];
}

export interface State<Value = any> extends Store<Entity<Value>> {}

/** A change or a control message of the State Protocol. */
export type StateMessage = { headers: { operation: string } | { control: string } };

/** The entities that such messages make. */
export type EntityOf<Message> = 0 extends 1 & Message
  ? Entity
  : Message extends { type: infer Type extends string; value?: infer Value; headers: { operation: infer Operation } }
    ? [Operation] extends ["delete"]
      ? never
      : Entity<Exclude<Value, undefined>> & { type: Type }
    : never;

export interface Presence<Info = any> {
  identity: string;
  /** The token's `info` claim, or that field of the callback's answer; null if there is none. */
  info: Info | null;
}

export interface Entity<Value = any> {
  subject: string | null;
  type: string;
  key: string;
  value: Value;
  /** The id of the event that last wrote it. */
  id: number;
}

export interface StateStatus {
  /**
   * - `loading`: not yet following.
   * - `live`: following.
   * - `incomplete`: following, but the bridge's own state may have missed events.
   * - `stale`: not following for now, or waiting for another store that is not; the entities are the last known.
   * - `failed`: refused or withdrawn; the entities are gone.
   */
  phase: "loading" | "live" | "incomplete" | "stale" | "failed";
  error?: ClientError;
  /** With a `limit`: whether rows lie beyond it. */
  more?: boolean;
  /** With `count`: how many rows match. While some lie beyond the limit, it follows the rows after a moment. */
  total?: number;
}

export interface ClientStatus {
  phase: "connecting" | "open" | "closed";
  /** Why the last connection ended. Absent while open, and after `close`. */
  error?: ClientError;
  /** Present while open. */
  transport?: "websocket" | "sse";
}

export interface ClientError extends Error {
  code:
    | "truncated"
    | "rejected"
    | "reach_revoked"
    | "parse_failed"
    | "closed"
    | "unauthorized"
    | "revoked"
    | "identity_changed"
    | "invalid_request"
    | "token_expired"
    | "server_restart"
    | "unavailable";
}
