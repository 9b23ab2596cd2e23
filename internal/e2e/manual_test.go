package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/jetbridge/jetbridge/internal/rig"
)

// filesText joins the repository's files that match a pattern, less tests.
func filesText(t *testing.T, pattern string) string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(rig.Root(t), pattern))
	var text strings.Builder
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if !strings.HasSuffix(path, "_test.go") {
			text.Write(content)
		}
	}
	return text.String()
}

// captures returns the first group of each match, and fails if there are fewer than atLeast.
func captures(t *testing.T, text, pattern string, atLeast int) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if len(found) < atLeast {
		t.Fatalf("%s matches only %q", pattern, found)
	}
	return found
}

// operationsBlock is the code block of the operations page that holds a text.
func operationsBlock(t *testing.T, holding string) string {
	t.Helper()
	for _, block := range captures(t, filesText(t, "docs/operations.md"), "(?s)```[a-z]+\n(.*?)```", 1) {
		if strings.Contains(block, holding) {
			return block
		}
	}
	t.Fatalf("docs/operations.md has no code block with %q", holding)
	return ""
}

func TestTheManualHasEveryRoute(t *testing.T) {
	manual := filesText(t, "docs/*.md")
	source := filesText(t, "internal/httpapi/*.go") + filesText(t, "internal/app/*.go")
	for _, route := range captures(t, source, `"(?:GET|POST|PUT|PATCH|DELETE) (/[^" ]*)"`, 12) {
		// The manual may write a subject as optional: /state/{topic}[/{subject}].
		route, _, _ = strings.Cut(route, "/{subject")
		if !regexp.MustCompile("[` ]" + regexp.QuoteMeta(strings.TrimSuffix(route, "/")) + "[`?[/ ]").MatchString(manual) {
			t.Errorf("docs/ lacks the route %s", route)
		}
	}
	for _, route := range captures(t, source, `Socket\("(/[^"]*)"`, 1) {
		if !strings.Contains(manual, "GET "+route) {
			t.Errorf("docs/ lacks the socket %s", route)
		}
	}
}

func TestTheManualHasEveryCloseCode(t *testing.T) {
	manual := filesText(t, "docs/protocol.md")
	source := strings.NewReplacer("websocket.CloseServiceRestart", "1012", "websocket.CloseTryAgainLater", "1013").Replace(filesText(t, "ws/*.go"))
	codes := len(captures(t, filesText(t, "internal/port/*.go"), `(\w+) +Code = "`, 1))
	for _, code := range captures(t, source, `port\.\w+: +\{([\w.]+), "`, codes) {
		if !regexp.MustCompile(`\| *` + "`?" + code + `\b`).MatchString(manual) {
			t.Errorf("docs/protocol.md has no row for the close code %s", code)
		}
	}
	for _, reason := range captures(t, source, `port\.\w+: +\{[\w.]+, "(\w+)"`, codes) {
		if !strings.Contains(manual, "`"+reason+"`") {
			t.Errorf("docs/protocol.md lacks the disconnect reason %s", reason)
		}
	}
}

func TestTheManualHasEveryMetricAndNoOther(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", `
auth: {callback: {url: "http://`+rig.FreeAddress(t)+`/"}}
topics: [{name: orders, reach: published, state: true}]
`)
	b.Get("/head", "Cookie", "a=b") // a histogram with labels shows only after its first use
	exposed, page := b.Keyed("GET", "/metrics", "").Body, filesText(t, "docs/operations.md")

	names := captures(t, exposed, `# TYPE (jetbridge_\w+)`, 15)
	for _, name := range names {
		if !regexp.MustCompile(`(?m)^\|[^|]*\b` + name + `\b`).MatchString(page) {
			t.Errorf("docs/operations.md has no row for %s", name)
		}
	}
	for _, name := range captures(t, page, `\b(jetbridge_\w+)`, len(names)) {
		if !slices.Contains(names, strings.TrimSuffix(name, "_bucket")) {
			t.Errorf("docs/operations.md names %s, which /metrics lacks", name)
		}
	}
	for _, value := range captures(t, exposed, `jetbridge_\w+\{(?:cause|reason)="(\w+)"`, 15) {
		if !strings.Contains(page, "`"+value+"`") {
			t.Errorf("docs/operations.md lacks the label value %s", value)
		}
	}
	for _, code := range captures(t, filesText(t, "internal/port/*.go"), ` Code = "(\w+)"`, 10) {
		b.Metric(`jetbridge_refusals_total{reason="` + code + `"}`)
	}
}

func TestTheManualsKubernetesSettingsPassCheck(t *testing.T) {
	t.Parallel()
	var settings string
	for document := range strings.SplitSeq(operationsBlock(t, "kind: Deployment"), "\n---\n") {
		var object struct{ Data map[string]string }
		if err := yaml.Unmarshal([]byte(document), &object); err != nil {
			t.Fatal(err)
		}
		settings += object.Data["jetbridge.yaml"]
	}
	check := rig.NewProcess(t, rig.Binary(t), "check", "--config", "jetbridge.yaml")
	check.WriteFile("jetbridge.yaml", settings)
	check.Launch()
	if code := check.Wait(); code != 0 {
		t.Errorf("check exits with %d", code)
	}
}

// everyFeature uses all that the bridge asks of NATS.
const everyFeature = `
auth: {jwt: {secret: a-secret-of-at-least-thirty-two-bytes}}
topics: [{name: orders, reach: consented, state: true}]
limits: {cache_bytes: 1KiB}
`

// bearerFor mints a token for an identity, and returns it as a header.
func bearerFor(t *testing.T, b *rig.Bridge, identity string) []string {
	t.Helper()
	mint := rig.NewProcess(t, rig.Binary(t), "token", "--config", filepath.Join(b.Dir, "jetbridge.yaml"), "--sub", identity)
	mint.Env = b.Env
	mint.Launch()
	if code := mint.Wait(); code != 0 {
		t.Fatalf("token exits with %d", code)
	}
	return []string{"Authorization", "Bearer " + strings.TrimSpace(mint.Output())}
}

// useEveryFeature grants, publishes, replays, reads state, restarts and revokes.
func useEveryFeature(t *testing.T, b *rig.Bridge) {
	t.Helper()
	ann := bearerFor(t, b, "ann")
	admin := func(path, body string) {
		t.Helper()
		if r := b.Keyed("POST", path, body); r.Status != http.StatusNoContent {
			t.Fatalf("%s: %d %s", path, r.Status, r.Body)
		}
	}
	publish := func(body string, header ...string) []uint64 {
		t.Helper()
		var stored struct{ IDs []uint64 }
		b.Keyed("POST", "/publish/orders/42", body, header...).Decode(t, &stored)
		return stored.IDs
	}
	const grant = `{"identity":"ann","topic":"orders","subject":"42"}`
	admin("/admin/grant", grant)

	batch := "[" + rig.Insert("a", "1") + "," + rig.Insert("b", textOf(2000)) + "]"
	ids := publish(batch, "Idempotency-Key", "once")
	if again := publish(batch, "Idempotency-Key", "once"); !slices.Equal(again, ids) {
		t.Fatalf("a retry got the ids %v, not %v", again, ids)
	}
	ids = append(ids, publish(rig.Insert("c", textOf(2000)))...)
	admin("/admin/state/orders/complete", "")

	if code := b.Stop(); code != 0 {
		t.Fatalf("exit code %d", code)
	}
	b.Env = append(b.Env, "JETBRIDGE_STREAM_MAX_AGE=100h") // so that it updates the stream
	b.Start()
	var state struct{ Events []struct{ ID uint64 } }
	if b.Get("/state/orders/42", ann...).Decode(t, &state); len(state.Events) != len(ids) {
		t.Fatalf("the state has %+v, want %v", state.Events, ids)
	}
	s := b.Dial("topic=orders:42&since=0", ann...)
	s.Expect("subscribed")
	s.ExpectEvents(ids...)
	if b.Metric("jetbridge_log_reads_total") == 0 {
		t.Error("the replay did not come from the stream")
	}
	admin("/admin/revoke", grant)
	s.Expect("unsubscribed")
	var status struct{ Messages int }
	if b.Keyed("GET", "/admin/status", "").Decode(t, &status); status.Messages != len(ids) {
		t.Errorf("the status counts %d messages, want %d", status.Messages, len(ids))
	}
}

func TestTheManualsNATSPermissionsAreEnough(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t, "authorization { users: [{\nuser: bridge, password: "+natsSecret+"\n"+operationsBlock(t, "permissions {")+"}] }")
	url := "nats://bridge:" + natsSecret + "@" + server.Address
	b := rig.StartBridge(t, url, everyFeature)
	useEveryFeature(t, b)
	b.Stop()
	if strings.Contains(server.Log(), "Violation") {
		t.Error("the bridge needed a permission that the manual lacks")
	}

	// The server does enforce the list, and the bridge says what it lacks.
	other := rig.NewBridge(t, url, rig.Orders+"stream: {name: OTHER}")
	other.Launch()
	other.WaitLog("$JS.API.STREAM.INFO.OTHER")
}

func TestTheManualsNginxSnippet(t *testing.T) {
	t.Parallel()
	nginx, err := exec.LookPath("nginx")
	if err != nil {
		t.Skip("nginx is not installed")
	}
	b := rig.StartBridge(t, "", `
base_path: /realtime
auth: {anonymous: true, allowed_origins: ["https://other.example"]}
topics: [{name: orders, reach: published}]
`)
	front := *b
	front.Address = rig.FreeAddress(t)
	front.URL = "http://" + front.Address + "/realtime"
	proxy := rig.NewProcess(t, nginx)
	proxy.Args = append(proxy.Args, "-p", proxy.Dir, "-c", "nginx.conf", "-e", "stderr")
	proxy.WriteFile("nginx.conf", fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  server { listen %s; %s }
}`, front.Address, strings.ReplaceAll(operationsBlock(t, "proxy_pass"), "127.0.0.1:8080", b.Address)))
	proxy.Launch()
	front.WaitReady()

	// The page's origin is the proxy's, which the bridge must know as its own.
	s := front.Dial("topic=orders:a/b", "Origin", "http://"+front.Address)
	s.Expect("subscribed")
	var stored struct{ IDs []uint64 }
	overNginxDefault := "[" + strings.Repeat(changeOf(400_000)+",", 2) + changeOf(400_000) + "]"
	front.Keyed("POST", "/publish/orders/a%2Fb", overNginxDefault).Decode(t, &stored)
	if err := skimEvents(s, 1, 3); err != nil {
		t.Fatal(err)
	}

	if rig.IsLong() {
		// Past nginx's 60 s. Nothing reads meanwhile, so not even a pong is sent.
		time.Sleep(70 * time.Second)
		s.ExpectEvents(b.Publish("orders.a/b", rig.Insert("k", "1")))
	}
}
