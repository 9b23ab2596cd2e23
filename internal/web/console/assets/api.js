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

/** @typedef {{ method?: string, body?: string, headers?: Record<string, string> }} Request */

/**
 * Calls a route with a bearer token, unless that is empty, and returns the text of its answer.
 * @type {(path: string, bearer: string, request?: Request) => Promise<string>}
 */
export async function fetchText(path, bearer, request = {}) {
  const headers = { ...request.headers, ...(bearer && { Authorization: `Bearer ${bearer}` }) };
  /** @param {unknown} cause */
  const noAnswer = (cause) => Promise.reject(new Error("the bridge does not answer", { cause }));
  const response = await fetch(new URL(path, base), { ...request, headers, cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(noAnswer);
  if (response.ok) return response.text().catch(noAnswer);
  // A proxy in front of the bridge does not answer with problem documents.
  const { detail = `the answer was ${response.status}` } = await response.json().catch(() => ({}));
  throw new Problem(response.status, detail);
}

/**
 * Calls a route with the API key, if one was entered, and returns its JSON.
 * @type {(path: string, request?: Request) => Promise<any>}
 */
export async function call(path, request) {
  const { key } = credentials;
  try {
    return JSON.parse(await fetchText(path, key, request));
  } catch (error) {
    if (!(error instanceof Problem) || error.status !== 401) throw error;
    throw new Problem(401, key ? "the bridge does not know this API key; check it under Credentials" : "this needs the API key; enter it under Credentials");
  }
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
