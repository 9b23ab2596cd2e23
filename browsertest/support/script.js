import { setImmediate as turn } from "node:timers/promises";
import { install } from "@sinonjs/fake-timers";
import { connect } from "../../client/jetbridge.js";

const parseCommand = ({ identifier = "{}", ...rest }) => ({ ...rest, identifier, ...JSON.parse(identifier) });

/**
 * A client on a fake clock whose connections the test plays by hand, for orderings that a real bridge makes only
 * by chance. A request for Server-Sent Events looks like a socket that has sent its subscriptions, except that the
 * client hears what it says only after `turn`.
 */
export function scripted(options) {
  const clock = install({ toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval", "Date"] });
  const sockets = [];

  class Socket {
    commands = [];
    closed = false;

    constructor(url, protocols) {
      Object.assign(this, { url, protocols });
      sockets.push(this);
    }

    send(text) {
      this.commands.push(parseCommand(JSON.parse(text)));
    }

    close() {
      this.closed = true;
    }

    say(frame) {
      this.onmessage({ data: JSON.stringify(frame) });
    }
  }

  const realFetch = globalThis.fetch;
  const streaming = options?.transport && options.transport !== "websocket";
  if (streaming) {
    globalThis.fetch = async (url, { body, headers, signal }) => {
      const socket = { url, headers, closed: false, commands: JSON.parse(body).map((identifier) => parseCommand({ command: "subscribe", identifier })) };
      signal.addEventListener("abort", () => (socket.closed = true));
      sockets.push(socket);
      const attach = (controller) => {
        socket.write = (bytes) => controller.enqueue(bytes);
        socket.say = (frame) => socket.write(Buffer.from(`data: ${JSON.stringify(frame)}\n\n`));
        socket.onclose = () => controller.close();
      };
      return { ok: true, status: 200, body: new ReadableStream({ start: attach }) };
    };
  }

  const client = connect("http://bridge.test/realtime", { WebSocket: Socket, transport: "websocket", ...options });
  return {
    client,
    clock,
    sockets,
    /** Lets every pending promise settle. */
    turn,
    /** Lets time pass until the client has a socket that it has not closed, and returns that. */
    async socket() {
      await turn();
      while (!sockets.length || sockets.at(-1).closed) {
        if (!clock.countTimers()) throw new Error("the client is not going to connect");
        clock.next();
        await turn();
      }
      return sockets.at(-1);
    },
    end() {
      client.close();
      clock.uninstall();
      if (streaming) globalThis.fetch = realFetch;
    },
  };
}

/** Starts a scripted client for one test, with shorthands for the bridge's side. */
export function start(t, options) {
  const script = scripted(options);
  t.after(script.end);
  return {
    ...script,
    async welcome(epoch = "one", more = {}) {
      const socket = await script.socket();
      socket.say({ type: "welcome", epoch, ...more });
      await turn();
      return socket;
    },
    /** Says that these subscriptions have caught up, sends a commit, and lets the stores show it. */
    async commit(socket, cursor, ...indexes) {
      for (const index of indexes) socket.say({ identifier: socket.commands.at(index).identifier, type: "caught_up" });
      socket.say({ type: "commit", cursor, proof: `proof of ${cursor}` });
      await script.clock.tickAsync(16);
    },
    /** Subscribes, and returns the list of what the handlers are told. */
    follow(from, handlers) {
      const told = [];
      script.client.subscribe({ topic: "orders", ...from }, {
        onEvent: ({ id }) => told.push(id),
        onTruncated: ({ head }) => told.push(`truncated ${head}`),
        onError: ({ code }) => told.push(code),
        ...handlers,
      });
      return told;
    },
  };
}

export const tell = (socket, index, ...messages) => messages.forEach((message) => socket.say({ identifier: socket.commands.at(index).identifier, message }));
export const refuse = (socket, index, code, more) => socket.say({ identifier: socket.commands.at(index).identifier, type: "reject_subscription", code, reason: "in any words", ...more });
export const subscribed = (head, truncated = false) => ({ type: "subscribed", head, truncated });
export const sinces = (socket) => socket.commands.filter(({ command }) => command === "subscribe").map(({ since }) => since);
export const answer = (status, body) => ({ status, ok: status === 200, text: async () => JSON.stringify(body) });
export const EMPTY = { cursor: 7, epoch: "one", complete: true, events: [] };
