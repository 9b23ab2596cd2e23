import { useState } from "react";
import { setParameter } from "./address";
import { login } from "./api";
import { comments, deleteIssue, issues } from "./live";
import { Avatar, Byline, PRIORITIES, STATUSES, Select, TextForm } from "./parts";
import { useComments, useIssue } from "./queries";
import type { Issue } from "./rows";

export function IssuePanel({ id }: { id: string }) {
  const { data: issue, isReady } = useIssue(id);
  const { data: thread } = useComments(id);
  const comment = (body: string) => comments.insert({ id: crypto.randomUUID(), issue_id: id, body, author: login.name, created_at: new Date().toISOString() });
  return (
    <aside aria-label="Issue">
      <button className="close" aria-label="Close" onClick={() => setParameter("issue", "")}>×</button>
      {issue ? <Details issue={issue} /> : <p className="empty">{isReady ? "This issue has been deleted." : "Loading…"}</p>}
      <ul id="comments">
        {thread.map((row) => <li key={row.id}><Avatar name={row.author} /><div><Byline {...row} /><p>{row.body}</p></div></li>)}
      </ul>
      {/* The form outlasts the issue, so that a deletion takes nobody's half-written text. */}
      <TextForm label="New comment" verb="Comment" maxLength={2000} onSubmit={comment} />
    </aside>
  );
}

function Details({ issue }: { issue: Issue }) {
  const [renaming, setRenaming] = useState(false);
  const change = (changes: Partial<Issue>) => issues.update(issue.id, (draft) => void Object.assign(draft, changes));
  const remove = () => confirm(`Delete “${issue.title}” and its comments?`) && deleteIssue(issue.id);
  return (
    <>
      {renaming ? (
        <TextForm label="Title" verb="Save" maxLength={200} initial={issue.title} onSubmit={(title) => (change({ title }), setRenaming(false))}>
          <button type="button" onClick={() => setRenaming(false)}>Cancel</button>
        </TextForm>
      ) : <h2>{issue.title}</h2>}
      <Byline {...issue} />
      <div className="filters">
        <Select label="Status" value={issue.status} options={STATUSES} onChange={(status) => change({ status })} />
        <Select label="Priority" value={issue.priority} options={PRIORITIES} onChange={(priority) => change({ priority })} />
        <button onClick={() => setRenaming(true)}>Rename</button>
        <button className="danger" onClick={remove}>Delete</button>
      </div>
    </>
  );
}
