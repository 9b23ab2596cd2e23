import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { findProgram } from "./paths.js";
import { launch, scratch } from "./process.js";
import { eventually } from "./wait.js";

/** Runs an nginx that serves the bridge under /realtime/ and strips that, which makes it decode and tidy the path. */
export async function strippingNginx(t, bridge) {
  const probe = createServer();
  await once(probe.listen(0, "127.0.0.1"), "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");

  const dir = scratch();
  writeFileSync(join(dir, "nginx.conf"), `
    daemon off; master_process off; pid nginx.pid; events {}
    http {
      access_log off;
      ${["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`).join(" ")}
      server {
        listen 127.0.0.1:${port};
        location /realtime/ {
          proxy_pass http://127.0.0.1:${bridge.port}/;
          proxy_http_version 1.1;
          proxy_set_header Host $http_host;
          proxy_set_header Upgrade $http_upgrade;
          proxy_set_header Connection $http_connection;
        }
      }
    }`);
  const nginx = launch(findProgram("nginx"), ["-p", dir, "-c", "nginx.conf", "-e", "stderr"]);
  t.after(() => nginx.kill());
  const url = `http://127.0.0.1:${port}/realtime`;
  await eventually(async () => assert.equal((await fetch(`${url}/readyz`)).status, 200, nginx.output()));
  return url;
}
