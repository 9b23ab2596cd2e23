/** @import { ChildProcess } from "node:child_process" */

/** The processes that end with this one. */
export class Children {
  stopping = false;
  /** @type {Set<() => Promise<unknown>>} */
  #stops = new Set();

  /** @type {(child: ChildProcess, signal: NodeJS.Signals) => Promise<void>} Resolves when the child has ended. */
  add(child, signal) {
    const stop = () => (child.kill(signal), ended);
    /** @type {Promise<void>} */
    const ended = new Promise((resolve) => child.on("close", () => (this.#stops.delete(stop), resolve())));
    this.#stops.add(stop);
    return ended;
  }

  /** Ends them, newest first. */
  async stop() {
    this.stopping = true;
    for (const stop of [...this.#stops].reverse()) await stop();
  }
}
