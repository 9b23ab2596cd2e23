// TypeScript types, made from a bridge's catalog by the real generator.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { ORDERS, serve } from "./support/bridge.js";
import { sample } from "./support/manual.js";
import { root, tests } from "./support/paths.js";
import { scratch } from "./support/process.js";

const command = sample("docs/page.md", "json2ts");
const program = sample("docs/page.md", "StateProtocolMessage");

const types = {
  order: {
    type: "object",
    required: ["total"],
    properties: { total: { type: "number" }, lines: { type: "array", items: { $ref: "#/components/schemas/Line" } } },
    components: { schemas: { Line: { type: "object", required: ["sku"], properties: { sku: { type: "string" } } } } },
  },
  // As TypeBox writes a recursive type and a tuple.
  "menu/entry": {
    $id: "T0",
    type: "object",
    required: ["name", "children", "at"],
    properties: {
      name: { type: "string" },
      children: { type: "array", items: { $ref: "T0" } },
      at: { type: "array", items: [{ type: "number" }, { type: "number" }], additionalItems: false, minItems: 2, maxItems: 2 },
    },
  },
  count: { type: "integer" },
  note: {},
};

const PROGRAM = `
import type { StateProtocolMessage } from "./orders.js";

export function read(message: StateProtocolMessage): string | number | undefined {
  switch (message.type) {
    case "order":
      // @ts-expect-error The total is a number.
      message.value?.total satisfies string | undefined;
      return message.value?.lines?.[0].sku ?? message.value?.total;
    case "menu/entry":
      return message.value?.children[0].children[0].name;
    case "count":
      return message.value;
    case "note":
      // @ts-expect-error A note may be anything.
      return message.value;
    case undefined:
      return message.headers.control;
    default:
      return message satisfies never;
  }
}

export const messages: StateProtocolMessage[] = [
  { type: "order", key: "1", value: { total: 1 }, headers: { operation: "insert" } },
  { type: "menu/entry", key: "1", value: { name: "tea", children: [], at: [1, 2] }, headers: { operation: "update" } },
  { type: "order", key: "1", headers: { operation: "delete" } },
  { headers: { control: "reset" } },
  // @ts-expect-error The value is that of another type.
  { type: "order", key: "1", value: 7, headers: { operation: "insert" } },
  // @ts-expect-error The topic has no such type.
  { type: "invoice", key: "1", headers: { operation: "delete" } },
];
`;

const UPSERT = `messages.push({ type: "count", key: "1", value: 1, headers: { operation: "upsert", from: "ann" } });`;

for (const lenient of [false, true]) {
  test(`the manual's command gives a union by type, which the client takes and tsc --strict checks (lenient: ${lenient})`, async (t) => {
    const bridge = await serve(t, { topics: [{ ...ORDERS, types, lenient }] });
    const cwd = scratch();
    const env = { ...process.env, PATH: join(tests, "node_modules", ".bin") + delimiter + process.env.PATH };
    const run = (script) => promisify(execFile)("sh", ["-c", script], { cwd, env }).catch((error) => assert.fail(`${error}${error.stdout}`));

    await run(command.replace("http://127.0.0.1:8080", bridge.url).replace("npx json2ts", "json2ts"));
    writeFileSync(join(cwd, "package.json"), JSON.stringify({ type: "module" }));
    writeFileSync(join(cwd, "program.ts"), PROGRAM + (lenient ? UPSERT : `// @ts-expect-error The topic is strict.\n${UPSERT}`));
    writeFileSync(join(cwd, "sample.ts"), program.replace('"jetbridge"', JSON.stringify(join(root, "client", "jetbridge.js"))));
    await run("tsc --strict --noEmit --module nodenext --target es2022 program.ts sample.ts");
  });
}
