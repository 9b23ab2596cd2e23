package bridge_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"pgregory.net/rapid"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/jetstream"
)

// spyLog counts the reads by subject. It can leave one message out of them.
type spyLog struct {
	bridge.Log
	filtered atomic.Int64
	skip     atomic.Uint64
}

func (l *spyLog) ReadMatching(ctx context.Context, f subject.Filter, after, through uint64, maxBytes int) (bridge.Page, error) {
	l.filtered.Add(1)
	page, err := l.Log.ReadMatching(ctx, f, after, through, maxBytes)
	page.Messages = slices.DeleteFunc(page.Messages, func(m event.Message) bool { return m.ID == l.skip.Load() })
	return page, err
}

// startModels runs one bridge on two streams, and returns a model of each. Each stream has two topics.
func startModels(t tester, nc *nats.Conn, cacheBytes int64, seen map[string]int) (models []*model) {
	var sources []bridge.Stream
	var topics []catalog.Topic
	for _, names := range [][2]string{{"a", "b"}, {"c", "d"}} {
		f := &fixture{t: t, name: fmt.Sprintf("s%d", streams.Add(1)), js: must(natsjs.New(nc))}
		spy := &spyLog{Log: must(jetstream.New(nc, jetstream.Options{Name: f.name, SubjectPrefix: f.name, FirstID: 1, Logger: quiet}))}
		sources = append(sources, bridge.Stream{Name: f.name, Log: spy})
		for _, name := range names {
			topics = append(topics, catalog.Topic{Name: name, Stream: f.name, Reach: catalog.Published})
		}
		models = append(models, &model{fixture: f, topics: names, spy: spy, log: []stored{{}}, seen: seen})
	}
	core := must(bridge.New(sources[0].Log, bridge.Options{
		Topics: topics, StreamName: sources[0].Name, MoreStreams: sources[1:], CacheBytes: 2 * cacheBytes, Logger: quiet,
	}))
	done, ctx := make(chan error), t.Context()
	go func() { done <- core.Run(ctx) }()
	t.Cleanup(func() { ok(t, <-done) })
	for _, m := range models {
		eventually(t, "the bridge to be ready", func() bool { return core.Feed(m.name).Ready() == nil })
		m.bridge, m.stream = core, must(m.js.Stream(ctx, m.name))
	}
	return models
}

func (m *model) askHistory(t *rapid.T) {
	q := bridge.HistoryQuery{Filter: m.drawSub(t).Filter, Limit: rapid.IntRange(1, 6).Draw(t, "limit")}
	id := new(rapid.Uint64Range(0, m.head()+1).Draw(t, "id"))
	switch rapid.IntRange(0, 2).Draw(t, "direction") {
	case 1:
		q.Since = id
	case 2:
		q.Before = id
	}
	m.checkHistory(q)
}

// checkHistory holds an answer to what the stream retains.
func (m *model) checkHistory(q bridge.HistoryQuery) {
	q.MaySee = access.Viewer{}.MaySee
	answer, err := m.bridge.Feed(m.name).History(m.t.Context(), q)
	ok(m.t, err)

	low, high := uint64(1), m.head()
	if q.Since != nil {
		low = *q.Since + 1
	} else if q.Before != nil {
		high = min(high, max(*q.Before, 1)-1)
	}
	var want, got []uint64
	for id := low; id <= high; id++ {
		if m.matches(q.Filter, id) && !m.log[id].removed {
			want = append(want, id)
		}
	}
	more := len(want) > q.Limit
	if more && q.Since != nil {
		want = want[:q.Limit]
		high = want[q.Limit-1]
	} else if more {
		want = want[len(want)-q.Limit:]
		low = want[0]
	}
	truncated := q.Since != nil && *q.Since > m.head()
	for id := low; id <= high; id++ {
		truncated = truncated || m.log[id].removed
	}
	for _, e := range answer.Events {
		got = append(got, e.ID)
	}
	if !slices.Equal(got, want) || answer.More != more || answer.Truncated != truncated || answer.Head.ID != m.head() {
		m.t.Fatalf("the history of %v in [%d, %d] is %v, more %t, truncated %t; want %v, %t, %t", q.Filter, low, high, got, answer.More, answer.Truncated, want, more, truncated)
	}
	m.seen[fmt.Sprintf("history with more %t, truncated %t", more, truncated)]++
}

// verdict is a tester whose failure is a panic, so that a test can expect one.
type verdict struct{ *testing.T }

func (verdict) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func TestTheModelCatchesAPlantedSkip(t *testing.T) {
	t.Parallel()
	nc := natstest.Start(t).Connect(t)
	resume := func(m *model) {
		m.clients = append(m.clients, m.connect([]*bridge.Subscription{sub(m.topics[0], "x")}, new(uint64(0))))
		m.finish()
	}
	history := func(m *model) {
		m.checkHistory(bridge.HistoryQuery{Filter: subject.Filter{Topic: m.topics[0], Subject: "x"}, Limit: 20})
	}
	for name, c := range map[string]struct {
		stream int
		read   func(*model)
		want   string
	}{
		"a filtered resume": {0, resume, "missed event 3"},
		"history":           {0, history, "is [1 2 4 5 6 7 8]"},
		"the second stream": {1, resume, "missed event 3"},
	} {
		t.Run(name, func(t *testing.T) {
			m := startModels(verdict{t}, nc, 1, map[string]int{})[c.stream]
			for range 8 {
				m.store(m.topics[0], "x", change, true)
			}
			m.settle()
			m.spy.skip.Store(3)
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, c.want) {
					t.Errorf("the model said %q", got)
				}
			}()
			c.read(m)
		})
	}
}
