import { eq, ilike, useLiveInfiniteQuery, useLiveQuery } from "@tanstack/react-db";
import { comments, issues } from "./live";
import type { Issue } from "./rows";

export const ORDERS = { newest: ["created_at", "desc"], oldest: ["created_at", "asc"], title: ["title", "asc"] } as const;

export interface Filters {
  status: Issue["status"] | "any";
  priority: Issue["priority"] | "any";
  search: string;
  order: keyof typeof ORDERS;
}

export const useIssues = ({ status, priority, search, order }: Filters) =>
  useLiveInfiniteQuery((q) => {
    let query = q.from({ issue: issues });
    if (status !== "any") query = query.where(({ issue }) => eq(issue.status, status));
    if (priority !== "any") query = query.where(({ issue }) => eq(issue.priority, priority));
    if (search) query = query.where(({ issue }) => ilike(issue.title, `%${search}%`));
    const [column, direction] = ORDERS[order];
    return query.orderBy(({ issue }) => issue[column], { direction, nulls: "last" });
  }, { pageSize: 50 });

export const useIssue = (id: string) =>
  useLiveQuery((q) => q.from({ issue: issues }).where(({ issue }) => eq(issue.id, id)).findOne());

export const useComments = (id: string) =>
  useLiveQuery((q) => q.from({ comment: comments }).where(({ comment }) => eq(comment.issue_id, id)).orderBy(({ comment }) => comment.created_at));
