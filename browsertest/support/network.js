import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { eventually } from "./wait.js";

/** A TCP relay with one lasting address in front of a bridge, which can fail as networks do. */
export async function relay(t, bridge) {
  const links = new Set();
  let down = false;
  let allowance = Infinity;
  let stalls = false;

  const server = createServer((near) => {
    if (down) return near.destroy();
    const far = connect(bridge.port, "127.0.0.1");
    const link = { near, far, silent: false };
    links.add(link);
    near.on("data", (bytes) => link.silent || far.write(bytes));
    far.on("data", (bytes) => {
      if (link.silent) return;
      near.write(bytes.subarray(0, allowance));
      if ((allowance -= bytes.length) > 0) return;
      allowance = Infinity;
      link.silent = stalls;
      far.destroy();
    });
    far.on("close", () => link.silent || near.end());
    near.on("close", () => {
      far.destroy();
      links.delete(link);
    });
    // Resets are what these tests cause, and "close" follows each.
    for (const socket of [near, far]) socket.on("error", () => {});
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const cut = () => links.forEach(({ near }) => near.destroy());
  t.after(() => {
    server.close();
    cut();
  });
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    cut,
    /** Cuts every connection and refuses new ones. */
    down() {
      down = true;
      cut();
    },
    /** Accepts connections again. With a number, the one that passes so many bytes is cut there. */
    up(bytes = Infinity) {
      down = false;
      allowance = bytes;
      stalls = false;
    },
    /**
     * As `up`, but the cut waits until `arrived` resolves. A browser may drop what it has buffered
     * of a response that breaks off, so an immediate cut can look like one at the very start.
     */
    async cutAfter(bytes, arrived) {
      down = false;
      allowance = bytes;
      stalls = true;
      await arrived();
      await eventually(() => assert.equal(allowance, Infinity));
      cut();
    },
    /** Reads nothing from the bridge for a while, as a slow reader would. */
    stall(ms) {
      for (const { far } of links) {
        far.pause();
        setTimeout(() => far.resume(), ms);
      }
    },
    /** Leaves the present connections open, with nothing passing either way. */
    silence: () => links.forEach((link) => (link.silent = true)),
  };
}
