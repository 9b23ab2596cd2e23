package session

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jetbridge/jetbridge/internal/feed"
	"github.com/jetbridge/jetbridge/internal/port"
)

// holdRetry is the wait before asking again whether revocations are current.
const holdRetry = 50 * time.Millisecond

// stream is one feed with the sessions that read it. The feed's lock guards all of it.
//
// [Session.Next] holds only the read lock, so that sessions are served on all cores at
// once. What it changes here is atomic, or is guarded by nextMu too.
type stream struct {
	hub      *Hub
	name     string
	feed     *feed.Feed
	index    index
	sessions map[*Session]struct{}

	// generation counts the calls of Restarted.
	generation int

	// Signed-in readers get no event above deliverable. It stays behind the position while
	// the bridge cannot confirm that it knows every revocation.
	deliverable atomic.Uint64
	// held are the sessions that wait for deliverable to move. anyHeld says that there are some.
	held    map[*Session]struct{}
	anyHeld chan struct{}

	catchingUp atomic.Int64
	topics     map[string]*port.TopicStats
	truncated  map[feed.Cause]uint64
	// nextMu guards held, truncated, and the count of notices in topics.
	nextMu sync.Mutex
	// maxLag is in nanoseconds, since the last [Hub.Sample].
	maxLag atomic.Int64
}

func newStream(h *Hub, source Source) *stream {
	st := &stream{
		hub: h, name: source.Name, index: newIndex(), sessions: map[*Session]struct{}{},
		held: map[*Session]struct{}{}, anyHeld: make(chan struct{}, 1), truncated: map[feed.Cause]uint64{},
		topics: h.newTopicStats(source.Name),
	}
	logger := h.opts.Logger
	if len(h.opts.Streams) > 1 {
		logger = logger.With("stream", source.Name)
	}
	st.feed = feed.New(feed.Options{
		Stream: source.Name, Log: source.Log, Catalog: h.opts.Catalog,
		CacheBytes: h.opts.CacheBytes / int64(len(h.opts.Streams)), Logger: logger,
	}, st)
	return st
}

// Appended implements [feed.Listener]. It queues the entries for the live subscriptions that they concern.
func (st *stream) Appended(entries []*feed.Entry) {
	st.advanceDeliverable()
	for _, e := range entries {
		switch {
		case e.Kind == feed.Valid:
			st.topics[e.Topic].EventsIn++
			st.index.fanOut(e)
		case e.IsGap():
			// A gap concerns everyone, as nobody can know whose events were removed.
			for s := range st.sessions {
				for _, g := range s.groups {
					if g.accepts(e) {
						g.reportGap(e, s.push)
					}
				}
			}
		}
	}
}

// Restarted implements [feed.Listener]. It tells every subscriber, who goes on live in the new generation.
func (st *stream) Restarted(cause feed.Cause) {
	st.deliverable.Store(0)
	st.catchingUp.Store(0)
	st.generation++
	for s := range st.sessions {
		s.behind = nil
		if s.queue != nil {
			s.outdated = len(*s.queue)
		}
		for _, g := range s.groups {
			g.cursor, g.live = st.feed.Now(), true
			g.cursor.Filters = g.filters()
			for _, sub := range g.subs {
				sub.begin(g.cursor.ID)
			}
			g.announce(st.feed.KnownHead(), g.cursor.ID, cause, s.push)
		}
		if cause == feed.Replaced {
			s.push(Item{Kind: Replaced, Epoch: st.feed.Position().Epoch})
		}
	}
}

// advanceDeliverable lets signed-in readers have all that has been appended, if revocations are current.
func (st *stream) advanceDeliverable() {
	if position := st.feed.Position().ID; st.deliverable.Load() != position && st.hub.opts.Guard.Current() {
		st.deliverable.Store(position)
	}
}

// hold has the session woken once deliverable has moved.
func (st *stream) hold(s *Session) {
	st.nextMu.Lock()
	st.held[s] = struct{}{}
	st.nextMu.Unlock()
	port.Signal(st.anyHeld)
}

// releaseHeld confirms revocations for the sessions that are held, until ctx ends.
func (st *stream) releaseHeld(ctx context.Context) {
	for port.Wait(ctx, st.anyHeld) == nil {
		st.feed.Lock()
		received := st.feed.Now()
		st.feed.Unlock()
		for st.hub.opts.Guard.AwaitCurrent(ctx) != nil {
			if port.Sleep(ctx, holdRetry) != nil {
				return
			}
		}
		st.feed.Lock()
		if st.feed.Current(received) {
			st.deliverable.Store(max(st.deliverable.Load(), received.ID))
		}
		for s := range st.held {
			s.signal()
		}
		clear(st.held)
		st.feed.Unlock()
	}
}

func (st *stream) endAll(why *port.Refusal) {
	st.feed.Lock()
	defer st.feed.Unlock()
	for s := range st.sessions {
		s.end(why)
	}
}
