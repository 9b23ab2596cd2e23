package jetstream_test

import (
	"encoding/json"
	"slices"
	"strconv"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/jetstream"
)

// readAll follows a filter page by page.
func (r *recorder) readAll(f subject.Filter, after, through uint64, maxBytes int) (ids []uint64) {
	r.t.Helper()
	for after < through {
		page, err := r.log.ReadMatching(r.t.Context(), f, after, through, maxBytes)
		if ok(r.t, err); page.Through <= after || page.Through > through {
			r.t.Fatalf("the page after %d ends at %d", after, page.Through)
		}
		for _, m := range page.Messages {
			ids = append(ids, m.ID)
		}
		after = page.Through
	}
	return ids
}

func TestAFilteredReadHasEveryMatchInItsRange(t *testing.T) {
	_, producer, r := following(t, jetstream.Options{})
	var ofX []uint64
	producer.Publish("t", "bare")
	for range 200 {
		ofX = append(ofX, producer.Publish("t.x", "body"))
		producer.Publish("t.y", "body")
	}
	last := producer.Publish("t", "bare")
	for _, maxBytes := range []int{1, 100, 1 << 20} {
		if got := r.readAll(subject.Filter{Topic: "t", Subject: "x"}, ofX[1], ofX[190]+1, maxBytes); !slices.Equal(got, ofX[2:191]) {
			t.Errorf("in pages of %d bytes: %v", maxBytes, got)
		}
		if got := r.readAll(subject.Filter{Topic: "t"}, 0, last, maxBytes); len(got) != int(last) || !slices.IsSorted(got) {
			t.Errorf("the whole topic in pages of %d bytes: %v", maxBytes, got)
		}
	}
}

// disableDirectGet leaves the answers to a test's stand-in for a replica.
func disableDirectGet(t *testing.T, server *natstest.Server) {
	cfg := streamOf(t, server).CachedInfo().Config
	cfg.AllowDirect = false
	_, err := manager(t, server).UpdateStream(t.Context(), cfg)
	ok(t, err)
}

func respondAsReplica(request *nats.Msg, id int) {
	_ = request.RespondMsg(&nats.Msg{Header: nats.Header{
		"Nats-Stream": {"JETBRIDGE"}, "Nats-Subject": {"t.x"}, "Nats-Sequence": {strconv.Itoa(id)}, "Nats-Time-Stamp": {"2026-01-01T00:00:00Z"},
	}})
}

func TestAReplicaThatExpiresEarlyHidesNothingInAnyBatch(t *testing.T) {
	server, producer, r := following(t, jetstream.Options{})
	const head, expired = 300, 200
	for range head {
		producer.Publish("t.x", "body")
	}
	disableDirectGet(t, server)
	replica := server.Connect(t)
	_, err := replica.Subscribe("$JS.API.DIRECT.GET.JETBRIDGE", func(m *nats.Msg) {
		var request struct{ Seq, Batch int }
		_ = json.Unmarshal(m.Data, &request)
		if request.Seq > 1 { // Only a read from the very start reaches a replica that has everything.
			request.Seq = max(request.Seq, expired+1)
		}
		for id := request.Seq; id <= head && id < request.Seq+request.Batch; id++ {
			respondAsReplica(m, id)
		}
		_ = m.RespondMsg(&nats.Msg{Header: nats.Header{"Status": {"204"}}})
	})
	ok(t, err)
	ok(t, replica.Flush())
	for after := uint64(0); after < head; {
		page, err := jetstream.SearchReplicated(t.Context(), r.log, "t.x", after, head)
		if ok(t, err); len(page.Messages) == 0 || uint64(len(page.Messages)) != page.Through-after {
			t.Fatalf("the page from %d to %d has %d messages", after+1, page.Through, len(page.Messages))
		}
		after = page.Through
	}
}

func TestOnlyTheLeaderEndsAFilteredRead(t *testing.T) {
	server, producer, r := following(t, jetstream.Options{})
	for _, subject := range []string{"t.x", "t.y", "t.x", "t.y", "t.x", "t.y"} {
		producer.Publish(subject, "body")
	}
	disableDirectGet(t, server)

	// The replica has the log up to an id, and says that no more follow.
	for has := range 4 {
		replica := server.Connect(t)
		sub, err := replica.Subscribe("$JS.API.DIRECT.GET.JETBRIDGE", func(m *nats.Msg) {
			var request struct{ Seq int }
			_ = json.Unmarshal(m.Data, &request)
			for id := request.Seq | 1; id <= has; id += 2 {
				respondAsReplica(m, id)
			}
			_ = m.RespondMsg(&nats.Msg{Header: nats.Header{"Status": {"204"}}})
		})
		ok(t, err)
		ok(t, replica.Flush())
		got := r.readAll(subject.Filter{Topic: "t", Subject: "x"}, 0, 6, 1<<20)
		if asked, _ := sub.Delivered(); asked == 0 || !slices.Equal(got, []uint64{1, 3, 5}) {
			t.Errorf("with a replica that ends at %d and was asked %d times: %v", has, asked, got)
		}
		ok(t, sub.Unsubscribe())
		ok(t, replica.Flush())
	}
}
