import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";

export const tests = resolve(import.meta.dirname, "..");
export const root = resolve(tests, "..");
export const binary = resolve(process.env.JETBRIDGE_BIN || join(tests, "node_modules", ".cache", "jetbridge"));

/** Returns the path of a program that goes by one of these names. */
export function findProgram(...names) {
  const found = process.env.PATH.split(delimiter).flatMap((dir) => names.map((name) => join(dir, name))).find(existsSync);
  assert.ok(found, `these tests need ${names[0]} on PATH`);
  return found;
}

export const findChromium = () => findProgram("chromium", "chromium-browser", "google-chrome");
