// The tracker's guide shows the example's own code.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { section } from "./support/manual.js";
import { root } from "./support/paths.js";

const steps = [
  section("docs/tracker.md", "1. The tables"),
  section("docs/tracker.md", "2. The bridge"),
  section("docs/tracker.md", "3. The login"),
  section("docs/tracker.md", "4. The writes"),
  section("docs/tracker.md", "5. The row types"),
  section("docs/tracker.md", "6. Live data and writes"),
  section("docs/tracker.md", "7. Presence, the count and the status"),
];
const unindented = (code) => `\n${code.replace(/^ +/gm, "")}`;

test("each block of the guide is in the file that its first line names", () => {
  assert.ok(steps.every((blocks) => blocks.length));
  for (const { text } of steps.flat()) {
    const [, file, code] = text.match(/^\S+ (\S+)\n(.+)$/s);
    assert.ok(unindented(readFileSync(join(root, "examples", "tracker", file), "utf8")).includes(unindented(code)), `${file} does not have:\n${code}`);
  }
});

test("the code for live data and writes fits on one screen", () => {
  const lines = steps[5].map(({ text }) => text).join("").trimEnd().split("\n");
  assert.ok(lines.length <= 50, `it has ${lines.length} lines`);
});
