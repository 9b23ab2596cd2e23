// Sending mutations to the app. A failed one stays in a list, with its text, until it is retried or dismissed.

import { type PendingMutation, createCollection, localOnlyCollectionOptions } from "@tanstack/react-db";
import { Refusal, loggedOut, request } from "./api";

export interface Failure {
  id: string;
  at: number;
  text: string;
  retry?: () => Promise<unknown>;
}

export const failures = createCollection(localOnlyCollectionOptions<Failure>({ getKey: ({ id }) => id }));

/** Runs an action, and lists its failure under a label. */
export async function attempt(label: string, action: () => Promise<unknown>): Promise<void> {
  try {
    await action();
  } catch (error) {
    const retry = error instanceof Refusal ? undefined : () => attempt(label, action);
    failures.insert({ id: crypto.randomUUID(), at: performance.now(), text: `${label}: ${(error as Error).message}.`, retry });
    throw error;
  }
}

let previous: Promise<unknown> = Promise.resolve();
let unanswered = 0;

/** Requests go one at a time, so that an edit cannot overtake the one before it. */
function inTurn(action: () => Promise<unknown>) {
  unanswered++;
  const sent = previous.then(action).finally(() => unanswered--);
  previous = sent.catch(() => {});
  return sent;
}

function describe({ type, modified, changes }: PendingMutation<any>) {
  const text = `“${modified.title ?? modified.body}”`;
  if (type !== "update") return `${type === "insert" ? "Add" : "Delete"} ${text}`;
  return "title" in changes ? `Rename to ${text}` : `Set ${text} to ${Object.values(changes).join(", ")}`;
}

const METHODS = { insert: "PUT", update: "PATCH", delete: "DELETE" };

export function send(mutation: PendingMutation<any>) {
  const { type, collection, key, changes } = mutation;
  return attempt(describe(mutation), () => inTurn(() => request(METHODS[type], `${collection.id}/${key}`, changes)));
}

export const save = ({ transaction }: { transaction: { mutations: PendingMutation<any>[] } }) => Promise.all(transaction.mutations.map(send));

addEventListener("beforeunload", (event) => (unanswered || failures.size) && event.preventDefault(), { signal: loggedOut });
