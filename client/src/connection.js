// One connection: the choice of its transport, and noticing when it is dead.

import { unavailable } from "./errors.js";
import { openSocket, readEventStream, socketsHang } from "./transports.js";
import { HANDSHAKE_SECONDS, TICKS_PER_SECOND } from "./limits.js";

/** @import { ClientError } from "../jetbridge.js" */
/** @import { Context } from "./links.js" */
/** @import { Token } from "./requests.js" */

/**
 * What each connection of a link (see link.js) hands on to the next.
 * @typedef {object} Health
 * @property {number} attempts The failures since a connection last stayed up for a whole ping interval.
 * @property {number} silentTicks The watchdog's ticks since bytes last came. The count carries over, so that replacing connections often cannot hide a dead network.
 * @property {number} heardAt When bytes last came.
 * @property {boolean} [socketHung] Whether a socket has gone unanswered since bytes last came.
 */

/**
 * @typedef {object} Connection
 * @property {AbortSignal} signal It is aborted when the connection ends.
 * @property {boolean} [overSSE] Whether it uses Server-Sent Events. `openConnection` chooses, unless this is already set.
 * @property {Token} [jwt] `openConnection` fetches it, unless it is already set.
 * @property {(command: object) => void} [sendCommand] Set once a socket has been made. Server-Sent Events have none.
 * @property {() => Promise<Token>} getToken
 * @property {() => string[]} identifiers Names the subscriptions for a request for Server-Sent Events.
 * @property {(text: string) => void} onFrame
 * @property {(error: ClientError, fallBack: unknown) => void} onLost `fallBack` says to try Server-Sent Events at once.
 * @property {(pingIntervalPassed: boolean) => void} onTick Twice a second once bytes have come.
 */

/** @type {(context: Context, path: string, health: Health, connection: Connection) => Promise<void>} */
export const openConnection = async (context, path, health, connection) => {
  const { base, transport, pingSeconds } = context;
  const { signal } = connection;
  const overSSE = (connection.overSSE ??= transport === "sse" || (transport === "auto" && socketsHang(base)));
  const ticksPerPing = TICKS_PER_SECOND * pingSeconds;
  /** Whether any bytes have come on this connection. */
  let heard = false;
  let handshakeTicks = 0;
  let ticks = 0;
  /** Whether this is a socket that has never answered, and Server-Sent Events may be tried instead. */
  const mayFallBack = () => transport === "auto" && !heard && connection.sendCommand;

  /** @type {(message: string, cause?: unknown) => void} */
  const lost = (message, cause) => {
    if (signal.aborted) return;
    // Server-Sent Events do not work either, so the next try is a socket again.
    if (overSSE && !heard) socketsHang(base, (health.socketHung = false));
    connection.onLost(unavailable(message, cause), mayFallBack());
  };
  /** @param {unknown} [cause] */
  const onClose = (cause) => lost(`cannot connect to ${base}`, cause);

  /** @param {string} [text] */
  const receive = (text) => {
    if (signal.aborted) return;
    // A socket went unanswered before. If these bytes came by Server-Sent Events, sockets hang on this network; otherwise they work.
    if (health.socketHung) socketsHang(base, Boolean(overSSE));
    heard = true;
    health.socketHung = false;
    health.silentTicks = 0;
    health.heardAt = Date.now();
    if (text) connection.onFrame(text);
  };

  // Silence is counted in ticks, not in time: a hidden or busy page runs its timers late,
  // and a late timer says nothing about the connection.
  const watchdog = setInterval(() => {
    const unanswered = mayFallBack() && ++handshakeTicks >= TICKS_PER_SECOND * HANDSHAKE_SECONDS * (health.attempts + 1);
    if (unanswered || ++health.silentTicks >= 2 * ticksPerPing) {
      health.socketHung = Boolean(mayFallBack());
      lost(`${base} has gone silent`);
    } else if (heard) {
      connection.onTick(++ticks % ticksPerPing === 0);
    }
  }, 1000 / TICKS_PER_SECOND);
  signal.addEventListener("abort", () => clearInterval(watchdog));

  try {
    const jwt = (connection.jwt ??= await connection.getToken());
    if (signal.aborted) return;
    if (overSSE) onClose(await readEventStream(context, path, jwt, signal, receive, connection.identifiers()));
    else connection.sendCommand = openSocket(context, path, jwt, signal, receive, onClose);
  } catch (cause) {
    onClose(cause);
  }
};
