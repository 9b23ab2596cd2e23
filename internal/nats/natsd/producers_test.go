package natsd

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const key = "the-api-key-of-this-test"

type guarded struct {
	*Server
	t             *testing.T
	admin         *nats.Conn
	events, state jetstream.Stream
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// startGuarded runs a server with the topic orders, and a stream that producers must not reach.
func startGuarded(t *testing.T) *guarded {
	t.Parallel()
	g := &guarded{t: t, Server: must(Start(Options{
		Listen: "127.0.0.1:0", DataDir: t.TempDir(), Fsync: time.Minute, Logger: slog.New(slog.DiscardHandler),
		Token: key, Subjects: []string{"orders", "orders.>"},
	}))}
	t.Cleanup(g.Close)
	g.admin = g.connect(nats.Token(key))
	js := must(jetstream.New(g.admin, jetstream.WithDefaultTimeout(time.Minute)))
	g.events = must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "E", Subjects: []string{"orders", "orders.>"}, AllowDirect: true, AllowAtomicPublish: true}))
	g.state = must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"_JETBRIDGE.>"}, AllowRollup: true}))
	must(js.Publish(t.Context(), "orders.ann", []byte("private")))
	must(js.Publish(t.Context(), "_JETBRIDGE.E.access.1", []byte("a revocation")))
	return g
}

func (g *guarded) connect(opts ...nats.Option) *nats.Conn {
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	nc := must(nats.Connect(g.Addr(), append(opts, quiet, nats.Timeout(time.Minute), nats.NoReconnect())...))
	g.t.Cleanup(nc.Close)
	return nc
}

func (g *guarded) publish(nc *nats.Conn, header nats.Header) (*jetstream.PubAck, error) {
	js := must(jetstream.New(nc, jetstream.WithDefaultTimeout(time.Minute)))
	return js.PublishMsg(g.t.Context(), &nats.Msg{Subject: "orders.ann", Header: header, Data: []byte("{}")})
}

func TestAClientWithNoCredentialPublishesAndGetsItsAcknowledgements(t *testing.T) {
	g := startGuarded(t)
	for i, nc := range []*nats.Conn{g.connect(), g.connect(nats.CustomInboxPrefix("shop"))} {
		if ack, err := g.publish(nc, nats.Header{"Jetbridge-Audience": {"ann"}}); err != nil || ack.Sequence != uint64(i+2) {
			t.Fatalf("got %+v, %v", ack, err)
		}
	}
	nc := g.connect()
	first := &nats.Msg{Subject: "orders", Header: nats.Header{"Nats-Batch-Id": {"b"}, "Nats-Batch-Sequence": {"1"}}}
	if reply := must(nc.RequestMsg(first, time.Minute)); len(reply.Data) > 0 {
		t.Fatalf("the batch was refused: %s", reply.Data)
	}
	if ack, err := g.publish(nc, nats.Header{"Nats-Batch-Id": {"b"}, "Nats-Batch-Sequence": {"2"}, "Nats-Batch-Commit": {"1"}}); err != nil || ack.Sequence != 5 {
		t.Fatalf("the batch got %+v, %v", ack, err)
	}
	if stored := must(g.events.GetMsg(t.Context(), 2)); stored.Header.Get("Jetbridge-Audience") != "ann" || stored.Header.Get("Nats-Request-Info") != "" {
		t.Errorf("the stored headers are %v", stored.Header)
	}
}

func TestAClientWithNoCredentialReachesNothingElse(t *testing.T) {
	g := startGuarded(t)
	nc := g.connect()
	for _, subject := range []string{
		"$JS.API.DIRECT.GET.E.orders.ann", "$JS.API.STREAM.INFO.E", "$JS.API.STREAM.PURGE.S", "$SYS.REQ.ACCOUNT.PING.CONNZ",
		"_JETBRIDGE.E.access.2", "undeclared",
	} {
		if reply, err := nc.Request(subject, nil, time.Minute); !errors.Is(err, nats.ErrNoResponders) {
			t.Errorf("%s answered %v, %v", subject, reply, err)
		}
	}
	if _, err := g.publish(nc, nats.Header{"Nats-Rollup": {"all"}}); err == nil {
		t.Error("a rollup was stored")
	}

	// Whatever reaches the streams' account on another subject would show here.
	arrived := must(g.admin.SubscribeSync("_JETBRIDGE.>"))
	g.flush(g.admin)
	for _, target := range []string{"_JETBRIDGE.E.access.2", "$JS.API.STREAM.PURGE.E", "$JS.API.STREAM.MSG.DELETE.E", "$JS.ACK.E.c.1.1.1.1.0"} {
		for _, m := range []*nats.Msg{
			{Subject: "orders.ann", Reply: target},
			{Subject: "orders.ann", Header: nats.Header{"Nats-Trace-Dest": {target}}},
		} {
			if err := g.connectAndSend(m); err != nil {
				t.Fatal(err)
			}
		}
	}
	must(g.publish(nc, nil))
	g.flush(g.admin)
	if n, _, _ := arrived.Pending(); n > 0 {
		t.Errorf("%d messages reached the bridge's own subjects", n)
	}
	events, state := must(g.events.Info(t.Context())).State, must(g.state.Info(t.Context())).State
	if events.Msgs != events.LastSeq || state.Msgs != 1 || state.LastSeq != 1 {
		t.Errorf("the streams hold %+v and %+v", events, state)
	}
}

// connectAndSend uses a connection of its own, as the server closes one for some messages.
func (g *guarded) connectAndSend(m *nats.Msg) error {
	nc := g.connect()
	err := nc.PublishMsg(m)
	_ = nc.FlushTimeout(time.Minute)
	return err
}

func (g *guarded) flush(nc *nats.Conn) {
	if err := nc.FlushTimeout(time.Minute); err != nil {
		g.t.Fatal(err)
	}
}

func TestAClientWithNoCredentialNeitherHearsNorAnswersAnother(t *testing.T) {
	g := startGuarded(t)
	listener, producer := g.connect(), g.connect()
	heard := must(listener.SubscribeSync(">"))
	g.flush(listener)
	for _, other := range []*nats.Conn{producer, g.admin} {
		inbox := must(other.SubscribeSync("_INBOX.known"))
		g.flush(other)
		if err := listener.Publish("_INBOX.known", []byte("forged")); err != nil {
			t.Fatal(err)
		}
		must(heard.NextMsg(time.Minute)) // its own
		if err := other.PublishRequest("orders.ann", "_INBOX.known", []byte("private")); err != nil {
			t.Fatal(err)
		}
		if reply := must(inbox.NextMsg(time.Minute)); !strings.Contains(string(reply.Data), `"seq"`) {
			t.Errorf("the acknowledgement is %s", reply.Data)
		}
	}
	must(g.events.GetMsg(t.Context(), 1))
	g.flush(listener)
	if n, _, _ := heard.Pending(); n > 0 {
		t.Errorf("the listener heard %s", must(heard.NextMsg(0)).Subject)
	}
}

func TestAWrongTokenIsRefused(t *testing.T) {
	g := startGuarded(t)
	for _, credential := range []nats.Option{nats.Token("wrong"), nats.UserInfo("ann", key)} {
		if _, err := nats.Connect(g.Addr(), credential, nats.Timeout(time.Minute)); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("got %v", err)
		}
	}
}

func TestShortLivedClientsReuseAccounts(t *testing.T) {
	g := startGuarded(t)
	for range 200 {
		nc := g.connect()
		must(g.publish(nc, nil))
		nc.Close()
	}
	if accounts := len(must(g.ns.Accountz(nil)).Accounts); accounts > 50 {
		t.Errorf("200 clients in a row left %d accounts", accounts)
	}
}

func TestDevRefusesADirectoryOfServe(t *testing.T) {
	t.Parallel()
	run := func(dir string, dev bool) error {
		s, err := Start(Options{Listen: "127.0.0.1:0", DataDir: dir, Dev: dev, Logger: slog.New(slog.DiscardHandler)})
		if err == nil {
			s.Close()
		}
		return err
	}
	used, unmarked := t.TempDir(), t.TempDir()
	if err := errors.Join(run(used, true), run(used, true), run(used, false), os.MkdirAll(filepath.Join(unmarked, "jetstream", "$G", "streams"), 0o750)); err != nil {
		t.Fatal(err)
	}
	for _, dir := range []string{used, unmarked} {
		if err := run(dir, true); err == nil || !strings.Contains(err.Error(), "--data-dir") {
			t.Errorf("dev got %v", err)
		}
		if err := run(dir, false); err != nil {
			t.Errorf("after the refusal, serve got %v", err)
		}
	}
}
