package bridge_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/memlog"
)

// simReader follows the manual's rules for a safe cursor. With commits it acts as the
// browser client does. Without, it acts as an EventSource, which has one cursor for all.
type simReader struct {
	w        *world
	name     string
	identity string
	commits  bool
	subs     []*simSub
	safe     *event.Position // where it resumes

	session     *bridge.Session
	woken       atomic.Bool
	subscribing bool
	lastMerged  uint64          // the last event of a subscription that has caught up
	wanted      *uint64         // a commit that it has asked for
	queued      map[uint64]bool // events that were on their way when something was erased
}

// simSub is what one subscription has been told.
type simSub struct {
	filter subject.Filter
	asked  *bridge.Subscription
	since  *event.Position

	active, begun, caughtUp, withdrawn bool
	// overtaken is true if a generation began while its request was under way.
	overtaken bool
	// restarts counts the generations of which it has yet to be told.
	restarts int
	// history is nil until the subscription has a place in one. Every id up to cursor is accounted for there.
	history        *memlog.History
	cursor         uint64
	lastEvent      uint64
	told           uint64 // the highest head of a truncated notice
	lastLossNotice time.Time
}

func (w *world) drawFilter() subject.Filter {
	if w.theme != mixed && w.rand.IntN(2) == 0 {
		return subject.Filter{Topic: "a"} // So much of the stream is read in shared pages.
	}
	return pick(w, subject.Filter{Topic: "a"}, subject.Filter{Topic: "a", Subject: "x"}, subject.Filter{Topic: "a", Subject: "y"},
		subject.Filter{Topic: "a", Subject: "*", Pattern: true}, subject.Filter{Topic: "b"}, subject.Filter{Topic: "b", Subject: "x"})
}

// drawSince returns nil, or a cursor with its proof as /head gave it at some time.
func (w *world) drawSince() *event.Position {
	if w.rand.IntN(4) == 0 {
		return nil
	}
	h := w.stream.History()
	since := &event.Position{Epoch: h.Epoch, ID: min(w.drawID(), w.drawID())}
	if w.rand.IntN(2) == 0 {
		since.ID = w.drawHole(since.ID+1) - 1
	}
	if r := h.At(since.ID); r != nil {
		since.Proof = event.ProofOf(r.ID, r.Stored)
	}
	return since
}

func (w *world) connect() {
	if len(w.readers) == 3 && w.theme == mixed || len(w.readers) == 8 {
		return
	}
	r := &simReader{w: w, name: fmt.Sprint("reader", len(w.readers)), identity: pick(w, "ann", "bob"), commits: w.rand.IntN(3) > 0}
	r.safe = w.drawSince()
	for range 1 + w.rand.IntN(3) {
		r.subs = append(r.subs, &simSub{filter: w.drawFilter()})
	}
	w.mu.Lock()
	w.readers = append(w.readers, r)
	w.mu.Unlock()
	r.step()
}

// connectAndRead takes a new reader as far as its first request for a page.
func (w *world) connectAndRead() {
	w.connect()
	w.settle()
	w.deliverAllButReads()
	w.readers[len(w.readers)-1].step()
}

// withReader runs a step on a reader that is connected and idle, if it draws one.
func (w *world) withReader(step func(*simReader)) {
	if len(w.readers) > 0 {
		if r := pick(w, w.readers...); r.session != nil && !r.subscribing {
			step(r)
		}
	}
}

func (w *world) read() {
	if len(w.readers) > 0 {
		pick(w, w.readers...).step()
	}
}

func (w *world) ping()      { w.withReader(func(r *simReader) { r.session.Ping() }) }
func (w *world) reconnect() { w.withReader((*simReader).disconnect) }

func (w *world) subscribeMore() {
	w.withReader(func(r *simReader) {
		if r.commits && len(r.subs) < 6 {
			s := &simSub{filter: w.drawFilter()}
			r.subs = append(r.subs, s)
			r.subscribe([]*simSub{s}, w.drawSince())
		}
	})
}

func (w *world) askForCommit() {
	w.withReader(func(r *simReader) {
		if r.commits && w.followed == w.stream.History() {
			r.wanted = new(w.followed.Last())
			w.note("%s wants a commit at %d", r.name, *r.wanted)
			r.session.RequestCommit(*r.wanted)
		}
	})
}

func (w *world) revoke() {
	identity, f := pick(w, "ann", "bob"), w.drawFilter()
	w.note("revoke %s on %s", identity, f.Target())
	w.store.revoking.Store(true)
	w.bridge.Guard().Enforce(identity, f)
	w.store.revoking.Store(false)
	for _, r := range w.readers {
		for _, s := range r.subs {
			if _, overlaps := f.Overlap(s.filter); overlaps && r.identity == identity && s.active {
				s.withdrawn = true
			}
		}
	}
}

// step connects, or takes one write. It calls Next only when woken, so a lost wake-up shows.
func (r *simReader) step() {
	switch {
	case r.session == nil:
		r.open()
	case r.woken.Swap(false):
		items, more := r.session.Next(nil)
		if more {
			r.woken.Store(true)
		}
		// The connection may be cut anywhere in a write.
		cut := r.w.failing && r.w.rand.IntN(20) == 0
		if cut {
			items = items[:r.w.rand.IntN(len(items)+1)]
		}
		for i := 0; i < len(items) && r.session != nil; i++ {
			r.handle(items[i], items[i+1:])
		}
		if cut {
			r.disconnect()
		}
	}
}

func (r *simReader) open() {
	session, err := r.w.bridge.Open(r.w.ctx, "", bridge.Caller{Identity: r.identity}, bridge.Peer{}, func() { r.woken.Store(true) })
	if err != nil {
		return
	}
	r.session, r.lastMerged, r.wanted, r.queued = session, 0, nil, map[uint64]bool{}
	if r.commits {
		session.SendCommits()
	}
	r.subscribe(r.subs, r.safe)
}

func (r *simReader) subscribe(subs []*simSub, since *event.Position) {
	request := bridge.Request{Resume: bridge.Resume{Asked: time.Now()}, AllOrNone: true}
	if since != nil {
		request.Since, request.Epoch, request.Proof = new(since.ID), since.Epoch, since.Proof
		since = new(*since)
	}
	var targets []string
	for _, s := range subs {
		*s = simSub{filter: s.filter, since: since, asked: sub(s.filter.Topic, s.filter.Subject)}
		if r.commits { // A long name fills the queue and the write as a large event would.
			s.asked.Name = longName[:pick(r.w, 1, 9<<10, 40<<10)]
		}
		request.Subs, targets = append(request.Subs, s.asked), append(targets, s.filter.Target())
	}
	r.w.note("%s (%s, commits %t) subscribes to %v from %v", r.name, r.identity, r.commits, targets, since)
	session := r.session
	r.subscribing = true
	r.w.call(func(ctx context.Context) func() {
		err := session.Subscribe(ctx, request)
		return func() {
			if r.session != session {
				return
			}
			if r.subscribing = false; err != nil {
				r.disconnect()
				return
			}
			for _, s := range subs {
				s.active = true
			}
		}
	})
}

var longName = strings.Repeat("n", 40<<10)

func (r *simReader) disconnect() {
	if r.session == nil {
		return
	}
	r.w.note("%s disconnects", r.name)
	r.session.Close()
	r.session, r.subscribing = nil, false
	for _, s := range r.subs {
		s.active = false
	}
}

func (r *simReader) restarted(h *memlog.History, from uint64) {
	r.lastMerged, r.wanted = 0, nil
	for _, s := range r.subs {
		if s.overtaken = true; s.active && s.withdrawn {
			s.history, s.since = nil, nil // Nothing but its end may follow.
		} else if s.active {
			s.restarts++
			s.history, s.cursor, s.lastEvent, s.told = h, from, 0, 0
		}
	}
}

func (r *simReader) noteQueued() {
	if r.session != nil {
		for _, id := range r.session.QueuedIDs() {
			r.queued[id] = true
		}
	}
}
