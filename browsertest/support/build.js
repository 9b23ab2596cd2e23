// Builds the bridge once for all test files, unless JETBRIDGE_BIN names one.
import { execFileSync } from "node:child_process";
import { binary, root } from "./paths.js";

if (!process.env.JETBRIDGE_BIN) execFileSync("go", ["build", "-o", binary, "."], { cwd: root, stdio: "inherit" });
