// Opening a connection: the choice of transport, and noticing when it is dead.

import { unavailable } from "./errors.js";
import { openSocket, readEventStream } from "./transports.js";

/** @import { ClientError } from "../jetbridge.js" */
/** @import { Context } from "./links.js" */
/** @import { Token } from "./requests.js" */
/** @import { Timer } from "./timing.js" */

/** How long a first socket may stay silent before Server-Sent Events are tried. */
const HANDSHAKE_SECONDS = 5;
const TICKS_PER_PING = 4;

/**
 * @typedef {object} Owner
 * @property {() => Promise<Token>} getToken
 * @property {() => string[]} identifiers Names the subscriptions for a request for Server-Sent Events.
 * @property {(text: string) => void} onFrame
 * @property {(error: ClientError, fallBack: boolean) => void} onLost `fallBack` says to try Server-Sent Events at once.
 * @property {() => void} onSteady The connection has lasted another ping interval.
 */

/** A link's connection. It can be opened again and again, but is only ever open once. */
export class Connection {
  overSSE = false;
  welcomed = false;
  /** @type {Token} */
  jwt;
  /** @type {((command: object) => void) | undefined} */
  send;
  heardAt = 0;
  /** It carries over to a replacement, so that steady replacing cannot hide a dead network. */
  silentTicks = 0;
  /** The failures since a connection last proved steady. */
  attempts = 0;
  #context;
  #path;
  #owner;
  #controller = new AbortController();
  /** @type {Timer} */
  #watchdog;
  /** @type {Timer} */
  #handshake;
  #socketHung = false;

  /**
   * @param {Context} context
   * @param {string} path
   * @param {Owner} owner
   */
  constructor(context, path, owner) {
    this.#context = context;
    this.#path = path;
    this.#owner = owner;
  }

  /** Aborted when the present connection ends. */
  get signal() {
    return this.#controller.signal;
  }

  close() {
    this.#controller.abort();
    clearInterval(this.#watchdog);
    clearInterval(this.#handshake);
    this.welcomed = false;
    this.send = undefined;
  }

  /**
   * @param {boolean} [sse] The transport, if it is not to be chosen afresh.
   * @param {Token} [known] A token that was fetched just now.
   */
  async open(sse, known) {
    const { base, sockets, options: { transport, pingSeconds } } = this.#context;
    const { signal } = (this.#controller = new AbortController());
    const auto = transport === "auto";
    this.overSSE = sse ?? (auto ? sockets.hang : transport === "sse");
    let heard = false;
    let steadyTicks = 0;

    /** @type {(message: string, cause?: unknown) => void} */
    const lost = (message, cause) => {
      if (signal.aborted) return;
      // Server-Sent Events have stopped working too, so the next try is a socket again.
      if (this.overSSE && !heard) sockets.set((this.#socketHung = false));
      this.#owner.onLost(unavailable(message, cause), auto && !heard && Boolean(this.send));
    };
    const onSilence = () => lost(`${base} has gone silent`);
    /** @param {unknown} [cause] */
    const onFailure = (cause) => lost(`no connection to ${base}`, cause);

    // Silence is counted in ticks, not in time: a hidden or busy page runs its timers late,
    // and a late timer says nothing about the connection.
    this.#watchdog = setInterval(() => {
      if (++this.silentTicks >= 2 * TICKS_PER_PING) {
        onSilence();
      } else if (this.welcomed && ++steadyTicks % TICKS_PER_PING === 0) {
        // Not at welcome: a bridge that accepts and then sends away must see the back-off grow.
        this.attempts = 0;
        this.#owner.onSteady();
      }
    }, (pingSeconds * 1000) / TICKS_PER_PING);

    const receiver = {
      signal,
      onFrame: (/** @type {string} */ text) => void (signal.aborted || this.#owner.onFrame(text)),
      onClose: () => onFailure(),
      onBytes: () => {
        if (signal.aborted) return;
        if (!heard) {
          clearInterval(this.#handshake);
          if (this.#socketHung) sockets.set(this.overSSE);
          this.#socketHung = false;
        }
        heard = true;
        this.silentTicks = 0;
        this.heardAt = Date.now();
      },
    };
    try {
      const jwt = await (known ?? this.#owner.getToken());
      if (signal.aborted) return;
      this.jwt = jwt;
      if (this.overSSE) return await readEventStream(this.#context, this.#path, jwt, this.#owner.identifiers(), receiver).catch(onFailure);
      // The handshake has ticks of its own, as the watchdog's are up to 15 s apart.
      let seconds = 0;
      if (auto) {
        this.#handshake = setInterval(() => {
          this.#socketHung = true;
          if (++seconds >= HANDSHAKE_SECONDS * (this.attempts + 1)) onSilence();
        }, 1000);
      }
      this.send = openSocket(this.#context, this.#path, jwt, receiver);
    } catch (cause) {
      lost(`cannot get a token or open a socket to ${base}`, cause);
    }
  }
}
