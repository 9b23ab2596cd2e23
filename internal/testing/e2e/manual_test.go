package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/jetbridge/jetbridge/internal/testing/manual"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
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

func TestTheManualHasEveryRoute(t *testing.T) {
	text := filesText(t, "docs/*.md")
	source := filesText(t, "internal/web/httpapi/*.go") + filesText(t, "sidecar/*.go")
	for _, route := range captures(t, source, `"(?:GET|POST|PUT|PATCH|DELETE) (/[^" ]*)"`, 12) {
		// The manual may write a subject as optional: /state/{topic}[/{subject}].
		route, _, _ = strings.Cut(route, "/{subject")
		if !regexp.MustCompile("[` ]" + regexp.QuoteMeta(strings.TrimSuffix(route, "/")) + "[`?[/ ]").MatchString(text) {
			t.Errorf("docs/ lacks the route %s", route)
		}
	}
	for _, route := range captures(t, source, `const route = "(/[^"]*)"`, 1) {
		if !strings.Contains(text, "GET "+route) {
			t.Errorf("docs/ lacks the socket %s", route)
		}
	}
}

func TestTheManualHasEveryCloseCode(t *testing.T) {
	text := filesText(t, "docs/protocol.md")
	codes := len(captures(t, filesText(t, "internal/refusal/*.go"), `(\w+) +Code = "`, 1))
	for _, code := range captures(t, filesText(t, "internal/web/wire/*.go"), `refusal\.\w+: +\{"\w+", \w+, (\d+),`, codes) {
		if !regexp.MustCompile(`\| *` + "`?" + code + `\b`).MatchString(text) {
			t.Errorf("docs/protocol.md has no row for the close code %s", code)
		}
	}
	for _, reason := range captures(t, filesText(t, "internal/web/wire/*.go"), `refusal\.\w+: +\{"(\w+)", `, codes) {
		if !strings.Contains(text, "`"+reason+"`") {
			t.Errorf("docs/protocol.md lacks the disconnect reason %s", reason)
		}
	}
}

func TestTheManualHasEveryMetricAndNoOther(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", `
auth: {callback: {url: "http://`+rig.FreeAddress(t)+`/"}}
postgres: {url: "postgres://`+rig.FreeAddress(t)+`/"}
topics: [{name: orders, reach: published, state: true}]
`)
	b.Get("/head", "Cookie", "a=b") // a histogram with labels shows only after its first use
	exposed, page := b.Keyed("GET", "/metrics", "").Body, filesText(t, "docs/operate.md")

	names := captures(t, exposed, `# TYPE (jetbridge_\w+)`, 15)
	for _, name := range names {
		if !regexp.MustCompile(`(?m)^\|[^|]*\b` + name + `\b`).MatchString(page) {
			t.Errorf("docs/operate.md has no row for %s", name)
		}
	}
	// These appear only once Postgres has answered about a table.
	names = append(names, captures(t, filesText(t, "sidecar/postgres.go"), `"(jetbridge_postgres_load\w+)"`, 2)...)
	for _, name := range captures(t, page, `\b(jetbridge_\w+)`, len(names)) {
		if !slices.Contains(names, strings.TrimSuffix(name, "_bucket")) {
			t.Errorf("docs/operate.md names %s, which /metrics lacks", name)
		}
	}
	for _, value := range captures(t, exposed, `jetbridge_\w+\{(?:cause|reason)="(\w+)"`, 15) {
		if !strings.Contains(page, "`"+value+"`") {
			t.Errorf("docs/operate.md lacks the label value %s", value)
		}
	}
	for _, code := range captures(t, filesText(t, "internal/refusal/*.go"), ` Code = "(\w+)"`, 10) {
		b.Metric(`jetbridge_refusals_total{reason="` + code + `"}`)
	}
}

func TestTheKubernetesSettingsPassCheck(t *testing.T) {
	t.Parallel()
	for file, env := range map[string][]string{"sidecar.yaml": nil, "deployment.yaml": {"JETBRIDGE_AUTH_JWT_SECRET=" + accessSecret}} {
		var settings string
		for document := range strings.SplitSeq(filesText(t, "deploy/kubernetes/"+file), "\n---\n") {
			var object struct{ Data map[string]string }
			if err := yaml.Unmarshal([]byte(document), &object); err != nil {
				t.Fatal(err)
			}
			settings += object.Data["jetbridge.yaml"]
		}
		check := rig.NewProcess(t, rig.Binary(t), "check", "--config", "jetbridge.yaml")
		check.WriteFile("jetbridge.yaml", settings)
		check.Env = env
		if check.Launch(); check.Wait() != 0 || check.Log() != "" {
			t.Errorf("of %s, check says: %s", file, check.Log())
		}
	}
}

func TestTheManualsNATSPermissionsAreEnough(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t, "authorization { users: [{\nuser: bridge, password: "+natsSecret+"\n"+manual.Block(t, "docs/nats.md", "permissions {")+"}] }")
	url := "nats://bridge:" + natsSecret + "@" + server.Address
	b := rig.StartBridge(t, url, everyFeature)
	useEveryFeature(t, b)
	erase(t, b, `{"topic":"orders","subject":"42"}`)
	erase(t, b, `{"identity":"ann"}`)
	b.Stop()
	if strings.Contains(server.Log(), "Violation") {
		t.Error("the bridge needed a permission that the manual lacks")
	}

	// The server does enforce the list, and the bridge says what it lacks.
	other := rig.NewBridge(t, url, rig.Orders+"stream: {name: OTHER}")
	other.Launch()
	other.WaitLog("$JS.API.STREAM.INFO.OTHER")
}

func TestTheManualsWayToRestoreABackup(t *testing.T) {
	t.Parallel()
	b := rig.NewBridge(t, "", everyFeature)
	b.UseDefaultFirstID()
	b.Start()
	ann := bearerFor(t, b, "ann")
	b.Keyed("POST", "/admin/grant", `{"identity":"ann","topic":"orders"}`)
	saved := b.Publish("orders.42", rig.Insert("saved", "1"))
	b.Get("/state/orders", ann...).Decode(t, new(any))
	b.WaitMetric(`jetbridge_state_lag{topic="orders"}`, 0)
	b.Stop()
	data, backup := filepath.Join(b.Dir, "jetbridge-data"), filepath.Join(b.Dir, "backup")
	if err := os.CopyFS(backup, os.DirFS(data)); err != nil {
		t.Fatal(err)
	}
	b.Start()
	lost := b.Publish("orders.42", rig.Insert("lost", "1"))
	b.Stop()

	events := captures(t, filesText(t, "docs/operate.md"), "`(jetstream/[^`]+)`", 1)[0]
	if err := errors.Join(os.RemoveAll(filepath.Join(backup, events)), os.RemoveAll(data), os.Rename(backup, data)); err != nil {
		t.Fatal(err)
	}
	b.Start()
	fresh := b.Publish("orders.42", rig.Insert("fresh", "1"))
	s := b.Dial(fmt.Sprint("topic=orders&since=", lost), ann...)
	if f := s.Expect("subscribed"); !f.Truncated {
		t.Errorf("a client from after the backup got %s", f.Raw)
	}
	s.ExpectEvents(fresh)
	var state struct {
		Complete bool
		Events   []struct{ ID uint64 }
	}
	b.Get("/state/orders", ann...).Decode(t, &state)
	if state.Complete || len(state.Events) != 2 || state.Events[0].ID != saved {
		t.Errorf("the state is %+v, want events %d and %d, and incomplete", state, saved, fresh)
	}
}

// behindNginx returns the bridge as it is seen through an nginx with this location block.
func behindNginx(t *testing.T, b *rig.Bridge, location string) *rig.Bridge {
	nginx, err := exec.LookPath("nginx")
	if err != nil {
		t.Skip("nginx is not installed")
	}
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
}`, front.Address, strings.ReplaceAll(location, "127.0.0.1:8080", b.Address)))
	proxy.Launch()
	front.WaitReady()
	return &front
}

func TestTheRecipeForTwoProxies(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders+"base_path: /realtime")
	location := manual.Block(t, "docs/operate.md", "proxy_pass")
	mended := strings.Replace(location, "{\n", "{\n"+manual.Block(t, "docs/recipes.md", "proxy_pass_header"), 1)
	const outer = "location / { proxy_pass http://127.0.0.1:8080; proxy_http_version 1.0; }"
	without, with := behindNginx(t, behindNginx(t, b, location), outer), behindNginx(t, behindNginx(t, b, mended), outer)

	held := make(chan error, 1)
	go func() {
		events, err := without.TryListen("topic=orders", "")
		if err == nil {
			_, err = events.Read(rig.Patience)
		}
		held <- err
	}()
	b.WaitMetric("jetbridge_subscriptions", 1)
	events := with.Listen("topic=orders", "")
	events.Expect("subscribed")
	events.ExpectEvents(b.Publish("orders.42", rig.Insert("k", "1")))
	select {
	case err := <-held:
		t.Errorf("without the recipe, two proxies hold nothing back (%v)", err)
	default:
	}
}

func TestTheManualsNginxSnippet(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", `
base_path: /realtime
auth: {anonymous: true, allowed_origins: ["https://other.example"]}
topics: [{name: orders, reach: published}]
`)
	front := behindNginx(t, b, manual.Block(t, "docs/operate.md", "proxy_pass"))

	// The page's origin is the proxy's, which the bridge must know as its own.
	s := front.Dial("topic=orders:a/b", "Origin", "http://"+front.Address)
	s.Expect("subscribed")
	var stored struct{ IDs []uint64 }
	overNginxDefault := "[" + strings.Repeat(changeOf(400_000)+",", 2) + changeOf(400_000) + "]"
	front.Keyed("POST", "/publish/orders/a%2Fb", overNginxDefault).Decode(t, &stored)
	if err := skimEvents(s, 1, 3); err != nil {
		t.Fatal(err)
	}

	// An event far smaller than nginx's buffers arrives while the response is open.
	events := front.Listen("topic=orders:sse", "", "Origin", "http://"+front.Address)
	events.Expect("subscribed")
	events.ExpectEvents(b.Publish("orders.sse", rig.Insert("k", "1")))
	front.Listen("", identifiers(`"topic":"orders"`)).Expect("welcome", "subscribed")

	if suite.Long.On() {
		// Past nginx's 60 s. Nothing reads meanwhile, so not even a pong is sent.
		time.Sleep(70 * time.Second)
		s.ExpectEvents(b.Publish("orders.a/b", rig.Insert("k", "1")))
		events.ExpectEvents(b.Publish("orders.sse", rig.Insert("k", "1")))
	}
}
