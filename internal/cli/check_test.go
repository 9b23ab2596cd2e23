package cli

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const (
	openOrders = "auth: {anonymous: true}\ntopics: [{name: orders, reach: published}]\n"
	// everyPermission has the features that together need every permission in the manual.
	everyPermission = `
api_key: a-key-of-16-bytes-or-more
auth: {jwt: {secret: a-secret-that-has-32-bytes-or-more}}
topics: [{name: orders, reach: consented, presence: true}]
`
)

func checkConnect(t *testing.T, settings string) result {
	t.Helper()
	return run(t.Context(), "", "check", "--connect", "--config", settingsFile(t, settings))
}

// wantLine requires a line that starts with the outcome and holds the parts, and an error only if a line failed.
func (r result) wantLine(t *testing.T, outcome string, parts ...string) {
	t.Helper()
	if strings.Contains(r.stdout, "FAIL") != (r.err != nil) {
		t.Errorf("the error is %v after\n%s", r.err, r.stdout)
	}
	for line := range strings.Lines(r.stdout) {
		if strings.HasPrefix(line, outcome) && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			return
		}
	}
	t.Errorf("no line starts with %q and has %q in\n%s", outcome, parts, r.stdout)
}

// manualPermissions returns the permissions that the manual gives a bridge.
func manualPermissions(t *testing.T) (publish, subscribe []string) {
	page, err := os.ReadFile("../../docs/nats.md")
	if err != nil {
		t.Fatal(err)
	}
	lists := regexp.MustCompile(`(?s)permissions \{\s*publish: \[(.*?)\]\s*subscribe: \[(.*?)\]`).FindSubmatch(page)
	quoted := func(list []byte) (subjects []string) {
		for _, match := range regexp.MustCompile(`"([^"]+)"`).FindAllSubmatch(list, -1) {
			subjects = append(subjects, string(match[1]))
		}
		return subjects
	}
	return quoted(lists[1]), quoted(lists[2])
}

func TestCheckConnectNamesEachPermissionOfTheManualThatIsMissing(t *testing.T) {
	t.Parallel()
	publish, subscribe := manualPermissions(t)
	var users []*server.User
	addUser := func(publish, subscribe []string) string {
		name := fmt.Sprint("user", len(users))
		users = append(users, &server.User{Username: name, Password: "p", Permissions: &server.Permissions{
			Publish: &server.SubjectPermission{Allow: publish}, Subscribe: &server.SubjectPermission{Allow: subscribe},
		}})
		return name
	}
	complete, lacking := addUser(publish, subscribe), map[string]string{}
	for i, subject := range publish {
		lacking[fmt.Sprintf("publish to %q\n", subject)] = addUser(slices.Delete(slices.Clone(publish), i, i+1), subscribe)
	}
	for i, subject := range subscribe {
		lacking[fmt.Sprintf("subscribe to %q\n", subject)] = addUser(publish, slices.Delete(slices.Clone(subscribe), i, i+1))
	}
	url := natstest.Start(t, func(o *server.Options) { o.Users = users }).URL()
	checkAs := func(user string) result {
		return checkConnect(t, everyPermission+"nats: {url: '"+url+"', password: p, user: "+user+"}")
	}

	r := checkAs(complete)
	if r.wantLine(t, "ok", "stream JETBRIDGE", "will create it"); r.err != nil || strings.Contains(r.stdout, "warn") {
		t.Errorf("the manual's permissions gave\n%s", r.stdout)
	}
	for fix, user := range lacking {
		outcome := "FAIL"
		if regexp.MustCompile(`(?i)index|proofs|support`).MatchString(fix) {
			outcome = "warn"
		}
		checkAs(user).wantLine(t, outcome, "allow the NATS user to "+fix)
	}
	checkAs("stranger").wantLine(t, "FAIL", "NATS:", "correct the credentials")
}

func TestCheckConnectChangesNothingAndDeliversNothing(t *testing.T) {
	t.Parallel()
	broker := natstest.Start(t)
	nc := broker.Connect(t)
	js, _ := jetstream.New(nc)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "JETBRIDGE", Subjects: []string{"orders.>"}, Metadata: map[string]string{"managed-by": "jetbridge"}})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := js.Publish(t.Context(), "orders.1", []byte(insert)); err != nil {
		t.Fatal(err)
	}
	describe := func() string {
		info, err := stream.Info(t.Context())
		account, accountErr := js.AccountInfo(t.Context())
		if err != nil || accountErr != nil {
			t.Fatal(err, accountErr)
		}
		return fmt.Sprint(info.Config, info.State, account.Streams, account.Consumers)
	}
	before := describe()
	everything, _ := nc.SubscribeSync(">")
	if err := nc.Flush(); err != nil {
		t.Fatal(err)
	}

	checkConnect(t, everyPermission+"nats: {url: '"+broker.URL()+"'}").wantLine(t, "ok", "stream JETBRIDGE: holds 1 messages")

	if err := nc.Flush(); err != nil {
		t.Fatal(err)
	}
	seen, _, _ := everything.Pending()
	if seen == 0 {
		t.Error("the listener saw not even the look-ups")
	}
	for range seen {
		m, _ := everything.NextMsg(rig.Patience)
		if !regexp.MustCompile(`^(_INBOX\.|\$JS\.EVENT\.ADVISORY\.API$|\$JS\.API\.STREAM\.(INFO\.|NAMES))`).MatchString(m.Subject) {
			t.Errorf("a message was delivered on %s", m.Subject)
		}
	}
	if after := describe(); after != before {
		t.Errorf("before: %s\nafter:  %s", before, after)
	}
}

func TestCheckConnectFindsWhatIsWrongWithNATS(t *testing.T) {
	t.Parallel()
	broker := natstest.Start(t, func(o *server.Options) { o.JetStreamDomain = "hub" })
	js, _ := jetstream.New(broker.Connect(t))
	for _, cfg := range []jetstream.StreamConfig{
		{Name: "SHOP", Subjects: []string{"shop.>"}, AllowDirect: true},
		{Name: "THEIRS", Subjects: []string{"them.orders.>"}, Metadata: map[string]string{"managed-by": "jetbridge"}},
		{Name: "NEW_ACCESS", Metadata: map[string]string{"jetbridge.subjects": "them.>"}},
		{Name: "INDIRECT", Subjects: []string{"other.>"}},
	} {
		if _, err := js.CreateStream(t.Context(), cfg); err != nil {
			t.Fatal(err)
		}
	}
	at := func(url, more string) string { return openOrders + "nats: {url: '" + url + "'" + more + "}\n" }
	here := at(broker.URL(), "")
	for settings, want := range map[string][]string{
		openOrders:                           {"ok", "NATS: embedded"},
		at("nats://"+rig.FreeAddress(t), ""): {"FAIL", "NATS:", "start NATS"},
		at(natstest.Start(t, func(o *server.Options) { o.JetStream = false }).URL(), ""):                  {"FAIL", "stream JETBRIDGE", "start nats-server with -js"},
		at(broker.URL(), ", domain: hub"):                                                                 {"ok", "stream JETBRIDGE"},
		at(broker.URL(), ", domain: hbu"):                                                                 {"FAIL", "check nats.domain"},
		here + "stream: {name: SHOP}":                                                                     {"FAIL", "not made by jetbridge"},
		here + "stream: {subject_prefix: shop}":                                                           {"FAIL", "stream SHOP already captures shop.orders"},
		here + "stream: {name: SHOP, manage: false}":                                                      {"FAIL", "nothing of topic orders", "subject_prefix"},
		here + "stream: {name: SHOP, manage: false, subject_prefix: shop}":                                {"ok", "stream SHOP: holds 0 messages"},
		here + "stream: {name: THEIRS}":                                                                   {"FAIL", "stream THEIRS serves an app that publishes to", "its own stream.name"},
		everyPermission + "stream: {name: NEW}\nnats: {url: '" + broker.URL() + "'}":                      {"FAIL", "stream NEW_ACCESS serves an app"},
		"auth: {anonymous: true}\ntopics: [{name: a, reach: published, table: {name: t, columns: [id]}}]": {"warn", "set postgres.url"},
		here + "stream: {name: SHPO, manage: false}":                                                      {"FAIL", "does not exist; create it"},
		here + "stream: {name: INDIRECT, manage: false}":                                                  {"FAIL", "--allow-direct"},
	} {
		checkConnect(t, settings).wantLine(t, want[0], want[1:]...)
	}
}

func TestCheckConnectTriesTheKeySetAndTheCallback(t *testing.T) {
	t.Parallel()
	public, _, _ := ed25519.GenerateKey(nil)
	key := `{"kty":"OKP","crv":"Ed25519","kid":"a","x":"` + base64.RawURLEncoding.EncodeToString(public) + `"}`
	mux := http.NewServeMux()
	for route, body := range map[string]string{
		"GET /keys": `{"keys":[` + key + `]}`, "GET /none": `{"keys":[]}`, "GET /page": "<html>", "POST /anyone": `{"identity":"ann"}`,
	} {
		mux.HandleFunc(route, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
	}
	mux.HandleFunc("POST /auth", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	mux.Handle("/moved", http.RedirectHandler("/auth", http.StatusFound))
	app := httptest.NewServer(mux)
	defer app.Close()

	// NATS is down, which must not keep the other checks from being made.
	down := "http://" + rig.FreeAddress(t)
	rest := "\ntopics: [{name: orders}]\nnats: {url: '" + rig.FreeAddress(t) + "'}"
	keys := func(url string) string {
		return "auth: {jwt: {issuer: a, audience: b, jwks_url: '" + url + "?k=hidden'}}"
	}
	callback := func(url string) string { return "auth: {callback: {url: '" + url + "?k=hidden'}}" }
	for settings, want := range map[string][]string{
		keys(app.URL + "/keys"):       {"ok", "key set: keys for signatures: 1"},
		keys(app.URL + "/none"):       {"FAIL", "key set", "auth.jwt.secret"},
		keys(app.URL + "/page"):       {"FAIL", "not a JSON Web Key Set", "jwks_uri"},
		keys(app.URL + "/typo"):       {"FAIL", "answered 404", "auth.jwt.jwks_url"},
		callback(app.URL + "/auth"):   {"ok", "callback: answers 401"},
		callback(app.URL + "/anyone"): {"FAIL", "200 to a visitor with no session"},
		callback(app.URL + "/moved"):  {"FAIL", "302", "the final address"},
		callback(app.URL + "/keys"):   {"FAIL", "405", "takes a POST"},
		callback(down):                {"FAIL", "callback", "start the app"},
	} {
		r := checkConnect(t, settings+rest)
		if r.wantLine(t, want[0], want[1:]...); strings.Contains(r.stdout, "hidden") {
			t.Errorf("a secret in an address was printed:\n%s", r.stdout)
		}
	}
}
