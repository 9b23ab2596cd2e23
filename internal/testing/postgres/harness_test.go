//go:build linux

package postgres

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/jetbridge/jetbridge/internal/testing/pgtest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

var serverSettings = append([]string{"fsync=off", "max_connections=300", "max_prepared_transactions=4"}, pgtest.Logical...)

// blank is copied for each server, as initdb is slow. It never starts.
var blank struct {
	once   sync.Once
	server *pgtest.Server
	err    error
}

// shared is the server of the tests that do it no harm.
var shared struct {
	once   sync.Once
	server *pgtest.Server
	err    error
}

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "12") // A default. Most of the time goes to waiting.
	code := m.Run()
	for _, server := range []*pgtest.Server{shared.server, blank.server} {
		if server != nil {
			server.Close()
		}
	}
	os.Exit(code)
}

func must(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, pgtest.ErrNotInstalled) && !suite.Postgres.On() {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// smokeTests run whenever Postgres is installed.
var smokeTests = []string{"TestCommittedChangesReachASocketInOrder", "TestPublishingFromSQL", "TestALoadFollowsTheOrderOfAKeyFromAnExtension"}

// requireSuite skips any other test, unless the suite was asked for.
func requireSuite(t *testing.T) {
	t.Helper()
	if !slices.Contains(smokeTests, t.Name()) {
		suite.Postgres.Require(t)
	}
}

func newServer(t *testing.T, settings ...string) (*pgtest.Server, error) {
	blank.once.Do(func() { blank.server, blank.err = pgtest.New("", rig.Spawn) })
	if blank.err != nil {
		return nil, blank.err
	}
	return blank.server.Copy(rig.FreeAddress(t), settings...)
}

func sharedServer(t *testing.T) *pgtest.Server {
	t.Helper()
	requireSuite(t)
	shared.once.Do(func() {
		// The port outlives this test's claim on it, but other tests pass over one that is in use.
		if shared.server, shared.err = newServer(t, serverSettings...); shared.err == nil {
			shared.err = shared.server.Start()
		}
	})
	must(t, shared.err)
	return shared.server
}

// ownServer returns a running server that the test may kill.
func ownServer(t *testing.T, settings ...string) *pgtest.Server {
	t.Helper()
	requireSuite(t)
	server, err := newServer(t, slices.Concat(serverSettings, settings)...)
	must(t, err)
	t.Cleanup(server.Close)
	must(t, server.Start())
	return server
}

const (
	issuesTable = `create table issues (id bigint primary key, tenant text, title text, version int not null default 0, secret text);`
	issuesTopic = `{name: issues, reach: published, state: true, table: {name: public.issues, subject: [tenant], columns: [id, title, version]}}`
)

func settingsOf(topics ...string) string {
	return "auth: {anonymous: true}\ntopics:\n  - " + strings.Join(topics, "\n  - ") + "\n"
}

// app is a database, whose owner is no superuser, and jetbridge's settings for it.
type app struct {
	t        *testing.T
	server   *pgtest.Server
	name     string
	url      string
	db       *pgxpool.Pool
	settings string
}

// newApp runs the SQL in a new database. It does not apply the migration.
func newApp(t *testing.T, server *pgtest.Server, sql, settings string) *app {
	t.Helper()
	a := &app{t: t, server: server, settings: settings}
	var err error
	a.name, a.url, err = server.NewDatabase()
	must(t, err)
	a.db, err = pgxpool.New(t.Context(), a.url+"&pool_max_conns=12")
	must(t, err)
	t.Cleanup(a.db.Close)
	a.exec(sql)
	return a
}

// start is newApp on the shared server, the migration and a bridge.
func start(t *testing.T, sql, settings string) (*app, *rig.Bridge) {
	t.Helper()
	a := newApp(t, sharedServer(t), sql, settings)
	a.migrate()
	b := a.serve("")
	a.drain(b)
	return a, b
}

func (a *app) exec(sql string, args ...any) {
	a.t.Helper()
	_, err := a.db.Exec(a.t.Context(), sql, args...)
	must(a.t, err)
}

// begin runs the SQL in a transaction that it leaves open.
func (a *app) begin(sql string) pgx.Tx {
	a.t.Helper()
	tx, err := a.db.Begin(a.t.Context())
	must(a.t, err)
	a.t.Cleanup(func() { _ = tx.Rollback(a.t.Context()) })
	_, err = tx.Exec(a.t.Context(), sql)
	must(a.t, err)
	return tx
}

func (a *app) text(query string) (value string) {
	a.t.Helper()
	must(a.t, a.db.QueryRow(a.t.Context(), "select coalesce(("+query+")::text, '')").Scan(&value))
	return value
}

// launch starts a jetbridge command with the app's settings.
func (a *app) launch(args ...string) *rig.Process {
	a.t.Helper()
	p := rig.NewProcess(a.t, append([]string{rig.Binary(a.t)}, args...)...)
	p.WriteFile("jetbridge.yaml", a.settings)
	p.Env = []string{"JETBRIDGE_POSTGRES_URL=" + a.url}
	p.Launch()
	return p
}

// wantExit waits for a process, and checks its exit code and what it printed.
func wantExit(t *testing.T, p *rig.Process, code int, parts ...string) {
	t.Helper()
	if got := p.Wait(); got != code {
		t.Fatalf("%q exited with %d: %s%s", p.Args[1:], got, p.Output(), p.Log())
	}
	wantParts(t, p.Output()+p.Log(), parts...)
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q lacks %q", text, part)
		}
	}
}

// tryMigrate pipes jetbridge sql to psql.
func (a *app) tryMigrate(flags ...string) error {
	a.t.Helper()
	sql := a.launch(append([]string{"sql"}, flags...)...)
	wantExit(a.t, sql, 0)
	return a.psql(sql.Output())
}

func (a *app) psql(script string) error {
	a.t.Helper()
	path, err := pgtest.Program("psql")
	must(a.t, err)
	psql := exec.Command(path, "-X", "-v", "ON_ERROR_STOP=1", a.url)
	psql.Stdin = strings.NewReader(script)
	_, err = rig.Output(psql)
	return err
}

func (a *app) migrate(flags ...string) {
	a.t.Helper()
	must(a.t, a.tryMigrate(flags...))
}

func (a *app) backfill(topic string) {
	a.t.Helper()
	wantExit(a.t, a.launch("backfill", topic), 0, "the topic is complete")
}

// bridge returns a bridge that has not started. With no natsURL, NATS is embedded.
func (a *app) bridge(natsURL string) *rig.Bridge {
	a.t.Helper()
	b := rig.NewBridge(a.t, natsURL, a.settings)
	a.t.Cleanup(func() {
		if a.t.Failed() {
			a.t.Logf("Postgres logged:\n%s", a.server.Log())
		}
	})
	b.Env = append(b.Env, "JETBRIDGE_POSTGRES_URL="+a.url, "JETBRIDGE_NATS_EMBEDDED_FSYNC=2m")
	return b
}

// serve starts a bridge, and waits until it relays.
func (a *app) serve(natsURL string) *rig.Bridge {
	a.t.Helper()
	b := a.bridge(natsURL)
	b.Start()
	b.WaitMetric("jetbridge_relay_active", 1)
	return b
}

// drain waits until everything that is committed has been published, and the first topic's table is loaded.
func (a *app) drain(b *rig.Bridge) {
	a.t.Helper()
	b.WaitStatus("/head?committed=1&topic="+regexp.MustCompile(`(?s)topics:.*?name: (\w+)`).FindStringSubmatch(a.settings)[1], http.StatusOK)
}

func (a *app) version() (major int) {
	a.t.Helper()
	must(a.t, a.db.QueryRow(a.t.Context(), `select current_setting('server_version_num')::int / 10000`).Scan(&major))
	return major
}

// event is a change or a control message.
type event struct {
	ID      uint64
	Subject string
	Data    struct {
		Type, Key string
		Value     json.RawMessage
		Headers   struct{ Operation, Control, Txid string }
	}
}

// String leaves out the type and the txid.
func (e event) String() string {
	d := e.Data
	return strings.Join(strings.Fields(fmt.Sprintf("%s %s%s %s", e.Subject, d.Headers.Operation, d.Headers.Control, d.Key)), " ")
}

func eventOf(t testing.TB, f rig.Frame) (e event) {
	if err := json.Unmarshal([]byte(f.Raw), &e); err != nil {
		t.Errorf("%s: %v", f.Raw, err)
	}
	return e
}

func follow(b *rig.Bridge, topic string, header ...string) *rig.Socket {
	s := b.Dial("topic="+topic, header...)
	s.Expect("subscribed")
	return s
}

// expect reads events, each written as "subject operation key", and returns the last.
func expect(t *testing.T, s *rig.Socket, want ...string) (e event) {
	t.Helper()
	for _, text := range want {
		if e = eventOf(t, s.Expect("event")); e.String() != text {
			t.Fatalf("got the event %q, want %q of %q", e, text, want)
		}
	}
	return e
}

type state struct {
	Cursor   uint64
	Complete bool
	Events   []event
}

func readState(t *testing.T, b *rig.Bridge, path string) (s state) {
	t.Helper()
	b.WaitStatus("/state/"+path, http.StatusOK).Decode(t, &s)
	return s
}

// entities maps "subject key" to a value.
type entities map[string]string

func (s state) entities() entities {
	all := entities{}
	for _, e := range s.Events {
		all[e.Subject+" "+e.Data.Key] = string(e.Data.Value)
	}
	return all
}

// issues returns the entities that the table of issuesTopic should make.
func (a *app) issues() entities {
	a.t.Helper()
	rows, err := a.db.Query(a.t.Context(), `
		select tenant || ' ' || id, format('{"id":%s,"title":%s,"version":%s}', id, coalesce(to_json(title), 'null'), to_json(version))
		from issues where tenant::text <> ''`)
	must(a.t, err)
	all := entities{}
	var name, value string
	_, err = pgx.ForEachRow(rows, []any{&name, &value}, func() error { all[name] = value; return nil })
	must(a.t, err)
	return all
}

// difference describes a few of the entities that differ, and is empty if none does.
func difference(got, want entities) (text string) {
	both := maps.Clone(got)
	maps.Copy(both, want)
	for name := range both {
		if got[name] != want[name] && len(text) < 1000 {
			text += fmt.Sprintf("\n%s is %q, want %q", name, got[name], want[name])
		}
	}
	return text
}

// wantTable checks that the state of issues equals the table.
func (a *app) wantTable(b *rig.Bridge, complete bool) {
	a.t.Helper()
	a.drain(b)
	s := readState(a.t, b, "issues")
	if diff := difference(s.entities(), a.issues()); diff != "" || s.Complete != complete {
		a.t.Fatalf("the state says complete: %v, want %v%s", s.Complete, complete, diff)
	}
}

// awaitTable waits until the state of issues is complete and equals the table, with no command from the operator.
func (a *app) awaitTable(b *rig.Bridge) {
	a.t.Helper()
	var s state
	defer func() {
		if a.t.Failed() {
			a.t.Logf("the state says complete: %v%s", s.Complete, difference(s.entities(), a.issues()))
		}
	}()
	rig.Eventually(a.t, "the state to equal the table", func() bool {
		s = readState(a.t, b, "issues")
		return s.Complete && difference(s.entities(), a.issues()) == ""
	})
}

// expectTruncated reads up to the notice of a loss.
func expectTruncated(t *testing.T, s *rig.Socket) {
	t.Helper()
	for f := s.Next(); !f.Truncated; f = s.Next() {
		if f.Type == "close" {
			t.Fatalf("the socket closed: %+v", f)
		}
	}
}

func statusOf(t *testing.T, b *rig.Bridge) string {
	t.Helper()
	return b.Keyed("GET", "/admin/status", "").Body
}

// awaitProblem waits until the bridge's log and its status, which the console shows, have a text.
func awaitProblem(t *testing.T, b *rig.Bridge, text string) {
	t.Helper()
	b.WaitLog(text)
	rig.Eventually(t, "the status to say "+text, func() bool { return strings.Contains(statusOf(t, b), text) })
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}
