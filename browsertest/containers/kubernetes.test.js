// Podman makes the pods, with their settings, secrets and security contexts. It has no Services, probes
// or disruption budgets, so these tests go to each pod's address and ask the probes' paths themselves.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { eventually } from "../support/wait.js";
import { ROOT, order, sh } from "./shell.js";

const KEY = randomUUID();
const NODES = ["n0", "n1", "n2"];

before(async () => {
  await sh("podman network create cluster");
  await sh(`echo '${JSON.stringify({ "api-key": btoa(KEY), "jwt-secret": btoa(randomUUID()) })}' | podman secret create jetbridge -`);
  const [nats, busybox] = await Promise.all(["nats", "busybox"].map((name) => sh(`podman images --format '{{.ID}}' ${name}`)));
  const routes = NODES.map((node) => `nats://${node}:6222`).join();
  for (const node of NODES) {
    await sh(`podman run --detach --name ${node} --network cluster --network-alias nats ${nats} ` +
      `nats-server --js --name ${node} --cluster_name c --cluster nats://0.0.0.0:6222 --routes ${routes}`);
  }
  // The stand-in for the app knows one session.
  const answer = JSON.stringify({ identity: "ann", grants: ["orders"] });
  const script = `status="401 Unauthorized"
    while read -r line && [ \${#line} -gt 1 ]; do case $line in *session=ann*) status="200 OK" ;; esac; done
    printf 'HTTP/1.1 %s\\r\\nContent-Length: ${answer.length}\\r\\nConnection: close\\r\\n\\r\\n${answer}' "$status"
    cat >/dev/null`;
  const cwd = await sh("mktemp -d");
  writeFileSync(join(cwd, "answer"), script);
  writeFileSync(join(cwd, "Dockerfile"), `FROM ${busybox}\nCOPY answer /\nCMD ["nc", "-ll", "-p", "3000", "-e", "sh", "/answer"]\n`);
  await sh("podman build -q --tag registry.example/shop:1 .", { cwd });
});
after(() => sh(`podman rm --force --time 0 ${NODES.join(" ")}`));

/** Plays a manifest, waits for its probes, and returns the URL and the container of each bridge. */
async function play(t, file) {
  const manifest = readFileSync(join(ROOT, "deploy/kubernetes", file), "utf8");
  t.after(async () => {
    if (!t.passed) t.diagnostic(await sh("for c in $(podman ps -aq --filter name=-jetbridge); do podman logs --tail 20 $c 2>&1; done"));
    await sh("podman pod stop --all --time 0");
  });
  // Podman would publish both pods' ports on the host, and would run a liveness probe as curl inside the container.
  const path = join(tmpdir(), file);
  writeFileSync(path, manifest.replaceAll(/^.*(containerPort.*|livenessProbe:\n.*)\n/gm, ""));
  // It also insists that a pod has a cgroup, so here only the runtime is told to make none.
  await sh(`grep -v ^cgroups $CONTAINERS_CONF >${path}.conf
    CONTAINERS_CONF=${path}.conf podman --runtime-flag cgroup-manager=disabled kube play --quiet --network cluster ${path}`);

  const names = (await sh("podman ps --format '{{.Names}}' --filter 'name=-jetbridge$'")).split("\n");
  assert.equal(names.length, 2);
  return Promise.all(names.map(async (name) => {
    const origin = `http://${await sh(`podman inspect --format '{{.NetworkSettings.Networks.cluster.IPAddress}}' ${name}`)}:8080`;
    assert.equal(await sh(`podman inspect --format '{{.HostConfig.ReadonlyRootfs}}' ${name}`), "true");
    for (const probed of [...Array.from(manifest.matchAll(/httpGet: \{path: (\S+),/g), (match) => match[1]), "/realtime/readyz"]) {
      await eventually(async () => assert.equal((await fetch(origin + probed)).status, 200));
    }
    return { name, url: `${origin}/realtime` };
  }));
}

/** Publishes through the first bridge and stops it. The second must then have the event. */
async function handOver([first, second], headers) {
  const published = await fetch(`${first.url}/publish/orders/42`, { method: "POST", headers: { Authorization: `Bearer ${KEY}` }, body: order("k") });
  assert.equal(published.status, 200, await published.text());
  assert.equal(await sh(`podman stop ${first.name} >/dev/null && podman inspect --format '{{.State.ExitCode}}' ${first.name}`), "0");
  const state = await (await fetch(`${second.url}/state/orders/42`, { headers })).text();
  assert.ok(state.includes(order("k")) && state.includes('"complete":true'), state);
  assert.equal((await fetch(`${second.url}/state/orders/42`)).status, 401);
}

test("the Kubernetes Deployment serves a signed-in reader from either pod", async (t) => {
  const bridges = await play(t, "deployment.yaml");
  const token = await sh(`podman exec ${bridges[0].name} jetbridge token --sub ann --grant orders`);
  await handOver(bridges, { Authorization: `Bearer ${token}` });
});

test("the Kubernetes sidecar asks the app in its pod", async (t) => {
  await handOver(await play(t, "sidecar.yaml"), { Cookie: "session=ann" });
});
