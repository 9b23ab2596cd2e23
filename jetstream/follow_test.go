package jetstream_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/jetstream"
)

// The ways in which JetStream's stock consumers skip or stall without an error.

func TestRetentionThatOvertakesTheFollowerIsAGap(t *testing.T) {
	server, producer, r := following(t, jetstream.Options{MaxMsgs: 2})
	producer.Publish("t", "x")
	r.expect("1")
	r.away(server, nil, func() { rig.Connect(t, server.URL()).PublishMany("t", "x", 5) })
	r.expect("gap 2-4", "5", "6")
}

func TestARemovedTailIsAGapThoughNoMessageFollows(t *testing.T) {
	server, _, r := following(t, jetstream.Options{})
	r.away(server, nil, func() {
		rig.Connect(t, server.URL()).PublishMany("t", "x", 4)
		ok(t, streamOf(t, server).DeleteMsg(t.Context(), 2))
		ok(t, streamOf(t, server).DeleteMsg(t.Context(), 4))
	})
	r.expect("1", "gap 2-2", "3", "gap 4-4")
}

func TestAResetBeforeTheFirstMessageLosesNothing(t *testing.T) {
	server, _, r := following(t, jetstream.Options{})
	r.away(server, nil, func() { rig.Connect(t, server.URL()).PublishMany("t", "x", 2) })
	r.expect("1", "2")
}

func TestADeletedConsumerIsReplaced(t *testing.T) {
	server, producer, r := following(t, jetstream.Options{})
	stream := streamOf(t, server)
	for name := range stream.ConsumerNames(t.Context()).Name() {
		ok(t, stream.DeleteConsumer(t.Context(), name))
	}
	producer.Publish("t", "x")
	r.expect("1")
}

func TestAConsumerThatStallsWithHeartbeatsIsReplaced(t *testing.T) {
	server, producer, r := following(t, jetstream.Options{})
	stream := streamOf(t, server)
	for info := range stream.ListConsumers(t.Context()).Info() {
		_, err := stream.PauseConsumer(t.Context(), info.Name, info.Created.AddDate(1, 0, 0))
		ok(t, err)
	}
	producer.Publish("t", "x")
	r.expect("1")
	producer.Publish("t", "x")
	r.expect("2")
}

func TestAStreamRecreatedByOthersIsFollowedFromItsStart(t *testing.T) {
	server, producer, r := following(t, jetstream.Options{})
	producer.PublishMany("t", "x", 3)
	r.expect("1", "2", "3")
	r.away(server, nil, func() {
		js, cfg := manager(t, server), streamOf(t, server).CachedInfo().Config
		ok(t, js.DeleteStream(t.Context(), cfg.Name))
		_, err := js.CreateStream(t.Context(), cfg)
		ok(t, err)
		rig.Connect(t, server.URL()).PublishMany("t", "x", 5)
		if _, err := r.log.Read(t.Context(), 0, 3); err == nil {
			t.Error("read the new stream's messages under the old ids")
		}
	})
	r.expect("replaced at 0", "1", "2", "3", "4", "5")
}

func TestARollbackIsNoticedThoughTheStreamHasGrownBack(t *testing.T) {
	server, producer, r := following(t, jetstream.Options{})
	producer.Publish("t", "x")
	backup := t.TempDir()
	r.away(server, func() { ok(t, os.CopyFS(backup, os.DirFS(server.Dir()))) }, func() { rig.Connect(t, server.URL()).Publish("t", "lost") })
	r.expect("1", "2")
	r.away(server, func() {
		ok(t, os.RemoveAll(server.Dir()))
		ok(t, os.CopyFS(server.Dir(), os.DirFS(backup)))
	}, func() { rig.Connect(t, server.URL()).PublishMany("t", "x", 3) })
	r.expect("rolled back to 4")
}

func TestAMessageLargerThanARequest(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t, func(o *server.Options) { o.MaxPayload = 8 << 20 })
	r := follow(t, s.Connect(t), jetstream.Options{}, "t")
	r.awaitAttached()
	producer := rig.Connect(t, s.URL())
	producer.Publish("t", strings.Repeat("x", 6<<20))
	producer.Publish("t", "x")
	r.expect("1", "2")
	if n := streamOf(t, s).CachedInfo().State.Consumers; n != 1 {
		t.Errorf("%d consumers", n)
	}
}

// publishRaw writes the protocol by hand, for what no client library would send.
func publishRaw(t *testing.T, url, subject, header, body string) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "nats://"))
	ok(t, err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "CONNECT {\"headers\":true,\"verbose\":false}\r\nSUB ack 1\r\nHPUB %s ack %d %d\r\n%s%s\r\n", subject, len(header), len(header+body), header, body)
	ok(t, err)
	for lines := bufio.NewScanner(conn); !strings.Contains(lines.Text(), `"seq"`); {
		if !lines.Scan() {
			t.Fatal("no acknowledgement")
		}
	}
}

func TestOddMessagesAreTheSameLiveAndRead(t *testing.T) {
	server, producer, r := following(t, jetstream.Options{})
	producer.Publish("t", "", "Status", "408")
	producer.Publish("t", "", "Status", "503")
	producer.Publish("t.real", "x", "Nats-Sequence", "99", "Nats-Subject", "t.forged", "Nats-Time-Stamp", "2001-01-01T00:00:00Z", "Nats-Stream", "OTHER")
	publishRaw(t, server.URL(), "t", "NATS/1.0 204 EOB\r\n\r\n", "")
	publishRaw(t, server.URL(), "t", "not headers\r\n\r\n", "x")
	producer.Publish("t.\xff", "x")
	r.expect("1", "2", "3", "4", "5", "6")
	if !r.messages[4].BadHeader || r.messages[3].BadHeader {
		t.Errorf("the bad header is not the fifth: %+v", r.messages)
	}

	var read []event.Message
	for at := uint64(0); at < 6; {
		page, err := r.log.Read(t.Context(), at, 6)
		ok(t, err)
		read, at = append(read, page.Messages...), page.Through
	}
	plain := func(m event.Message) string {
		return fmt.Sprint(m.ID, m.NATSSubject, m.Stored.UnixNano(), nats.Header(m.Header), m.BadHeader, string(m.Body))
	}
	for i, live := range r.messages {
		if i >= len(read) || plain(live) != plain(read[i]) {
			t.Fatalf("live %+v, read %+v", live, read)
		}
	}
}

func TestReadBelievesOnlyTheLeaderAboutWhatIsAbsent(t *testing.T) {
	server, producer, r := following(t, jetstream.Options{})
	producer.PublishMany("t", "x", 3)
	r.expect("1", "2", "3")
	cfg := streamOf(t, server).CachedInfo().Config
	cfg.AllowDirect = false // so that only the stand-in below answers
	_, err := manager(t, server).UpdateStream(t.Context(), cfg)
	ok(t, err)

	end := nats.Header{"Status": {"204"}}
	third := nats.Header{"Nats-Stream": {"JETBRIDGE"}, "Nats-Subject": {"t"}, "Nats-Sequence": {"3"}, "Nats-Time-Stamp": {"2026-01-01T00:00:00Z"}}
	for name, answers := range map[string][]nats.Header{
		"is behind": {{"Status": {"404"}}}, "has a hole of its own": {third, end}, "is silent": nil,
	} {
		replica := server.Connect(t)
		sub, err := replica.Subscribe("$JS.API.DIRECT.GET.JETBRIDGE", func(m *nats.Msg) {
			for _, header := range answers {
				_ = m.RespondMsg(&nats.Msg{Header: header})
			}
		})
		ok(t, err)
		ok(t, replica.Flush())
		page, err := r.log.Read(t.Context(), 1, 3)
		if asked, _ := sub.Delivered(); err != nil || asked != 1 || page.Through != 2 || len(page.Messages) != 1 || page.Messages[0].ID != 2 {
			t.Errorf("with a replica that %s: %+v, %v", name, page, err)
		}
		ok(t, sub.Unsubscribe())
		ok(t, replica.Flush())
	}
}

func TestBounds(t *testing.T) {
	server, producer, r := following(t, jetstream.Options{FirstID: 100})
	expect := func(first, last, holes uint64) {
		t.Helper()
		b, err := r.log.Bounds(t.Context())
		if ok(t, err); b.Origin != 100 || b.First != first || b.Last != last || b.Holes != holes {
			t.Fatalf("got %+v", b)
		}
	}
	expect(100, 99, 0)
	producer.PublishMany("t", "x", 5)
	stream := streamOf(t, server)
	ok(t, stream.DeleteMsg(t.Context(), 104))
	expect(100, 104, 1)
	ok(t, stream.Purge(t.Context(), natsjs.WithPurgeSequence(102)))
	expect(102, 104, 1)
	ok(t, stream.Purge(t.Context()))
	expect(105, 104, 0)
}
