/**
 * Connects to the bridge at `url`, its HTTP base address, and stays connected until `close`.
 * In a page the address may be relative.
 */
export function connect(url: string | URL, options?: Options): Client;

export interface Options {
  /**
   * Returns the reader's JWT. It is called for every connection and every read. When the last token was refused or is
   * about to expire it is given `{ refresh: true }`, and should pass over its cache. Leave it out to use cookies.
   */
  token?: (need?: { refresh: boolean }) => string | null | undefined | Promise<string | null | undefined>;
  /** Stands in for `JSON.parse`, as to keep the digits of large integers. It is given whole frames and answers, and only each event's `data` is taken from its result. */
  parse?: (text: string) => any;
  /** How often the bridge pings, from 1 to 60; 15 by default. Two silent intervals mean a dead connection. */
  pingSeconds?: number;
  /** `auto`, the default, uses a WebSocket, and Server-Sent Events where that fails. */
  transport?: "auto" | "websocket" | "sse";
  /** A WebSocket class, such as that of the `ws` package, where there is no global one. */
  WebSocket?: new (url: string, protocols: string[]) => object;
}

/** No method uses `this`, so each can be passed on by itself. */
export interface Client {
  /** Delivers each event once and in order, across reconnects, until the returned function is called. */
  subscribe<Data = any>(from: Filter & Start, handlers: Handlers<Data>): () => void;
  /**
   * The entities of a topic that keeps state. Nothing is read until it has a listener, and stores of one filter share
   * their read and their subscription. Given the type of the topic's messages, the entities are a union by `type`.
   */
  state<Message extends StateMessage = any>(filter: Filter): Store<EntityOf<Message>>;
  /** The same, given the type of the entities' values. */
  state<Value = any>(filter: Filter): State<Value>;
  /** Who is on a subject of a topic with presence, each identity once. While it has a listener, the reader is among them. */
  presence<Info = any>(filter: Filter): State<Presence<Info>>;
  /** Reads a page of past events. It rejects with a `ClientError`, or with the reason of an aborted `signal`. */
  history<Data = any>(range: Filter & Range): Promise<Page<Data>>;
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

export interface Start {
  /** The last id already handled. 0 is the start of the stream; without one, events begin at `onSubscribed`. */
  since?: number | string | null;
  /** The stream that `since` belongs to, from `/head`, `/state` or a handler. */
  epoch?: string;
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
  signal?: AbortSignal;
}

export interface Page<Data = any> extends Position {
  /** In id order. */
  events: Event<Data>[];
  /** Whether further events lie in the direction that was read. */
  more: boolean;
  /** Whether something in the range was removed. */
  truncated: boolean;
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
  /** The entities in id order: the same array until something changes. */
  getSnapshot(): readonly Item[];
  /** The same object until the status changes. */
  getStatus(): StateStatus;
  /** Starts again if the store has failed, and otherwise does nothing. */
  retry(): void;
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
   * - `stale`: not following for now; the entities are the last known.
   * - `failed`: refused or withdrawn; the entities are gone.
   */
  phase: "loading" | "live" | "incomplete" | "stale" | "failed";
  error?: ClientError;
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
