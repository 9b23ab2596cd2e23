import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { findLogin, loggedOut, login } from "./api";
import { LoginPage, Notice } from "./Login";

const root = createRoot(document.getElementById("root")!);

async function start() {
  if (!(await findLogin())) return root.render(<LoginPage />);
  const { Tracker } = await import("./Tracker");
  if (!loggedOut.aborted) root.render(<StrictMode><Tracker /></StrictMode>);
}

// This leaves nothing for the next user to read or press.
loggedOut.addEventListener("abort", () => root.render(<Notice>You are no longer logged in as {login.name}.</Notice>));
start().catch(() => root.render(<Notice>The app does not answer.</Notice>));
