// HTTP requests with the reader's credential.

import { failure, unavailable } from "./errors.js";
import { decodeEvents } from "./json.js";

/** @import { Filter, ReadOptions } from "../jetbridge.js" */
/** @import { Identity } from "./identity.js" */

/** @typedef {string | null | undefined} Token */

/** @type {(parameters: object) => string} Leaves out those that are null or undefined. */
export const toQuery = (parameters) => `?${new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null))}`;

/**
 * @param {string} base
 * @param {ReadOptions} options
 * @param {Identity} [identity]
 */
export const createRequests = (base, { token, parse, headers: extraHeaders }, identity) => {
  let needsCookies = false;
  let hadToken = false;

  /** @param {boolean} [refresh] Whether a cached token will not do. */
  const getToken = async (refresh) => {
    const verify = hadToken && identity?.expect();
    const jwt = await (refresh ? token?.({ refresh }) : token?.());
    const loggedOut = !jwt && verify && verify();
    if (loggedOut) throw loggedOut;
    hadToken = Boolean(jwt);
    return jwt;
  };

  /**
   * `personal` says that an anonymous caller might get another answer instead of a refusal, so cookies are tried first.
   * @type {(path: string, jwt: Token, init: RequestInit, personal?: boolean) => Promise<Response>}
   */
  const send = async (path, jwt, init, personal) => {
    const headers = { ...extraHeaders, ...init.headers, ...(jwt && { Authorization: `Bearer ${jwt}` }) };
    /** @param {RequestCredentials} credentials */
    const attempt = (credentials) => fetch(base + path, { ...init, headers, credentials, cache: "no-store" });
    const withCookies = async () => {
      const response = await attempt("include").catch(() => undefined);
      if (response?.ok) needsCookies = true;
      return response;
    };
    if (jwt) return attempt("same-origin");
    if (needsCookies || identity?.who) return attempt("include");
    const answered = personal && (await withCookies());
    if (answered) return answered;
    const first = await attempt("same-origin");
    if (![401, 403].includes(first.status)) return first;
    // Cookies cannot go to another origin unasked: a bridge that is open to all origins grants
    // none of them CORS with credentials, and the browser would withhold its answer. That looks
    // like a bridge that has gone away, so the refusal counts only if it is given again.
    return (await withCookies()) ?? attempt("same-origin");
  };

  /**
   * Reads a route, and checks whom it was answered for. The cause of a refusal is the bridge's problem document.
   * @type {(route: "state" | "history" | "head", filter: Partial<Filter>, parameters?: object, signal?: AbortSignal) => Promise<any>}
   */
  const read = async (route, { topic, subject }, parameters, signal) => {
    const what = `the ${route} of ${topic ?? base}`;
    const verify = identity?.expect();
    // The subject is not in the path, which a proxy may rewrite.
    const [path, target] = route === "head" ? ["", { topic }] : [`/${encodeURIComponent(String(topic))}`, { subject }];
    const url = `/${route}${path}${toQuery({ ...target, proof: "", renew: 1, ...parameters })}`;
    let response, text, body;
    try {
      const jwt = await getToken();
      response = await send(url, jwt, { signal }, route === "history");
      if (jwt && response.status === 401) response = await send(url, await getToken(true), { signal });
      text = await response.text();
      body = JSON.parse(text);
    } catch (cause) {
      throw unavailable(`cannot read ${what}`, cause);
    }
    if (route !== "head" && [401, 403].includes(response.status)) identity?.onRefusal();
    if (!response.ok) throw failure([400, 403, 404, 413, 422].includes(response.status) ? "rejected" : "unavailable", `cannot read ${what}: ${body.detail}`, body);
    const changed = verify?.(body.who);
    if (changed) throw changed;
    try {
      if (body.events) decodeEvents(body, text, parse, "total" in body);
    } catch (cause) {
      throw failure("parse_failed", `cannot parse ${what}`, cause);
    }
    return body;
  };

  /** @type {typeof read} A read for the page's own code, which is not retried. */
  const readOnce = (route, filter, parameters, signal) => read(route, filter, parameters, signal).catch((error) => {
    signal?.throwIfAborted();
    throw error.cause?.status === 401 ? Object.assign(error, { code: "unauthorized" }) : error;
  });

  return { getToken, send, read, readOnce };
};

/** @typedef {ReturnType<typeof createRequests>} Requests */
