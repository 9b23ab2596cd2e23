import type { ReactNode } from "react";
import type { Client, Entity, EntityOf, Filter, Handlers, Options, Presence, Start, StateFilter, StateMessage, StateStatus } from "./jetbridge.js";

/**
 * Gives its children a client. With `url`, it connects once it is mounted, so it can be rendered on a server, and closes
 * when it is unmounted. Give it the user's id as its `key`, so that a new login gets a new client.
 */
export function JetbridgeProvider(props: { children?: ReactNode } & ({ client: Client } | ({ url: string | URL } & Options))): ReactNode;

/** The provider's client. A provider with a `url` has none on a server, or in its first render. */
export function useClient(): Client | undefined;

export interface Live<Item> extends StateStatus {
  entities: readonly Item[];
  loadMore(count?: number): void;
  retry(): void;
}

/** Follows `client.state(filter)`. The filter is compared by content, and `null` follows nothing. */
export function useLiveState<Message extends StateMessage = any>(filter: StateFilter | null): Live<EntityOf<Message>>;
export function useLiveState<Value = any>(filter: StateFilter | null): Live<Entity<Value>>;

/** Follows `client.presence(filter)`. The user is present while the component is mounted. */
export function usePresence<Info = any>(filter: Filter | null): Live<Entity<Presence<Info>>>;

/** Subscribes while the component is mounted. The handlers of the latest render are the ones that are called. */
export function useEvents<Data = any>(from: (Filter & Start) | null, handlers: Handlers<Data>): void;
