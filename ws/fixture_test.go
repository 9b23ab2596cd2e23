package ws_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/seal"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
	"github.com/jetbridge/jetbridge/jetstream"
	"github.com/jetbridge/jetbridge/ws"
)

func TestMain(m *testing.M) {
	suite.Parallel(24)
	goleak.VerifyTestMain(m)
}

var change = rig.Insert("k", "1")

// sized is a change of about n bytes.
func sized(n int) string { return rig.Insert("k", `"`+strings.Repeat("v", n)+`"`) }

type options struct {
	stream jetstream.Options
	bridge bridge.Options
	ws     ws.Options
	link   link
}

// link is a kind of connection. Each is written to in its own way.
type link string

const (
	sidecarTLS  link = "the sidecar's TLS"
	embedderTLS link = "an embedder's TLS"
)

var links = []link{"TCP", sidecarTLS, embedderTLS}

// fixture is the three public packages, joined as a Go program would, on a real NATS.
type fixture struct {
	*rig.Bridge
	t        *testing.T
	nats     *natstest.Server
	producer *rig.Producer
	js       natsjs.JetStream
	core     *bridge.Bridge
	handler  *ws.Handler
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, o options) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{t: t, nats: natstest.Start(t)}
	nc := f.nats.Connect(t)
	o.stream.Logger, o.bridge.Logger = slog.New(slog.DiscardHandler), slog.New(slog.DiscardHandler)
	o.bridge.Topics = []bridge.Topic{
		{Name: "orders", Reach: bridge.Published}, {Name: "chat", Reach: bridge.Published}, {Name: "shops", Reach: bridge.Consented},
	}
	if o.ws.Authenticate == nil {
		o.ws.Authenticate = func(r *http.Request) (bridge.Caller, error) { return bridge.Caller{Identity: r.Header.Get("Who")}, nil }
	}
	o.stream.FirstID = cmp.Or(o.stream.FirstID, 1)
	log, err := jetstream.New(nc, o.stream)
	ok(t, err)
	f.core, err = bridge.New(log, o.bridge)
	ok(t, err)
	f.handler, err = ws.New(f.core, o.ws)
	ok(t, err)

	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- f.core.Run(ctx) }()
	server := httptest.NewUnstartedServer(f.handler)
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	switch o.link {
	case embedderTLS:
		server.StartTLS()
	case sidecarTLS:
		server.Listener = seal.NewListener(server.Listener, certified.TLS)
		server.Start()
		server.URL = strings.Replace(server.URL, "http", "https", 1)
	default:
		server.Start()
	}
	t.Cleanup(func() {
		ok(t, f.handler.Shutdown(ctx))
		server.Close()
		stop()
		ok(t, <-done)
		if stats := f.core.Stats(); stats.Connections+stats.Subscriptions+stats.CatchingUp != 0 {
			t.Errorf("left behind: %+v", stats)
		}
	})
	f.Bridge = rig.At(t, server.URL)
	f.TLS = certified.Client().Transport.(*http.Transport).TLSClientConfig
	f.producer = rig.Connect(t, f.nats.URL())
	f.js, err = natsjs.New(nc)
	ok(t, err)
	rig.Eventually(t, "the bridge", func() bool { return f.core.Ready() == nil })
	return f
}

// publish stores n changes and waits until the bridge has them. It returns the last id.
func (f *fixture) publish(subject, body string, n int) (last uint64) {
	f.t.Helper()
	for range n {
		last = f.producer.Publish(subject, body)
	}
	rig.Eventually(f.t, "the follower", func() bool { return f.core.Stats().Position.ID >= last })
	return last
}

func (f *fixture) stream() natsjs.Stream {
	f.t.Helper()
	stream, err := f.js.Stream(f.t.Context(), "JETBRIDGE")
	ok(f.t, err)
	return stream
}

func (f *fixture) epoch() string { return f.core.Stats().Position.Epoch }

// expectSubscribed reads a `subscribed`.
func (f *fixture) expectSubscribed(s *rig.Socket, head uint64, truncated bool) {
	f.t.Helper()
	if got := s.Expect("subscribed"); got.Head != head || got.Truncated != truncated {
		f.t.Fatalf("want head %d and truncated %t, got %s", head, truncated, got.Raw)
	}
}

// expectResume subscribes in each of the three ways, and reads the replay. It then
// publishes, to show that nothing else was coming and that live events follow.
func (f *fixture) expectResume(since any, truncated bool, replay ...uint64) {
	f.t.Helper()
	head := f.stream().CachedInfo().State.LastSeq
	query := fmt.Sprint("topic=orders&since=", since)
	plain, byURL, byFrame := f.Dial(query), f.DialKiosk(query), f.DialKiosk("")
	byFrame.Subscribe(fmt.Sprintf(`"topic":"orders","since":"%v"`, since))
	for _, s := range []*rig.Socket{plain, byURL, byFrame} {
		if s != plain {
			s.Expect("welcome")
		}
		if s == byURL && !truncated && len(replay) > 0 {
			f.expectSubscribed(s, uint64(since.(int)), false) // Kiosk's listener takes this head as its cursor.
		} else {
			f.expectSubscribed(s, head, truncated)
		}
		if s != plain {
			s.Expect("confirm_subscription")
		}
		s.ExpectEvents(replay...)
	}
	live := f.publish("orders", change, 1)
	for _, s := range []*rig.Socket{plain, byURL, byFrame} {
		s.ExpectEvents(live)
		s.Close()
	}
}

func (f *fixture) expectDisconnect(s *rig.Socket, reason string, reconnect bool, code int, parts ...string) {
	f.t.Helper()
	if got := s.Expect("disconnect"); got.Reason != reason || !strings.Contains(got.Raw, fmt.Sprintf(`"reconnect":%t`, reconnect)) {
		f.t.Fatalf("want %s, got %s", reason, got.Raw)
	}
	s.ExpectClose(code, parts...)
}

// gate is an authorizer whose Allow waits to be answered.
type gate chan error

func (gate) Confirm(_ context.Context, c bridge.Caller) (bridge.Caller, error) { return c, nil }

func (g gate) Allow(ctx context.Context, _ bridge.Caller, _, _ string) (bool, error) {
	select {
	case err := <-g:
		return true, err
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

func openGate() gate {
	g := make(gate)
	close(g)
	return g
}
