// The bridge's HTTP routes.

/** The bridge's address, with its base path. */
export const base = new URL("..", import.meta.url);

/** Held in memory only: the console may share its origin, and so its storage, with an app. */
export const credentials = { key: "", token: "" };

const TIMEOUT_MS = 10_000;

/** An answer of the bridge other than success. */
export class Problem extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/**
 * Calls a route with the API key, if one was entered, and returns its JSON.
 * @type {(path: string, request?: { method?: string, body?: string, headers?: Record<string, string> }) => Promise<any>}
 */
export async function call(path, request = {}) {
  const headers = new Headers(request.headers);
  if (credentials.key) headers.set("Authorization", `Bearer ${credentials.key}`);
  /** @param {unknown} cause */
  const noAnswer = (cause) => Promise.reject(new Error("the bridge does not answer", { cause }));
  const response = await fetch(new URL(path, base), { ...request, headers, cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(noAnswer);
  if (response.ok) return response.json().catch(noAnswer);
  if (response.status === 401 && headers.has("Authorization")) throw new Problem(401, "the bridge does not know this API key; check it under Credentials");
  if (response.status === 401) throw new Problem(401, "this needs the API key; enter it under Credentials");
  // A proxy in front of the bridge does not answer with problem documents.
  const { detail = `the answer was ${response.status}` } = await response.json().catch(() => ({}));
  throw new Problem(response.status, detail);
}

/**
 * Runs `step` now, and again `ms` after each time it has finished, while the page is visible.
 * @type {(step: () => Promise<void>, ms: number, signal: AbortSignal) => Promise<void>}
 */
export async function poll(step, ms, signal) {
  while (!signal.aborted) {
    if (!document.hidden) await step();
    await new Promise((resolve) => setTimeout(resolve, ms));
  }
}
