import { type ReactNode, useState } from "react";
import { logIn } from "./api";
import { Avatar } from "./parts";

const USERS = { acme: ["ann", "bob"], globex: ["kim"] };

export function LoginPage() {
  const [error, setError] = useState<Error>();
  return (
    <main className="card">
      <h1>Tracker</h1>
      <p>Choose who to be. Each tenant sees only its own issues.</p>
      {Object.entries(USERS).flatMap(([tenant, names]) => names.map((name) => (
        <button key={name} className="user" onClick={() => logIn(name).catch(setError)}>
          <Avatar name={name} /> {name} <small>at {tenant}</small>
        </button>
      )))}
      {error && <p role="alert">You are not logged in: {error.message}.</p>}
    </main>
  );
}

export const Notice = ({ children }: { children: ReactNode }) => <main className="card"><p>{children} <a href="/">Continue</a></p></main>;
