import { setTimeout as sleep } from "node:timers/promises";

/** Long enough for a heavily loaded machine. Only a failing test waits it out. */
export const PATIENCE_MS = 60_000;

/** Repeats `check` until it stops throwing, and returns its result. */
export async function eventually(check) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(25)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}
