import { join, resolve } from "node:path";

export const tests = resolve(import.meta.dirname, "..");
export const root = resolve(tests, "..");
export const binary = resolve(process.env.JETBRIDGE_BIN || join(tests, "node_modules", ".cache", "jetbridge"));
