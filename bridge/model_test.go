package bridge_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"pgregory.net/rapid"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
)

func init() {
	// Defaults, which the command line overrides: -rapid.seed=0 draws new histories.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "60")
	_ = flag.Set("rapid.shrinktime", "5s")
}

// TestThePromiseHoldsOnEveryHistory mixes publishing, removals, readers and requests for
// history on two streams of a real server, with a cache of a few events. It judges all
// that each reader is told, so a notice that the other stream caused would show too.
func TestThePromiseHoldsOnEveryHistory(t *testing.T) {
	t.Parallel()
	nc := natstest.Start(t).Connect(t)
	seen := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		models := startModels(t, nc, rapid.SampledFrom([]int64{1, 32 << 10, 1 << 20}).Draw(t, "cache"), seen)
		onEither := func(action func(*model, *rapid.T)) func(*rapid.T) {
			return func(t *rapid.T) { action(models[rapid.SampledFrom([]int{0, 0, 0, 1}).Draw(t, "stream")], t) }
		}
		t.Repeat(map[string]func(*rapid.T){
			"publish":   onEither((*model).publishSome),
			"publish2":  onEither((*model).publishSome),
			"remove":    onEither((*model).remove),
			"subscribe": onEither((*model).subscribe),
			"read":      onEither((*model).read),
			"resume":    onEither((*model).resume),
			"history":   onEither((*model).askHistory),
		})
		for _, m := range models {
			m.finish()
			seen["filtered read"] += int(m.spy.filtered.Load())
		}
	})
	t.Log(seen)
	for _, situation := range []string{
		"event", "whole resume", "truncated resume", "overtaken", "filtered read",
		"history with more true, truncated false", "history with more false, truncated true",
	} {
		if seen[situation] == 0 {
			t.Errorf("no history had the situation %q", situation)
		}
	}
}

// model is one stream, with its readers.
type model struct {
	*fixture
	topics  [2]string
	spy     *spyLog
	log     []stored // by id
	clients []*client
	seen    map[string]int
}

// finish has every client read to the end.
func (m *model) finish() {
	last := m.store(m.topics[0], "", change, true) // so that a removed tail needs no poll to be noticed
	m.noteRemovals()
	for _, c := range m.clients {
		for c.covered() < last {
			time.Sleep(100 * time.Microsecond)
			m.take(c)
		}
	}
}

func (m *model) settle() {
	eventually(m.t, "the follower", func() bool { return m.bridge.Feed(m.name).Stats().Position.ID >= m.head() })
}

type stored struct {
	topic, subject string
	valid, removed bool
}

type client struct {
	*reader
	watches []*watched
	merged  uint64 // the last id delivered for any of them
}

// watched is what one subscription has been told.
type watched struct {
	asked  *bridge.Subscription
	cursor uint64          // every id up to it is accounted for
	told   uint64          // the highest head of a truncated notice
	gone   map[uint64]bool // removed before the subscription began
}

func (c *client) covered() uint64 {
	return slices.MinFunc(c.watches, func(a, b *watched) int { return int(a.cursor) - int(b.cursor) }).cursor
}

func (m *model) head() uint64 { return uint64(len(m.log) - 1) }

func (m *model) drawSub(t *rapid.T) *bridge.Subscription {
	return sub(m.topics[rapid.SampledFrom([]int{0, 0, 1}).Draw(t, "topic")], rapid.SampledFrom([]string{"", "x", "x.y"}).Draw(t, "subject"))
}

func (m *model) store(topic, subject, body string, valid bool) uint64 {
	id := m.publish(strings.TrimSuffix(topic+"."+subject, "."), body)
	m.log = append(m.log, stored{topic: topic, subject: subject, valid: valid})
	return id
}

func (m *model) publishSome(t *rapid.T) {
	for range rapid.IntRange(1, 12).Draw(t, "count") {
		size := rapid.SampledFrom([]int{1, 1, 12 << 10, 40 << 10, -1}).Draw(t, "size")
		body := "not JSON"
		if size > 0 {
			body = fmt.Sprintf(`{"type":"t","key":"k","value":"%s","headers":{"operation":"insert"}}`, strings.Repeat("v", size))
		}
		to := m.drawSub(t)
		m.store(to.Topic, to.Subject, body, size > 0)
	}
	if rapid.Bool().Draw(t, "settle") {
		m.settle()
	}
	m.noteRemovals() // retention may be on
}

func (m *model) remove(t *rapid.T) {
	if m.head() == 0 {
		t.Skip()
	}
	id := rapid.Uint64Range(1, m.head()).Draw(t, "id")
	switch rapid.SampledFrom([]string{"retention", "purge", "purge", "subject", "delete"}).Draw(t, "how") {
	case "retention":
		cfg := m.stream.CachedInfo().Config
		cfg.MaxMsgs = int64(rapid.IntRange(5, 60).Draw(t, "keep"))
		_, err := m.js.UpdateStream(t.Context(), cfg)
		ok(t, err)
	case "purge":
		ok(t, m.stream.Purge(t.Context(), natsjs.WithPurgeSequence(id+1)))
	case "subject":
		ok(t, m.stream.Purge(t.Context(), natsjs.WithPurgeSubject(m.name+"."+m.topics[1]+".x")))
	case "delete":
		if !m.log[id].removed {
			ok(t, m.stream.DeleteMsg(t.Context(), id))
		}
	}
	m.noteRemovals()
}

func (m *model) noteRemovals() {
	info, err := m.stream.Info(m.t.Context(), natsjs.WithDeletedDetails(true))
	ok(m.t, err)
	for id := uint64(1); id <= m.head(); id++ {
		m.log[id].removed = id < info.State.FirstSeq || slices.Contains(info.State.Deleted, id)
	}
}

func (m *model) removedAfter(id uint64) bool {
	return id < m.head() && slices.ContainsFunc(m.log[id+1:], func(s stored) bool { return s.removed })
}

func (m *model) subscribe(t *rapid.T) {
	var subs []*bridge.Subscription
	for range rapid.IntRange(1, 2).Draw(t, "filters") {
		subs = append(subs, m.drawSub(t))
	}
	var since *uint64
	switch rapid.IntRange(0, 2).Draw(t, "start") {
	case 1:
		since = new(rapid.Uint64Range(0, m.head()+1).Draw(t, "since"))
	case 2: // around the highest removal, where an off-by-one would show
		edge := m.head()
		for edge > 0 && !m.log[edge].removed {
			edge--
		}
		since = new(edge - min(edge, rapid.Uint64Range(0, 1).Draw(t, "before")))
	}
	m.clients = append(m.clients, m.connect(subs, since))
}

func (m *model) connect(subs []*bridge.Subscription, since *uint64) *client {
	c := &client{reader: openOn(m.t, m.bridge, m.name, access.Caller{})}
	c.subscribe(since, subs...)
	wantTruncated := since != nil && (*since > m.head() || m.removedAfter(*since))
	for _, asked := range subs {
		item := c.expect(bridge.Subscribed)
		if item.Sub != asked || item.ID != m.head() || item.Truncated != wantTruncated {
			m.t.Fatalf("want head %d and truncated %t, got %+v", m.head(), wantTruncated, item)
		}
		w := &watched{asked: asked, cursor: m.head(), gone: map[uint64]bool{}}
		if since != nil {
			w.cursor = min(*since, m.head())
			m.seen[map[bool]string{false: "whole resume", true: "truncated resume"}[wantTruncated]]++
		}
		if item.Truncated {
			w.told = item.ID
		}
		for id, s := range m.log {
			w.gone[uint64(id)] = s.removed
		}
		c.watches = append(c.watches, w)
	}
	return c
}

func (m *model) read(t *rapid.T) {
	if len(m.clients) == 0 {
		t.Skip()
	}
	c := m.clients[rapid.IntRange(0, len(m.clients)-1).Draw(t, "client")]
	for range rapid.IntRange(1, 6).Draw(t, "writes") {
		m.take(c)
	}
}

// resume drops a client, with whatever was on its way, and connects it again.
func (m *model) resume(t *rapid.T) {
	if len(m.clients) == 0 {
		t.Skip()
	}
	i := rapid.IntRange(0, len(m.clients)-1).Draw(t, "client")
	old := m.clients[i]
	old.Close()
	var subs []*bridge.Subscription
	for _, w := range old.watches {
		subs = append(subs, sub(w.asked.Topic, w.asked.Subject))
	}
	m.clients[i] = m.connect(subs, new(max(old.covered(), old.merged)))
}

// take judges one write's worth of items, which ends with a ping.
func (m *model) take(c *client) {
	for c.Ping(); ; {
		item := c.next()
		if item.Kind == bridge.Ping {
			for _, w := range c.watches {
				m.pass(w, item.ID)
			}
			return
		}
		w := c.watches[slices.IndexFunc(c.watches, func(w *watched) bool { return w.asked == item.Sub })]
		switch item.Kind {
		case bridge.Subscribed:
			if !item.Truncated || !m.removedAfter(w.cursor) {
				m.t.Fatalf("%+v, though nothing after %d was removed", item, w.cursor)
			}
			w.told = max(w.told, item.ID)
			m.seen["overtaken"]++
		case bridge.Delivered:
			id := item.Event.ID
			if id <= w.cursor || id < c.merged || !m.matches(w.asked.Filter, id) || w.gone[id] {
				m.t.Fatalf("event %d (%+v) for %+v, which is at %d", id, m.log[id], w.asked, w.cursor)
			}
			m.pass(w, id-1)
			w.cursor, c.merged = id, id
			m.seen["event"]++
		default:
			m.t.Fatalf("unexpected %+v", item)
		}
	}
}

func (m *model) matches(f subject.Filter, id uint64) bool {
	s := m.log[id]
	return s.valid && s.topic == f.Topic && (f.Subject == "" || f.Subject == s.subject)
}

// pass moves a cursor over ids that were not delivered: each must have an excuse.
func (m *model) pass(w *watched, through uint64) {
	for ; w.cursor < through; w.cursor++ {
		if id := w.cursor + 1; m.matches(w.asked.Filter, id) && (!m.log[id].removed || id > w.told) {
			m.t.Fatalf("%+v missed event %d (%+v); it was told of losses up to %d", w.asked, id, m.log[id], w.told)
		}
	}
}
