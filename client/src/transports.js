// The two transports of the bridge's frames: a WebSocket, and Server-Sent Events.

/** @import { Context } from "./links.js" */
/** @import { Token } from "./requests.js" */

/** @typedef {(text?: string) => void} Receiver It is called with each frame. A call with no text says only that bytes have come. */

/**
 * Opens a socket, and returns the function that sends a command.
 * @type {(context: Context, path: string, jwt: Token, signal: AbortSignal, receive: Receiver, onClose: () => void) => (command: object) => void}
 */
export const openSocket = ({ base, WebSocket: Socket }, path, jwt, signal, receive, onClose) => {
  const socket = new /** @type {typeof WebSocket} */ (Socket)(`ws${base.slice(4)}${path}`, ["actioncable-v1-json", ...(jwt ? [`bearer.${jwt}`] : [])]);
  socket.onclose = socket.onerror = onClose;
  socket.onmessage = ({ data }) => receive(data);
  signal.addEventListener("abort", () => socket.close());
  return (command) => socket.send(JSON.stringify(command));
};

/** @type {Record<string, string | undefined>} Maps a problem document's code to its `disconnect` reason, where the two differ. */
const REASONS = { bad_origin: "unauthorized", too_large: "invalid_request" };

/**
 * Reads Server-Sent Events, which carry a socket's frames. They take no commands, so the request names every subscription.
 * @type {(context: Context, path: string, jwt: Token, signal: AbortSignal, receive: Receiver, identifiers: string[]) => Promise<void>}
 */
export const readEventStream = async ({ request }, path, jwt, signal, receive, identifiers) => {
  const headers = { Accept: "text/event-stream", "Content-Type": "application/json" };
  const response = await request(path, jwt, { method: "POST", headers, body: JSON.stringify(identifiers), signal }, true);
  if (!response.ok) {
    const { code = "unavailable", detail } = await response.json();
    const reason = REASONS[code] ?? code;
    return receive(JSON.stringify({ type: "disconnect", reason, detail, reconnect: !["unauthorized", "revoked", "invalid_request"].includes(reason) }));
  }
  const reader = /** @type {NonNullable<Response["body"]>} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk; (chunk = (await reader.read()).value); ) {
    const events = (unfinished + chunk).split("\n\n");
    unfinished = /** @type {string} */ (events.pop());
    receive();
    for (const event of events) receive(event.split("\n").flatMap((line) => /^data: ?(.*)/s.exec(line)?.[1] ?? []).join("\n"));
  }
};

/**
 * Remembers for the tab whether sockets to a bridge go unanswered, so that only its first page waits to find out.
 * @type {(base: string, hang?: boolean) => boolean | undefined} Without `hang`, it only returns what is remembered.
 */
export const socketsHang = (base, hang) => {
  const key = `jetbridge: ${base}`;
  try {
    if (hang) sessionStorage[key] = "sse";
    if (hang === false) delete sessionStorage[key];
    return key in sessionStorage;
  } catch {
    // A page may be forbidden its storage, and Node has none.
  }
};
