import { join } from "node:path";
import { build } from "esbuild";
import { root, tests } from "./paths.js";

/** Bundles JSX that imports the client by its package name, with React's development build and so with its warnings. */
export async function bundle(contents, options) {
  const entry = (name) => join(root, "client", `${name}.js`);
  const { outputFiles } = await build({
    stdin: { contents, loader: "jsx", resolveDir: tests },
    alias: { "jetbridge/react": entry("react"), "jetbridge/tanstack": entry("tanstack"), jetbridge: entry("jetbridge") },
    nodePaths: [join(tests, "node_modules")],
    jsx: "automatic",
    bundle: true,
    write: false,
    ...options,
  });
  return outputFiles[0].text;
}
