// Requests to the app, and the login that they are made with.

export interface Login {
  id: string;
  name: string;
  tenant: string;
  bridge: string;
}

/** Who this page was made for. Only main.tsx sees it unset: it loads the tracker once there is a login. */
export let login: Login;

const ending = new AbortController();
/** Aborts when that login has ended, in this tab or another. */
export const loggedOut = ending.signal;

// The bridge cannot reach a tab whose connection is broken, so tabs tell each other.
const tabs = new BroadcastChannel("tracker-login");
tabs.onmessage = () => login && ending.abort();

export class Refusal extends Error {}

/** Rejects with a message for the user. After a `Refusal`, the same request would fail again. */
export async function request(method: string, path: string, body?: object): Promise<string> {
  const headers = { "Content-Type": "application/json", Login: login?.id ?? "" };
  const { status, text } = await fetch(`/api/${path}`, { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(10_000) })
    .then(async (response) => ({ status: response.status, text: await response.text() }))
    .catch(() => ({ status: 0, text: "" }));
  if (status === 401) ending.abort();
  if ([400, 401, 404, 413, 422].includes(status)) throw new Refusal(text);
  if (status < 200 || status > 299) throw new Error("the app does not answer");
  return text;
}

export async function findLogin(): Promise<Login | null> {
  return (login = JSON.parse(await request("GET", "login")));
}

async function changeLogin(method: string, body?: object) {
  await request(method, "login", body);
  tabs.postMessage("changed");
  if (login) ending.abort();
  location.replace("/");
}

export const logIn = (name: string) => changeLogin("POST", { name });
export const logOut = () => changeLogin("DELETE");
