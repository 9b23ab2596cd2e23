package jetstream_test

import (
	"bytes"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/jetstream"
)

// gate is a connection that, from the first read put to the leader, passes no reply until enough such reads are out.
type gate struct {
	net.Conn
	t      *testing.T
	enough int64
	asked  atomic.Int64
}

func (g *gate) Dial(network, address string) (_ net.Conn, err error) {
	g.Conn, err = net.Dial(network, address)
	return g, err
}

func (g *gate) Write(p []byte) (int, error) {
	g.asked.Add(int64(bytes.Count(p, []byte("STREAM.MSG.GET"))))
	return g.Conn.Write(p)
}

func (g *gate) Read(p []byte) (int, error) {
	n, err := g.Conn.Read(p)
	for g.asked.Load() > 0 && g.asked.Load() < g.enough && g.t.Context().Err() == nil {
		time.Sleep(time.Millisecond)
	}
	return n, err
}

func TestAPagesGapsAreConfirmedInOneRoundTrip(t *testing.T) {
	t.Parallel()
	const gaps = 40
	server := natstest.Start(t)
	stream, err := manager(t, server).CreateStream(t.Context(), natsjs.StreamConfig{Name: "JETBRIDGE", Subjects: []string{"t.*"}, AllowDirect: true, MaxMsgSize: 1024})
	ok(t, err)
	r := follow(t, server.Connect(t, nats.SetCustomDialer(&gate{t: t, enough: gaps})), jetstream.Options{Adopt: true}, "t")
	r.awaitAttached()
	producer := rig.Connect(t, server.URL())
	var want, got []uint64
	for range gaps {
		producer.Publish("t.erased", "x")
		want = append(want, producer.Publish("t.kept", "x"))
	}
	r.await("every message", func() bool { return r.at == 2*gaps })
	ok(t, stream.Purge(t.Context(), natsjs.WithPurgeSubject("t.erased")))

	page, err := r.log.Read(t.Context(), 0, 2*gaps)
	ok(t, err)
	for _, m := range page.Messages {
		got = append(got, m.ID)
	}
	if page.Through != 2*gaps || !slices.Equal(got, want) {
		t.Fatalf("got %v through %d", got, page.Through)
	}
}

func TestTheFollowerConfirmsManyGapsInOneRoundTrip(t *testing.T) {
	t.Parallel()
	const gaps = 40
	server := natstest.Start(t)
	stream, err := manager(t, server).CreateStream(t.Context(), natsjs.StreamConfig{Name: "JETBRIDGE", Subjects: []string{"t.*"}, AllowDirect: true, MaxMsgSize: 1024})
	ok(t, err)
	producer := rig.Connect(t, server.URL())
	last := producer.Publish("t.kept", "x")
	for range gaps {
		producer.Publish("t.erased", "x")
		last = producer.Publish("t.kept", "x")
	}
	ok(t, stream.Purge(t.Context(), natsjs.WithPurgeSubject("t.erased")))
	r := follow(t, server.Connect(t, nats.SetCustomDialer(&gate{t: t, enough: gaps})), jetstream.Options{Adopt: true}, "t")
	r.await("every message", func() bool { return r.at == last })
}
