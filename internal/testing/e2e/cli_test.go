package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// launchCommand starts jetbridge with args.
func launchCommand(t *testing.T, args ...string) *rig.Process {
	t.Helper()
	p := rig.NewProcess(t, append([]string{rig.Binary(t)}, args...)...)
	p.Launch()
	return p
}

// tailed waits until tail has printed as many lines as want has, each an id or "truncated".
func tailed(t *testing.T, tail *rig.Process, want ...string) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint("tail to print ", want), func() bool { return strings.Count(tail.Output(), "\n") >= len(want) })
	var got []string
	for line := range strings.Lines(tail.Output()) {
		var m struct {
			ID        uint64
			Truncated bool
		}
		if err := json.Unmarshal([]byte(line), &m); err != nil {
			t.Fatalf("%q is not a line of JSON: %v", line, err)
		}
		if m.Truncated {
			got = append(got, "truncated")
		} else {
			got = append(got, fmt.Sprint(m.ID))
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("tail printed %v, want %v", got, want)
	}
}

func commandFails(t *testing.T, p *rig.Process, parts ...string) {
	t.Helper()
	code := p.Wait()
	lines := strings.Split(strings.TrimSpace(p.Log()), "\n")
	for _, part := range parts {
		if last := lines[len(lines)-1]; code != 1 || !strings.HasPrefix(last, "jetbridge: ") || !strings.Contains(last, part) {
			t.Errorf("exit %d with %q, want 1 with %q", code, last, part)
		}
	}
}

func TestDevPrintsLinesThatWorkWhenPasted(t *testing.T) {
	t.Parallel()
	dev := launchCommand(t, "dev", "chat", "orders", "--listen", "0", "--nats-listen", "0")
	rig.Eventually(t, "dev to print its lines", func() bool { return strings.Contains(dev.Output(), " tail ") })
	paste := func(word string) *rig.Process {
		for line := range strings.Lines(dev.Output()) {
			if strings.Contains(line, word) {
				p := rig.NewProcess(t, "sh", "-c", "exec "+line)
				p.Launch()
				return p
			}
		}
		t.Fatalf("no line with %q in %s", word, dev.Output())
		return nil
	}
	if pub := paste(" pub "); pub.Wait() != 0 || pub.Output() != "1\n" {
		t.Fatalf("pub printed %q and %q", pub.Output(), pub.Log())
	}
	tail := paste(" tail ")
	tailed(t, tail, "1")
	if !strings.Contains(tail.Output(), `"topic":"chat","subject":"42"`) {
		t.Errorf("tail printed %s", tail.Output())
	}
	if _, err := exec.LookPath("curl"); err == nil {
		paste(" curl ").Wait()
		tailed(t, tail, "1", "2")
	}
	if tail.Stop() != 0 || dev.Stop() != 0 {
		t.Error("a signal must end tail and dev with exit code 0")
	}
}

func TestDevNamesTheFlagThatMovesWhatIsInUse(t *testing.T) {
	t.Parallel()
	b := rig.StartDev(t)
	commandFails(t, launchCommand(t, "dev", "--listen", b.Address, "--nats-listen", "0"), b.Address, "--listen")
	commandFails(t, launchCommand(t, "dev", "--listen", "0", "--nats-listen", strings.TrimPrefix(b.NATSURL, "nats://")), "--nats-listen")
	commandFails(t, launchCommand(t, "dev", "--listen", "0", "--nats-listen", "0", "--data-dir", filepath.Join(b.Dir, "data")), "in use by another jetbridge", "--data-dir")
}

func TestTailResumesAndTellsOfLosses(t *testing.T) {
	t.Parallel()
	n := rig.StartNATS(t)
	b := rig.StartBridge(t, n.URL, rig.Orders+"base_path: /rt\n")
	publish := func() { b.Publish("orders.1", rig.Insert("k", "1")) }
	publish()
	tail := launchCommand(t, "tail", "orders", "--url", b.URL)
	tail.WaitLog("following")

	// Before any event, only the head it was told keeps tail from missing these.
	b.Kill()
	publish()
	publish()
	b.Start()
	tailed(t, tail, "2", "3")

	b.Stop()
	publish()
	stream, err := b.Producer().JS.Stream(t.Context(), "JETBRIDGE")
	if err == nil {
		err = stream.Purge(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	publish()
	b.Start()
	tailed(t, tail, "2", "3", "truncated", "5")

	// A new stream that has passed the cursor differs only by its epoch.
	tail.Pause()
	b.Kill()
	if err := b.Producer().JS.DeleteStream(t.Context(), "JETBRIDGE"); err != nil {
		t.Fatal(err)
	}
	b.Start()
	b.Producer().PublishMany("orders.1", rig.Insert("k", "1"), 7)
	tail.Resume()
	tailed(t, tail, "2", "3", "truncated", "5", "truncated")
	publish()
	tailed(t, tail, "2", "3", "truncated", "5", "truncated", "8")

	commandFails(t, launchCommand(t, "tail", "orders", "--url", b.Address), "HTTP 404", "base_path")
	commandFails(t, launchCommand(t, "tail", "orders", "chat:1", "--url", b.URL), "refuses chat:1")
	commandFails(t, launchCommand(t, "tail", "orders", "--url", rig.FreeAddress(t)), "no bridge at", "--url")
}

func TestTokenOpensTailUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", `
log: {format: json}
auth: {jwt: {secret: 0123456789abcdef0123456789abcdef, issuer: app, audience: bridge}}
topics: [{name: orders, reach: consented}, {name: alerts, reach: role, roles: [staff]}]`)
	mint := launchCommand(t, "token", "-c", filepath.Join(b.Dir, "jetbridge.yaml"), "--sub", "alice", "--role", "staff", "--grant", "orders:42", "--ttl", "1d")
	if mint.Wait() != 0 {
		t.Fatal(mint.Log())
	}
	token := strings.TrimSpace(mint.Output())
	for _, subject := range []string{"orders.42", "orders.43", "alerts"} {
		b.Publish(subject, rig.Insert("k", "1"))
	}
	commandFails(t, launchCommand(t, "tail", "alerts", "--url", b.URL), "unauthorized", "--token")
	commandFails(t, launchCommand(t, "tail", "orders", "--url", b.URL, "--token", token), "refuses orders")

	tail := launchCommand(t, "tail", "orders:42", "alerts", "--since", "0", "--url", b.URL, "--token", token)
	tailed(t, tail, "1", "3")
	b.Keyed("POST", "/admin/revoke", `{"identity":"alice"}`)
	commandFails(t, tail, "revoked", "--since 3")

	b.Stop()
	for line := range strings.Lines(b.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("with log.format json, the log holds %q", line)
		}
	}
}

func TestTheImageIsGivenEverySourceFile(t *testing.T) {
	t.Parallel()
	ignore, err := os.ReadFile(filepath.Join(rig.Root(t), ".dockerignore"))
	if err != nil {
		t.Fatal(err)
	}
	list := exec.Command("go", "list", "-deps", "-f",
		`{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{println .}}{{end}}{{range .EmbedFiles}}{{$.Dir}}/{{println .}}{{end}}{{end}}`, ".")
	list.Dir = rig.Root(t)
	files, err := rig.Output(list)
	if err != nil || len(files) == 0 {
		t.Fatalf("go list: %v", err)
	}
	for file := range strings.Lines(string(files)) {
		file = strings.TrimPrefix(strings.TrimSpace(file), list.Dir+"/")
		top, _, _ := strings.Cut(file, "/")
		admitted := slices.ContainsFunc([]string{file, top, top + "/*" + filepath.Ext(file)}, func(pattern string) bool {
			matches, _ := filepath.Match(pattern, file)
			return (matches || pattern == top) && strings.Contains(string(ignore), "!"+pattern+"\n")
		})
		if !admitted || strings.Contains(file, "testdata") {
			t.Errorf(".dockerignore leaves out %s", file)
		}
	}
}

// The compose trial without Docker: its two settings files, with only ports and the
// store moved, on the real programs.
func TestComposeSettingsRun(t *testing.T) {
	t.Parallel()
	read := func(name string, parts ...string) string {
		text, err := os.ReadFile(filepath.Join(rig.Root(t), name))
		if err != nil {
			t.Fatal(err)
		}
		for _, part := range parts {
			if !strings.Contains(string(text), part) {
				t.Fatalf("%s lacks %q", name, part)
			}
		}
		return string(text)
	}
	read("docker-compose.yml", "deploy/compose/nats.conf:", "deploy/compose/jetbridge.yaml:", "nats-data:/data")
	n, monitor := rig.NewNATS(t), rig.FreeAddress(t)
	n.WriteFile("nats.conf", strings.NewReplacer(
		"port: 4222", fmt.Sprintf("listen: %q", n.Address),
		"127.0.0.1:8222", monitor,
		"store_dir: /data", fmt.Sprintf("store_dir: %q", n.StoreDir),
	).Replace(read("deploy/compose/nats.conf", "port: 4222", "127.0.0.1:8222", "store_dir: /data")))
	b := rig.NewBridge(t, n.URL, read("deploy/compose/jetbridge.yaml", "nats://nats:4222"))
	b.Env = slices.DeleteFunc(b.Env, func(variable string) bool { return strings.HasPrefix(variable, "JETBRIDGE_STREAM_FIRST_ID=") })
	health := rig.NewProcess(t, rig.Binary(t), "health")
	health.Dir, health.Env = b.Dir, b.Env

	// Compose does not wait for NATS to be ready.
	b.Launch()
	b.WaitStatus("/healthz", http.StatusOK)
	health.Launch()
	commandFails(t, health, "not ready")
	n.Start()
	b.WaitReady()
	if health.Launch(); health.Wait() != 0 {
		t.Errorf("health failed: %s", health.Log())
	}

	var jetStream struct {
		Config struct {
			SyncAlways bool `json:"sync_always"`
		}
	}
	res, err := http.Get("http://" + monitor + "/jsz")
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if err := json.NewDecoder(res.Body).Decode(&jetStream); err != nil || !jetStream.Config.SyncAlways {
		t.Errorf("NATS does not sync every write: %v", err)
	}

	var published struct{ IDs []uint64 }
	b.Keyed("POST", "/publish/orders/42", rig.Insert("k", "1")).Decode(t, &published)
	if published.IDs[0] == 1 {
		t.Error("the first id is 1, not from the clock")
	}
	tailed(t, launchCommand(t, "tail", "orders", "--since", "0", "--url", b.URL), fmt.Sprint(published.IDs[0]))
	var state struct{ Events []struct{ ID uint64 } }
	b.Get("/state/orders").Decode(t, &state)
	if len(state.Events) != 1 || state.Events[0].ID != published.IDs[0] || b.Get("/console").Status != http.StatusOK {
		t.Errorf("state %+v, or no console", state)
	}
}
