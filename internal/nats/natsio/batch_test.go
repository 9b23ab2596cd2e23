package natsio

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/natstest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// sparseStream stores 300 messages on two subjects and deletes some. It returns the
// sequences that remain, by filter.
func sparseStream(t *testing.T, allowDirect bool) (jetstream.JetStream, map[string][]uint64) {
	js := must(jetstream.New(natstest.Start(t).Connect(t)))
	stream := must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"s.*"}, AllowDirect: allowDirect, Storage: jetstream.MemoryStorage}))
	remain := map[string][]uint64{}
	for seq := uint64(1); seq <= 300; seq++ {
		subject := []string{"s.rare", "s.common"}[min(seq%10, 1)]
		must(js.Publish(t.Context(), subject, fmt.Append(nil, seq)))
		if seq%7 == 0 || seq > 100 && seq < 180 {
			must(0, stream.DeleteMsg(t.Context(), seq))
			continue
		}
		remain[""], remain[subject] = append(remain[""], seq), append(remain[subject], seq)
	}
	return js, remain
}

func wantBatches(t *testing.T, s *Stream, filter string, want []uint64) {
	t.Helper()
	const count = 50
	for from, rest := uint64(1), want; len(rest) > 0; {
		var got []uint64
		for _, m := range must(s.Batch(t.Context(), Query{From: from, Filter: filter, Count: count})) {
			if got = append(got, m.Seq); string(m.Body) != strconv.FormatUint(m.Seq, 10) || m.Subject[:2] != "s." {
				t.Fatalf("got %+v", m)
			}
		}
		if !slices.Equal(got, rest[:min(count, len(rest))]) {
			t.Fatalf("%q from %d: got %v, want the first %d of %v", filter, from, got, count, rest)
		}
		from, rest = got[len(got)-1]+1, rest[len(got):]
	}
}

func TestBothReadsTakeAFilter(t *testing.T) {
	t.Parallel()
	js, remain := sparseStream(t, true)
	s := NewStream(js, "S", time.Minute)
	for filter, want := range remain {
		wantBatches(t, s, filter, want)
	}
	if m, found, err := s.Next(t.Context(), 101, "*.rare"); err != nil || !found || m.Seq != 180 {
		t.Errorf("got %+v, %v", m, err)
	}
	if m, found, err := s.Next(t.Context(), 1, "s.none"); err != nil || found {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestASlowReadHasAConnectionOfItsOwnIfTheServerAllowsOne(t *testing.T) {
	t.Parallel()
	for _, limit := range []int{1, 2} {
		nc := natstest.Start(t, func(o *server.Options) { o.MaxConn = limit }).Connect(t)
		js := must(jetstream.New(nc))
		must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}, AllowDirect: true}))
		for range 50 {
			must(js.Publish(t.Context(), "s", nil))
		}
		s, before := NewStream(js, "S", time.Minute), nc.Stats().InMsgs
		for range 2 {
			if batch := must(s.Batch(t.Context(), Query{From: 1, Filter: "s", Count: 50, Slow: true})); len(batch) != 50 {
				t.Fatalf("with %d connections allowed, got %d messages", limit, len(batch))
			}
		}
		if onMain := nc.Stats().InMsgs - before; (onMain >= 100) != (limit == 1) || limit == 2 && onMain >= 50 {
			t.Errorf("with %d connections allowed, %d replies came over the first", limit, onMain)
		}
		s.side.conn.Close()
		if batch := must(s.Batch(t.Context(), Query{From: 50, Count: 1, Slow: true})); len(batch) != 1 {
			t.Errorf("after the side connection closed, got %d messages", len(batch))
		}
	}
}

// That happens when the mirror is in the bridge's cluster and the stream in another.
func TestBatchesStayFullWhenOnlyAMirrorAnswers(t *testing.T) {
	t.Parallel()
	js, remain := sparseStream(t, false)
	must(js.Conn().Subscribe("$JS.API.DIRECT.GET.S", func(m *nats.Msg) {
		_ = m.RespondMsg(&nats.Msg{Header: nats.Header{
			"Nats-Stream": {"S", "MIRROR"}, "Nats-Subject": {"archive.s"}, "Nats-Sequence": {"1"}, "Nats-Time-Stamp": {"2026-01-01T00:00:00Z"},
		}})
	}))
	s := NewStream(js, "S", time.Minute)
	for filter, want := range remain {
		wantBatches(t, s, filter, want)
	}
	if got := must(s.Batch(t.Context(), Query{From: 1, Count: 50, MaxBytes: 20})); len(got) != 3 {
		t.Errorf("20 bytes gave %d messages of 9", len(got))
	}
}

func TestALaggingReplicaIsNotAskedWhileTheHolesCannotBeListed(t *testing.T) {
	t.Parallel()
	js, _ := sparseStream(t, false)
	must(js.Conn().Subscribe("$JS.API.DIRECT.GET.S", func(m *nats.Msg) { // It still has the deleted message 7.
		_ = m.RespondMsg(&nats.Msg{Header: nats.Header{
			"Nats-Stream": {"S"}, "Nats-Subject": {"s.common"}, "Nats-Sequence": {"7"}, "Nats-Time-Stamp": {"2026-01-01T00:00:00Z"},
		}})
	}))
	s := NewStream(js, "S", time.Minute)
	for _, c := range []struct {
		holes           int
		current, served bool
	}{{50_000, false, true}, {50_001, true, true}, {50_001, false, false}} {
		info := *must(s.Info(t.Context()))
		info.State.NumDeleted = c.holes
		info.Cluster = &jetstream.ClusterInfo{Replicas: []*jetstream.PeerInfo{{Current: c.current, Active: time.Millisecond}}}
		s.recent.Store(&datedInfo{&info, time.Now().Add(time.Hour)})
		if batch := must(s.Batch(t.Context(), Query{From: 7, Count: 1})); len(batch) != 1 || (batch[0].Seq == 7) != c.served {
			t.Errorf("%+v: a batch has %+v", c, batch)
		}
		for m, err := range s.Each(t.Context(), []uint64{7}, false) {
			if err != nil || (m.Seq == 7) != c.served {
				t.Errorf("%+v: a read by id gave %+v, %v", c, m, err)
			}
		}
	}
}

func TestVersionsAreComparedByNumber(t *testing.T) {
	for version, want := range map[Version][4]bool{ // atomic, purges, forgets, deadlocks
		"": {false, true, true, false}, "2.11.1": {false, true, true, false}, "2.11.17": {false, false, true, false},
		"2.12.0-RC.1": {true, false, true, true}, "2.12.2": {true, false, true, true}, "2.12.15": {true, false, true, false},
		"2.14.10": {true, false, false, false}, "3.0.0": {true, false, false, false},
	} {
		if got := [4]bool{version.HasAtomicBatches(), version.PurgesAtRestart(), version.ForgetsCreated(), version.DeadlocksOnBatch()}; got != want {
			t.Errorf("%q: got %v", version, got)
		}
	}
}

// BenchmarkBatch compares the ways to read a page of 1,024 messages of 220 bytes.
func BenchmarkBatch(b *testing.B) {
	js := must(jetstream.New(natstest.Start(b).Connect(b)))
	must(js.CreateStream(b.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}, AllowDirect: true, MaxMsgSize: 512 << 10}))
	q := Query{From: 1, Count: 1024}
	for range q.Count {
		must(js.Publish(b.Context(), "s", make([]byte, 220)))
	}
	s := NewStream(js, "S", time.Minute)
	run := func(name string, read func() ([]Message, error)) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if n := len(must(read())); n != q.Count {
					b.Fatalf("read %d messages", n)
				}
			}
		})
	}
	run("direct", func() ([]Message, error) { return s.Batch(b.Context(), q) })
	run("leader", func() ([]Message, error) { return s.leaderBatch(b.Context(), q, windowReads) })
	run("leader, one at a time", func() ([]Message, error) { return s.leaderBatch(b.Context(), q, 1) })
	mirror := must(js.CreateStream(b.Context(), jetstream.StreamConfig{Name: "M", Mirror: &jetstream.StreamSource{Name: "S"}}))
	for must(mirror.Info(b.Context())).State.Msgs < uint64(q.Count) {
		time.Sleep(10 * time.Millisecond)
	}
	run("beside a mirror", func() ([]Message, error) { return s.Batch(b.Context(), q) })
}
