import { useLiveQuery } from "@tanstack/react-db";
import { JetbridgeProvider, useLiveState, usePresence } from "jetbridge/react";
import { useParameter } from "./address";
import { logOut, login } from "./api";
import { useSettling } from "./clicks";
import { IssueList } from "./IssueList";
import { IssuePanel } from "./IssuePanel";
import { client } from "./live";
import { Avatar } from "./parts";
import { type Failure, attempt, failures } from "./writes";

const PHASES = { loading: "Connecting…", live: "Live", incomplete: "Syncing…", stale: "Reconnecting…", failed: "No access" };

export function Tracker() {
  const id = useParameter("issue");
  return (
    <JetbridgeProvider client={client}>
      <Header />
      <main className="tracker">
        <IssueList selected={id} />
        {id && <IssuePanel key={id} id={id} />}
      </main>
      <Failures />
    </JetbridgeProvider>
  );
}

function Header() {
  const { phase, total } = useLiveState({ topic: "issues", subject: login.tenant, limit: 1, count: true });
  const online = usePresence({ topic: "online", subject: login.tenant }).entities.map(({ value }) => value.identity);
  return (
    <header data-phase={phase}>
      <h1>{login.tenant}</h1>
      <small id="total">{total !== undefined && `${total.toLocaleString()} issues`}</small>
      <span id="phase" role="status">{PHASES[phase]}</span>
      <ul id="online" aria-label="Online">
        {online.sort().map((name) => <li key={name} title={`${name} is online`}><Avatar name={name} /><span>{name}</span></li>)}
      </ul>
      <button onClick={() => attempt("Log out", logOut).catch(() => {})}>Log out {login.name}</button>
    </header>
  );
}

function Failures() {
  const { data } = useLiveQuery((q) => q.from({ failure: failures }).orderBy(({ failure }) => failure.at));
  return <ul id="failures" role="alert">{data.map((failure, index) => <FailureRow key={failure.id} {...failure} place={data.length - index} />)}</ul>;
}

function FailureRow({ id, text, retry, place }: Failure & { place: number }) {
  return (
    <li>
      <span>{text}</span>
      <div ref={useSettling<HTMLDivElement>(place)}>
        {retry && <button onClick={() => (failures.delete(id), retry().catch(() => {}))}>Retry</button>}
        <button onClick={() => failures.delete(id)}>Dismiss</button>
      </div>
    </li>
  );
}
