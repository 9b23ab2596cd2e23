// The two carriers of the bridge's frames.

/** @import { Context } from "./links.js" */
/** @import { Token } from "./requests.js" */

/**
 * @typedef {object} Receiver
 * @property {AbortSignal} signal Ends the connection.
 * @property {(text: string) => void} onFrame
 * @property {() => void} onBytes
 * @property {() => void} onClose
 */

/**
 * Opens a socket, and returns the function that sends a command.
 * @type {(context: Context, path: string, jwt: Token, receiver: Receiver) => (command: object) => void}
 */
export const openSocket = ({ base, options }, path, jwt, { signal, onFrame, onBytes, onClose }) => {
  const Socket = /** @type {typeof WebSocket} */ (options.WebSocket);
  const socket = new Socket(`ws${base.slice(4)}${path}`, ["actioncable-v1-json", ...(jwt ? [`bearer.${jwt}`] : [])]);
  socket.onclose = socket.onerror = onClose;
  socket.onmessage = ({ data }) => {
    onBytes();
    onFrame(data);
  };
  signal.addEventListener("abort", () => socket.close());
  return (command) => socket.send(JSON.stringify(command));
};

/** @type {Record<string, string | undefined>} The `disconnect` reason for each code of a problem document. */
const REASONS = { unauthorized: "unauthorized", bad_origin: "unauthorized", revoked: "revoked", token_expired: "token_expired", invalid_request: "invalid_request", too_large: "invalid_request" };

/**
 * Reads Server-Sent Events, which carry a socket's frames. They take no commands, so the request names every subscription.
 * @type {(context: Context, path: string, jwt: Token, identifiers: string[], receiver: Receiver) => Promise<void>}
 */
export const readEventStream = async ({ requests }, path, jwt, identifiers, { signal, onFrame, onBytes, onClose }) => {
  const headers = { Accept: "text/event-stream", "Content-Type": "application/json" };
  const response = await requests.send(path, jwt, { method: "POST", headers, body: JSON.stringify(identifiers), signal }, true);
  if (!response.ok || !response.body) {
    const { code, detail } = await response.json();
    const reason = REASONS[code] ?? "unavailable";
    return onFrame(JSON.stringify({ type: "disconnect", reason, detail, reconnect: ["unavailable", "token_expired"].includes(reason) }));
  }
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    onBytes();
    const events = (unfinished + chunk.value).split("\n\n");
    unfinished = events.pop() ?? "";
    for (const event of events) {
      const lines = event.split("\n").filter((line) => line.startsWith("data:"));
      if (lines.length) onFrame(lines.map((line) => line.replace(/^data: ?/, "")).join("\n"));
    }
  }
  onClose();
};

/**
 * Remembers for the tab whether sockets to a bridge go unanswered, so that only its first page waits to find out.
 * @param {string} base
 */
export const createSocketMemory = (base) => {
  const key = `jetbridge:sse:${base}`;
  /** @type {(use: (storage: Storage) => unknown) => unknown} A page may be forbidden its storage, and Node has none. */
  const stored = (use) => {
    try {
      return use(sessionStorage);
    } catch {
      return undefined;
    }
  };
  return {
    hang: Boolean(stored((storage) => storage.getItem(key))),
    /** @param {boolean} hang */
    set(hang) {
      this.hang = hang;
      stored((storage) => (hang ? storage.setItem(key, "1") : storage.removeItem(key)));
    },
  };
};
