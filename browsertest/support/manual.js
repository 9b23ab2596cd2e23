// The manual's code blocks. Call these with literals: a Go test looks for the calls, and fails for a block that nothing reads.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "./paths.js";

const read = (page) => readFileSync(join(root, page), "utf8");
const blocksOf = (markdown) => [...markdown.matchAll(/^```(\w*)\n(.*?)^```$/gms)].map(([, language, text]) => ({ language, text }));

/** The text of the page's first block that holds this. */
export function sample(page, holding) {
  const block = blocksOf(read(page)).find(({ text }) => text.includes(holding));
  assert.ok(block, `${page} has no code block with ${holding}`);
  return block.text;
}

/** The blocks under a heading of the second level, as `{ language, text }`. */
export const section = (page, heading) => blocksOf(read(page).split(`\n## ${heading}\n`)[1].split("\n## ")[0]);

/** A sample with the address of a test's bridge. */
export const at = (url, text) => text.replaceAll("127.0.0.1:8080", new URL(url).host);

/** Runs a sample with these names in scope, and returns the value of the expression `result`. */
export function run(text, scope, result = "undefined") {
  const AsyncFunction = (async () => {}).constructor;
  return new AsyncFunction(...Object.keys(scope), `${text}\nreturn ${result};`)(...Object.values(scope));
}
