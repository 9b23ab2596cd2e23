// HTTP requests with the reader's credential.

import { check } from "./arguments.js";
import { failure, unavailable } from "./errors.js";
import { expectIdentity } from "./identity.js";
import { decodeEvents } from "./json.js";

/** @import { Filter, ReadOptions } from "../jetbridge.js" */
/** @import { Identity } from "./identity.js" */

/** @typedef {string | null | undefined} Token */
/** @typedef {ReturnType<typeof createRequests>} Requests */

/** @type {(parameters: object) => string} Leaves out those that are null or undefined. */
export const toQuery = (parameters) => `?${new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null))}`;

/**
 * @param {string | URL} url
 * @param {ReadOptions} options
 */
export const createRequests = (url, { token, parse, headers: extraHeaders }) => {
  const { origin, pathname } = new URL(url, globalThis.location?.href);
  const base = origin.replace(/^ws/, "http") + pathname.replace(/\/+$/, "");
  check(/^http/.test(base), "the address must start with http");
  check(!token || typeof token === "function", "token must be a function");
  check(!parse || typeof parse === "function", "parse must be a function");
  /** @type {Identity} */
  const user = {};
  /** @type {Token} */
  let lastToken;
  /** @type {Token} The last token that the bridge has said is this user's. */
  let confirmedToken;
  /** @type {Promise<unknown> | undefined} */
  let confirming;

  /** @param {boolean} [refresh] Whether a cached token will not do. */
  const getToken = async (refresh) => {
    // A page that had a token and now gives none has logged out.
    const checkWho = lastToken && expectIdentity(user);
    const jwt = await (refresh ? token?.({ refresh }) : token?.());
    const loggedOut = !jwt && checkWho && checkWho();
    if (loggedOut) throw loggedOut;
    return (lastToken = jwt);
  };

  /**
   * `personal` says that an anonymous caller might get another answer instead of a refusal, so cookies are tried first.
   * @type {(path: string, jwt: Token, init: RequestInit, personal?: boolean) => Promise<Response>}
   */
  const request = async (path, jwt, init, personal) => {
    const headers = { ...extraHeaders, ...init.headers, ...(jwt && { Authorization: `Bearer ${jwt}` }) };
    /** @param {RequestCredentials} [credentials] */
    const attempt = (credentials) => fetch(base + path, { ...init, headers, credentials, cache: "no-store" });
    if (jwt) return attempt();
    if (user.who) return attempt("include");
    // Cookies go to another origin only after a refusal, or if `personal`. A bridge that is open to all origins
    // allows none of them CORS with credentials, so the browser withholds its answer to such a request. That looks
    // like a bridge that has gone away, so after a failure the request is made once more in the default way.
    const first = !personal && (await attempt());
    return first && ![401, 403].includes(first.status) ? first : attempt("include").catch(() => attempt());
  };

  /**
   * Reads a route, and checks which user it was answered for. After a refusal, the error's `cause` is the bridge's problem document.
   * @type {(route: "state" | "history" | "head", filter: Partial<Filter>, parameters?: object, signal?: AbortSignal) => Promise<any>}
   */
  const readRoute = async (route, { topic, subject }, parameters, signal) => {
    const cannotRead = `cannot read the ${route} of ${topic ?? base}`;
    const checkWho = expectIdentity(user);
    const isHead = route === "head";
    // The subject is not in the path, which a proxy may rewrite. An empty `proof` asks for the answer's proof, and `renew` for its `who`.
    const path = `/${route}${isHead ? "" : `/${encodeURIComponent(/** @type {string} */ (topic))}`}${toQuery({ ...(isHead ? { topic } : { subject }), proof: "", renew: 1, ...parameters })}`;
    let jwt, response, text, body;
    try {
      jwt = await getToken();
      response = await request(path, jwt, { signal }, route === "history");
      if (jwt && response.status === 401) response = await request(path, (jwt = await getToken(true)), { signal });
      text = await response.text();
      body = JSON.parse(text);
    } catch (cause) {
      signal?.throwIfAborted();
      throw unavailable(cannotRead, cause);
    }
    const { ok, status } = response;
    // A credential check itself reads /head, so a refusal there must not start another.
    if (!isHead && [401, 403].includes(status)) user.onDoubt?.();
    if (!ok) throw failure(status === 401 ? "unauthorized" : [400, 403, 404, 413, 422].includes(status) ? "rejected" : "unavailable", `${cannotRead}: ${body.detail}`, body);
    const identityError = checkWho(body.who);
    if (identityError) throw identityError;
    confirmedToken = jwt;
    // Only a query's answer has `total`.
    if (!isHead) decodeEvents(body, text, parse, "total" in body);
    return body;
  };

  /** Resolves to whether the page's present credential is known to be this user's. Calls in one tick share the check. */
  const confirmUser = () => (confirming ??= Promise.resolve().then(async () => {
    confirming = undefined;
    const jwt = await getToken();
    return (jwt ? jwt === confirmedToken : !user.who) || readRoute("head", {});
  }).catch(() => false));

  return { base, user, getToken, request, readRoute, confirmUser };
};
