package bridge_test

import (
	"slices"
	"strings"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/testing/memlog"
)

// These judge each item that a reader of the simulation is given.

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
		r.handleEvent(s, item.Event)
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

func (r *simReader) handleEvent(s *simSub, e *event.Event) {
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
