import { useEffect, useState } from "react";
import { setParameter, useParameter } from "./address";
import { login } from "./api";
import { useSettling } from "./clicks";
import { issues } from "./live";
import { Byline, PRIORITIES, STATUSES, Select, TextForm } from "./parts";
import { type Filters, ORDERS, useIssues } from "./queries";
import type { Issue } from "./rows";

const CHOICES = {
  status: ["any", ...STATUSES] as Filters["status"][],
  priority: ["any", ...PRIORITIES] as Filters["priority"][],
  order: Object.keys(ORDERS) as Filters["order"][],
};

const NEXT = { open: ["Start", "started"], started: ["Finish", "done"], done: ["Reopen", "open"] } as const;

function add(title: string) {
  issues.insert({ id: crypto.randomUUID(), title, status: "open", priority: "normal", author: login.name, created_at: new Date().toISOString() });
}

export function IssueList({ selected }: { selected: string }) {
  const filters: Filters = {
    status: useParameter("status", CHOICES.status),
    priority: useParameter("priority", CHOICES.priority),
    order: useParameter("order", CHOICES.order),
    search: useParameter("search"),
  };
  const { data, isReady, isError, hasNextPage, isFetchingNextPage, fetchNextPage } = useIssues(filters);
  return (
    <section className="list">
      <TextForm label="New issue" verb="Add" maxLength={200} onSubmit={add} />
      <div className="filters">
        <Search value={filters.search} />
        <Select label="Status" value={filters.status} options={CHOICES.status} onChange={(value) => setParameter("status", value)} />
        <Select label="Priority" value={filters.priority} options={CHOICES.priority} onChange={(value) => setParameter("priority", value)} />
        <Select label="Sort" value={filters.order} options={CHOICES.order} onChange={(value) => setParameter("order", value)} />
      </div>
      <ul id="issues">
        {data.map((issue, index) => <Row key={issue.id} issue={issue} index={index} selected={issue.id === selected} />)}
      </ul>
      {!data.length && <p className="empty">{isError ? "The issues could not be loaded." : isReady ? "No issue matches." : "Loading…"}</p>}
      {hasNextPage && <button className="more" disabled={isFetchingNextPage} onClick={() => fetchNextPage()}>Load more</button>}
    </section>
  );
}

/** Searches once the typing pauses. */
function Search({ value }: { value: string }) {
  const [text, setText] = useState(value);
  useEffect(() => setText((typed) => (typed.trim() === value ? typed : value)), [value]);
  useEffect(() => {
    if (text.trim() === value) return;
    const timer = setTimeout(() => setParameter("search", text.trim()), 200);
    return () => clearTimeout(timer);
  }, [text, value]);
  return <input type="search" aria-label="Search" placeholder="Search titles" maxLength={100} value={text} onChange={({ target }) => setText(target.value)} />;
}

function Row({ issue, index, selected }: { issue: Issue; index: number; selected: boolean }) {
  const [verb, status] = NEXT[issue.status];
  const advance = () => issues.update(issue.id, (draft) => void (draft.status = status));
  return (
    <li aria-current={selected}>
      <span className={`status ${issue.status}`} role="img" aria-label={issue.status} title={issue.status} />
      <button className="open-issue" onClick={() => setParameter("issue", issue.id)}>
        <b>{issue.title}</b>
        <Byline {...issue} />
      </button>
      {issue.priority !== "normal" && <span className={`priority ${issue.priority}`}>{issue.priority}</span>}
      <button className="advance" ref={useSettling<HTMLButtonElement>(`${index} ${verb}`)} onClick={advance}>{verb}</button>
    </li>
  );
}
