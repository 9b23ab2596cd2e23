import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { eventually } from "../support/wait.js";
import { ROOT, order, sh } from "./shell.js";

const { DIST, VERSION } = process.env;
const emptyDirectory = () => mkdtempSync(join(tmpdir(), "user-"));

/** Runs the binary in cwd, publishes through NATS, and reads the event with the release's npm package. */
async function roundTrip(t, cwd) {
  assert.equal(await sh("./jetbridge version", { cwd }), `jetbridge ${VERSION}`);
  const dev = spawn("./jetbridge", ["dev"], { cwd, stdio: "ignore" });
  const exited = once(dev, "exit");
  t.after(() => dev.kill() && exited);
  await eventually(async () => assert.ok((await fetch("http://127.0.0.1:8080/readyz")).ok));
  await sh(`npm install --offline --no-audit --no-fund --prefix . ${DIST}/jetbridge-${VERSION.slice(1)}.tgz`, { cwd });
  await sh(`./jetbridge pub orders.42 '${order("k")}'`, { cwd });
  const reader = `
    import { connect } from "jetbridge";
    const client = connect("http://127.0.0.1:8080", { transport: "sse" });
    client.subscribe({ topic: "orders", since: 0 }, { onEvent: ({ data }) => { console.log(JSON.stringify(data)); client.close(); } });`;
  assert.equal(await sh(`node --input-type=module -e '${reader}'`, { cwd, timeout: 60_000 }), order("k"));
  for (const path of ["client.js", "console"]) assert.ok((await fetch(`http://127.0.0.1:8080/${path}`)).ok, path);
}

test("the binary from the release's archive makes a round trip", async (t) => {
  await sh("sha256sum --check checksums.txt", { cwd: DIST });
  const cwd = emptyDirectory();
  await sh(`tar -xzf ${DIST}/*.tar.gz && test -f docs/operate.md`, { cwd });
  await roundTrip(t, cwd);
});

test("the binary from go install, with the last commit as its git remote, makes a round trip", async (t) => {
  const [cwd, module, modules] = [emptyDirectory(), await sh("go list -m"), await sh("go env GOMODCACHE")];
  await sh(`git init -q --bare remote && git -C remote fetch -q ${ROOT} HEAD:refs/tags/${VERSION}`, { cwd });
  // A module cache of its own keeps this made-up version out of the real one, which serves the dependencies.
  await sh(`go install ${module}@latest`, {
    cwd,
    env: {
      ...process.env,
      GIT_CONFIG_COUNT: "1", GIT_CONFIG_KEY_0: `url.file://${cwd}/remote.insteadOf`, GIT_CONFIG_VALUE_0: `https://${module}`, GIT_ALLOW_PROTOCOL: "file",
      GOBIN: cwd, GOMODCACHE: join(cwd, "modules"), GOPROXY: `file://${modules}/cache/download`, GONOPROXY: module, GOSUMDB: "off",
      GOFLAGS: "-trimpath -modcacherw", CGO_ENABLED: "0", // as for the release, so that the build cache applies
    },
  });
  await roundTrip(t, cwd);
});

test("the image runs alone as an ordinary user, and keeps its data in its volume", async (t) => {
  const cwd = emptyDirectory();
  await sh(`grep -v -e '^nats:' -e 'url: nats:' ${ROOT}/deploy/compose/jetbridge.yaml >jetbridge.yaml && chmod 644 jetbridge.yaml`, { cwd });
  t.after(() => sh("podman rm --force --volumes alone"));
  await sh(`podman run --detach --name alone --publish 127.0.0.1:8080:8080 --volume ${cwd}/jetbridge.yaml:/etc/jetbridge/jetbridge.yaml:ro jetbridge-jetbridge`);
  await eventually(() => sh("podman healthcheck run alone"));
  assert.equal(await sh("stat -c %u /proc/$(podman inspect --format '{{.State.Pid}}' alone)"), "65532");
  await sh(`podman exec alone jetbridge pub orders.42 '${order("k")}'`);
  assert.equal(await sh("podman stop alone >/dev/null && podman inspect --format '{{.State.ExitCode}}' alone"), "0");
  await sh("podman start alone");
  await eventually(async () => assert.ok((await (await fetch("http://127.0.0.1:8080/state/orders")).text()).includes(order("k"))));
});
