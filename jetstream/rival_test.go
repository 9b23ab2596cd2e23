package jetstream_test

import (
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/jetstream"
)

// The test stands between the bridge and NATS, under a JetStream domain. While rival is
// set, the new leader answers for the stream's state, and a deposed one that has no
// messages answers every read first.
func TestADeposedLeadersNotFoundHidesNothing(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	var rival atomic.Bool
	between := server.Connect(t)
	_, err := between.Subscribe("$JS.two.API.>", func(m *nats.Msg) {
		api := strings.Replace(m.Subject, "two.", "", 1)
		switch {
		case rival.Load() && strings.Contains(api, "STREAM.MSG.GET"):
			_ = m.Respond([]byte(`{"error":{"code":404,"err_code":10037,"description":"no message found"}}`))
		case rival.Load() && strings.Contains(api, "DIRECT.GET"):
			_ = m.RespondMsg(&nats.Msg{Header: nats.Header{"Status": {"404"}}})
		case rival.Load() && strings.Contains(api, "STREAM.INFO"):
			var info map[string]any
			if reply, err := between.Request(api, m.Data, rig.Patience); err == nil && json.Unmarshal(reply.Data, &info) == nil {
				info["cluster"] = map[string]any{"leader": "new", "leader_since": time.Now(), "replicas": []any{map[string]any{"name": "deposed"}}}
				answer, _ := json.Marshal(info)
				_ = m.Respond(answer)
			}
		default:
			_ = between.PublishMsg(&nats.Msg{Subject: api, Reply: m.Reply, Data: m.Data})
		}
	})
	ok(t, err)
	ok(t, between.Flush())
	r := follow(t, server.Connect(t), jetstream.Options{Domain: "two"}, "t")
	r.awaitAttached()
	producer := rig.Connect(t, server.URL())
	for _, subject := range []string{"t.x", "t.y", "t.x", "t.y"} {
		producer.Publish(subject, "body")
	}
	r.await("the messages", func() bool { return r.at == 4 })
	ok(t, streamOf(t, server).DeleteMsg(t.Context(), 4))

	x := subject.Filter{Topic: "t", Subject: "x"}
	rival.Store(true)
	if page, err := r.log.ReadMatching(t.Context(), x, 0, 4, 1<<20); err == nil {
		t.Errorf("a read by subject believed it: %+v", page)
	}
	if page, err := r.log.Read(t.Context(), 2, 4); err == nil {
		t.Errorf("a read believed it: %+v", page)
	}
	// The new leader's own word that a message is gone is enough.
	if page, err := r.log.Read(t.Context(), 3, 4); err != nil || page.Through != 4 || len(page.Messages) > 0 {
		t.Errorf("the deleted message gave %+v, %v", page, err)
	}
	rival.Store(false)
	if got := r.readAll(x, 0, 4, 1<<20); !slices.Equal(got, []uint64{1, 3}) {
		t.Errorf("afterwards: %v", got)
	}
}
