import { createCollection, createOptimisticAction } from "@tanstack/react-db";
import { connect } from "jetbridge";
import { jetbridgeCollectionOptions } from "jetbridge/tanstack";
import { loggedOut, login, request } from "./api";
import type { Comment, Issue } from "./rows";
import { save, send } from "./writes";

export const client = connect(login.bridge, { token: () => request("GET", "token") });
loggedOut.addEventListener("abort", client.close);

const table = <Row extends Issue | Comment>(topic: string) =>
  createCollection(jetbridgeCollectionOptions<Row, string>({
    id: topic, client, topic, subject: login.tenant, syncMode: "on-demand",
    onInsert: save, onUpdate: save,
  }));

export const issues = table<Issue>("issues");
export const comments = table<Comment>("comments");

export const deleteIssue = createOptimisticAction<string>({
  onMutate(id) {
    issues.delete(id);
    for (const comment of comments.toArray) if (comment.issue_id === id) comments.delete(comment.id);
  },
  async mutationFn(_, { transaction }) {
    await send(transaction.mutations[0]); // Postgres deletes the comments with their issue.
    await client.caughtUp({ signal: loggedOut });
  },
});
