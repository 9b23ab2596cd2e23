import { install } from "@sinonjs/fake-timers";
import { connect } from "../../client/jetbridge.js";

/** A client on a fake clock whose sockets the test plays by hand, for orderings that a real bridge makes only by chance. */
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
      const { command, identifier } = JSON.parse(text);
      this.commands.push({ command, identifier, ...JSON.parse(identifier) });
    }

    close() {
      this.closed = true;
    }

    say(frame) {
      this.onmessage({ data: JSON.stringify(frame) });
    }
  }

  const client = connect("http://bridge.test/realtime", { WebSocket: Socket, ...options });
  return {
    client,
    clock,
    sockets,
    /** Lets time pass until the client has a socket that it has not closed, and returns that. */
    async socket() {
      // The first socket opens after a promise, not a timer.
      for (let turn = 0; turn < 3; turn++) await undefined;
      while (!sockets.length || sockets.at(-1).closed) {
        if (!clock.countTimers()) throw new Error("the client is not going to connect");
        clock.next();
        for (let turn = 0; turn < 3; turn++) await undefined;
      }
      return sockets.at(-1);
    },
    end() {
      client.close();
      clock.uninstall();
    },
  };
}
