package bridge_test

import (
	"context"
	"fmt"
	"slices"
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

var kindNames = map[bridge.ItemKind]string{
	bridge.Delivered: "event", bridge.Subscribed: "subscribed", bridge.Confirmed: "confirmed", bridge.Unsubscribed: "withdrawn",
	bridge.Ping: "ping", bridge.CaughtUp: "caught up", bridge.Commit: "commit", bridge.Replaced: "replaced", bridge.Ended: "ended",
}

// handle judges an item. rest are those that follow it in its write.
func (r *simReader) handle(item bridge.Item, rest []bridge.Item) {
	w := r.w
	var s *simSub
	if i := slices.IndexFunc(r.subs, func(s *simSub) bool { return s.asked == item.Sub }); i >= 0 && item.Sub != nil {
		s = r.subs[i]
	} else if item.Sub != nil {
		w.violation("%s got %s for a subscription that has ended", r.name, kindNames[item.Kind])
	}
	if item.Event != nil {
		item.ID = item.Event.ID
	}
	w.saw(kindNames[item.Kind])
	w.note("    %s gets %s %d for %d, truncated %t", r.name, kindNames[item.Kind], item.ID, slices.Index(r.subs, s), item.Truncated)
	switch item.Kind {
	case bridge.Subscribed:
		r.handleSubscribed(s, item)
	case bridge.Delivered:
		r.handleEvent(s, item.Event, rest)
	case bridge.CaughtUp:
		if s.caughtUp {
			w.violation("%s caught up twice", r.name)
		}
		s.caughtUp = true
	case bridge.Commit:
		r.handleCommit(item, rest)
	case bridge.Ping:
		for _, s := range r.subs {
			if s.active {
				r.pass(s, item.ID)
			}
		}
		if !r.commits && !r.subscribing {
			r.moveSafe(item.ID, item.Proof)
		}
	case bridge.Unsubscribed:
		if !s.withdrawn {
			w.violation("%s lost access that was not revoked", r.name)
		}
		if r.commits {
			r.subs = slices.DeleteFunc(slices.Clone(r.subs), func(other *simSub) bool { return other == s })
		} else {
			r.disconnect() // It is let back in, and resumes.
		}
	case bridge.Ended, bridge.Replaced:
		r.disconnect()
	}
}

func (r *simReader) moveSafe(id uint64, proof event.Proof) {
	r.safe = &event.Position{Epoch: r.w.followed.Epoch, ID: id, Proof: proof}
}

func (r *simReader) handleSubscribed(s *simSub, notice bridge.Item) {
	w, first := r.w, !s.begun
	s.begun = true
	switch {
	case first && s.restarts == 0 && !s.withdrawn:
		r.judgeStart(s, notice)
	case first && s.restarts == 0 && s.since != nil && !notice.Truncated:
		s.history, s.cursor = w.followed, s.since.ID // It is owed its events until it is told of the revocation.
	case first:
	case !notice.Truncated:
		w.violation("%s got a second notice that is not truncated", r.name)
	case s.restarts > 0:
		// Notices from before the restart may come first, so the last one that is waiting settles it.
		if notice.ID >= s.cursor {
			s.restarts, s.told = 0, notice.ID
		}
		s.lastLossNotice = time.Time{}
		w.saw("notice of a restart")
		r.safe = nil
	case s.history == nil:
	case w.mayDoubt() || anyRecord(s.history, s.cursor, s.history.Last(), func(m *memlog.Record) bool { return m.Removed }):
		w.saw("notice of a removal")
		s.told = max(s.told, notice.ID)
	case anyRecord(s.history, max(s.cursor, s.told), notice.ID, func(m *memlog.Record) bool { return r.isLoss(s, m) }):
		if time.Since(s.lastLossNotice) < time.Second {
			w.violation("%s got two notices of losses within a second", r.name)
		}
		w.saw("notice of a loss")
		s.told, s.lastLossNotice = notice.ID, time.Now()
	default:
		if !r.sawRestart() {
			w.violation("%s was told truncated, but nothing after %d was removed or lost", r.name, s.cursor)
		}
	}
	if !r.commits && notice.Resume != nil && s.restarts == 0 && !slices.ContainsFunc(r.subs, func(s *simSub) bool { return s.withdrawn }) {
		r.safe = new(*notice.Resume)
	}
}

// sawRestart reports whether a notice may be left over from an earlier generation.
func (r *simReader) sawRestart() bool { return r.w.bridge.Generation("") > 1 }

// judgeStart judges the first notice of a subscription.
func (r *simReader) judgeStart(s *simSub, notice bridge.Item) {
	w, now := r.w, r.w.followed
	s.history, s.cursor = now, notice.ID
	if notice.Truncated {
		s.told = notice.ID
	}
	if s.since == nil {
		if notice.Truncated {
			w.violation("%s was told truncated with no since", r.name)
		}
		return
	}
	since, proof := s.since.ID, s.since.Proof
	was := w.historyOf(*s.since)
	switch {
	case was.Epoch != now.Epoch || was.At(since) != now.At(since):
		if w.saw("resume into another history"); !notice.Truncated {
			w.violation("%s resumed from %d, which means something else now, and was not told", r.name, since)
		}
		s.cursor = 0 // Whatever is replayed is in order.
	case !notice.Truncated:
		w.saw("whole resume")
		s.cursor = since
	case s.overtaken || w.mayDoubt() || was.At(proof.ID) != now.At(proof.ID) || anyRecord(now, min(since, proof.ID-1), now.Last(), func(m *memlog.Record) bool { return m.Removed }):
		s.cursor = since
	default:
		w.violation("%s was told truncated from %d for no reason", r.name, since)
	}
}

// historyOf returns a history that a position belongs to. All such agree up to its proof.
func (w *world) historyOf(p event.Position) *memlog.History {
	for _, h := range w.histories {
		m := h.At(p.Proof.ID)
		if h.Epoch == p.Epoch && (p.ID < h.Origin && m == nil && p.Proof.IsZero() || m != nil && p.ID <= m.ID && event.ProofOf(m.ID, m.Stored) == p.Proof) {
			return h
		}
	}
	w.violation("the cursor %v has no proof that covers it", p)
	return nil
}

func anyRecord(h *memlog.History, after, through uint64, match func(*memlog.Record) bool) bool {
	for id := max(after+1, h.Origin); id <= min(through, h.Last()); id++ {
		if match(h.At(id)) {
			return true
		}
	}
	return false
}

// concerns reports whether a message was published to the subscription, and to its reader.
func (r *simReader) concerns(s *simSub, m *memlog.Record) bool {
	topic, subj, _ := strings.Cut(m.Subject, ".")
	wholeTopic := m.Body == nil && subj == "" && topic == s.filter.Topic
	audience := m.Header[event.AudienceHeader]
	return (wholeTopic || s.filter.Matches(topic, subj)) && (audience == nil || audience[0] == r.identity)
}

func (r *simReader) isEvent(s *simSub, m *memlog.Record) bool {
	return string(m.Body) == change && r.concerns(s, m)
}

func (r *simReader) isLoss(s *simSub, m *memlog.Record) bool {
	return (m.Body == nil || string(m.Body) == rejectedChange) && r.concerns(s, m)
}

// pass moves a subscription over ids that were not delivered. Each of its own needs a notice.
func (r *simReader) pass(s *simSub, through uint64) {
	if s.history == nil && s.withdrawn {
		return
	}
	if s.restarts > 0 || s.history == nil {
		r.w.violation("%s was moved to %d before it was told where it is", r.name, through)
	}
	for ; s.cursor < through; s.cursor++ {
		m := s.history.At(s.cursor + 1)
		if m != nil && m.ID > s.told && (r.isEvent(s, m) || r.isLoss(s, m)) {
			r.w.violation("%s missed %d on %s; it was told of losses up to %d", r.name, m.ID, s.filter.Target(), s.told)
		}
	}
}

func (r *simReader) handleEvent(s *simSub, e *event.Event, rest []bridge.Item) {
	w := r.w
	if s.withdrawn {
		w.violation("%s got %d after its access was revoked", r.name, e.ID)
	}
	m := s.history.At(e.ID)
	switch {
	case m == nil || !m.Stored.Equal(e.Stored) || !r.isEvent(s, m):
		w.violation("%s got %d, which is not one of its events", r.name, e.ID)
	case e.ID <= s.cursor || s.caughtUp && e.ID < r.lastMerged:
		w.violation("%s got %d out of order", r.name, e.ID)
	case w.erased[m] && !r.queued[e.ID]:
		w.violation("%s got %d, which was erased", r.name, e.ID)
	}
	r.pass(s, e.ID-1)
	s.cursor, s.lastEvent = e.ID, e.ID
	if s.caughtUp {
		r.lastMerged = e.ID
	}
	// The plain framings send one copy of an event, and its id is then the cursor of all subscriptions.
	if !r.commits {
		for _, other := range r.subs {
			r.pass(other, e.ID-1)
		}
		r.moveSafe(e.ID, event.ProofOf(e.ID, e.Stored))
	}
}

func (r *simReader) handleCommit(commit bridge.Item, rest []bridge.Item) {
	w, h := r.w, r.w.followed
	if m := h.At(commit.ID); m != nil && m.Continues && slices.ContainsFunc(r.subs, func(s *simSub) bool { return s.caughtUp }) {
		// A removal may take the messages that show where a transaction ends. Everyone is told of that.
		if !anyRecord(h, m.Start(m.ID), m.ID+1, func(m *memlog.Record) bool { return m.Removed }) {
			w.violation("%s got a commit at %d, inside a transaction", r.name, commit.ID)
		}
	}
	all := true
	for _, s := range r.subs {
		if all = all && s.caughtUp && s.cursor <= commit.ID; !s.caughtUp {
			continue
		}
		if r.pass(s, commit.ID); s.lastEvent > commit.ID {
			w.violation("%s got a commit at %d after the event %d", r.name, commit.ID, s.lastEvent)
		}
	}
	if all {
		r.moveSafe(commit.ID, commit.Proof)
	}
	if r.wanted != nil && commit.ID >= *r.wanted {
		r.wanted = nil
	}
	if slices.ContainsFunc(rest, func(item bridge.Item) bool { return item.Kind == bridge.Delivered }) {
		w.saw("commit before a transaction's first part")
	}
}

// checkAtHead runs when the bridge has nothing more to say.
func (r *simReader) checkAtHead() {
	w, head := r.w, r.w.stream.History().Last()
	if r.wanted != nil {
		w.violation("%s never got its commit at %d", r.name, *r.wanted)
	}
	for _, s := range r.subs {
		if s.withdrawn || s.history != w.stream.History() || r.commits && !s.caughtUp {
			w.violation("%s is stuck on %s", r.name, s.filter.Target())
		}
		if r.commits && s.lastEvent > 0 && (r.safe == nil || r.safe.ID < s.lastEvent) {
			w.violation("%s never got a commit for the event %d", r.name, s.lastEvent)
		}
		r.pass(s, head)
	}
}

// simTail reads as the state does, and keeps its position through restarts of the bridge.
type simTail struct {
	bridge.Tail
	busy    bool
	at      event.Position
	history *memlog.History
}

func (w *world) readTail() {
	t := &w.tail
	if t.busy {
		return
	}
	if t.busy = true; t.Tail == nil {
		t.Tail = w.bridge.Feed("").Tail(t.at)
	}
	tail := t.Tail
	w.call(func(ctx context.Context) func() {
		span, err := tail.Next(ctx)
		return func() {
			if t.busy = false; err == nil {
				w.judgeSpan(span)
			}
		}
	})
}

func (w *world) judgeSpan(span bridge.Span) {
	t, h, through := &w.tail, w.followed, span.Through.ID
	w.saw("span")
	w.note("    the tail gets a span through %d, restarted %t, missed %t", through, span.Restarted, span.Missed)
	was, from := t.history, t.at.ID
	t.at, t.history = span.Through, h
	if span.Restarted {
		return
	}
	// A message that is gone proves nothing, and the state does not start again for that.
	proven := func() bool {
		return h.At(span.Through.Proof.ID) != nil && !anyRecord(h, 0, h.Last(), func(m *memlog.Record) bool { return m.Removed })
	}
	if was != nil && (was.Epoch != h.Epoch || was.At(from) != h.At(from) && proven()) {
		w.violation("the tail went on from %d, which means something else now", from)
	}
	got := map[uint64]bool{}
	for _, e := range span.Events {
		got[e.ID] = true
	}
	for _, r := range span.Rejected {
		got[r.ID] = true
	}
	for _, m := range span.Marks {
		got[m.ID] = true
	}
	all, last := &simSub{filter: subject.Filter{Topic: "a"}}, (*memlog.Record)(nil)
	anyRecord(h, from, through, func(m *memlog.Record) bool {
		reader := &simReader{}
		if wanted := reader.isEvent(all, m) || reader.isLoss(all, m); wanted && !got[m.ID] && (!span.Missed || !m.Removed && !w.mayDoubt()) {
			w.violation("the tail missed %d", m.ID)
		} else if wanted {
			last = m
		}
		return false
	})
	if last == nil || !last.Continues || anyRecord(h, last.Start(last.ID), last.ID+6, func(m *memlog.Record) bool { return m.Removed }) {
		return
	}
	for id := last.ID; h.At(id).Continues; id++ {
		if id >= through {
			w.violation("the tail's span ends at %d, inside a transaction", through)
		}
	}
}
