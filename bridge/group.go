package bridge

import (
	"slices"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// group is the subscriptions of one request. They share a cursor, so their events
// are merged in id order. The feed's lock guards it.
//
// A live group is handed its events as they are appended. A group that is behind
// reads them with its cursor whenever its reader has room. A resume starts behind,
// and a slow reader falls behind.
type group struct {
	session *Session
	subs    []*Subscription
	// While the group is live, the cursor is at the last entry that it accepted.
	cursor cursor
	live   bool
	// lastMoved is the session's count of moves when this group's cursor last moved. Of
	// the groups that lack a page, the one that has stood still longest gets it.
	lastMoved int
}

// filters lists what the group's subscriptions read.
func (g *group) filters() []subject.Filter {
	filters := make([]subject.Filter, len(g.subs))
	for i, sub := range g.subs {
		filters[i] = sub.permit.Filter
	}
	return filters
}

// accepts reports whether the group takes an entry that is being appended. It falls
// behind instead if the session's queue is full, or its events are held.
func (g *group) accepts(e *entry) bool {
	if !g.live {
		return false
	}
	// An event that one of the group's subscriptions has taken must reach the others.
	if s := g.session; (s.queuedBytes >= batchBytes || s.signedIn() && e.ID > s.feed.deliverable.Load()) && g.cursor.ID != e.ID {
		g.cursor.ID = e.Before()
		g.fallBehind()
		return false
	}
	g.cursor.ID = e.ID
	return true
}

func (g *group) fallBehind() {
	s := g.session
	g.live = false
	s.behind = append(s.behind, g)
	s.feed.catchingUp.Add(1)
	s.signal()
}

// stopCatchingUp takes the group off its session's list of those that are behind.
func (g *group) stopCatchingUp() {
	s := g.session
	if i := slices.Index(s.behind, g); i >= 0 {
		s.behind = slices.Delete(s.behind, i, i+1)
		s.feed.catchingUp.Add(-1)
	}
}

// announce sends Subscribed for each subscription, and says that the group goes on after
// the id from. The notices are truncated unless cause is empty.
func (g *group) announce(head, from uint64, cause Cause, send func(Item)) {
	f := g.session.feed
	resume := &event.Position{Epoch: f.position().Epoch, ID: from}
	for i, sub := range g.subs {
		notice := Item{Kind: Subscribed, Sub: sub, ID: head, Truncated: cause != ""}
		// A cursor passes a gap only when every subscription has been told of it.
		if !notice.Truncated || i == len(g.subs)-1 {
			notice.Resume = resume
		}
		if notice.Truncated {
			f.nextMu.Lock()
			f.truncated[cause]++
			sub.stats.Truncated++
			f.nextMu.Unlock()
			sub.progress.truncated = cause
			g.session.logTruncated(sub, head, cause)
		}
		send(notice)
	}
}

// reportGap tells the subscribers of a gap that the cursor has reached.
func (g *group) reportGap(gap *entry, send func(Item)) {
	head := g.session.feed.knownHead()
	if gap.Kind == holeEntry {
		// One notice covers all holes up to its head, or a purge by subject would cause thousands.
		if gap.ID <= g.cursor.HolesReported {
			return
		}
		g.cursor.HolesReported = head
	}
	g.announce(head, gap.ID, CauseOvertaken, send)
}

// replay adds the group's entries up to an id to the batch. It reports false if it
// stopped at a page that has to be loaded.
func (g *group) replay(through uint64, b *batch) bool {
	s := g.session
	take := func(e *entry) bool {
		if b.full() {
			return false
		}
		b.comparisons += len(g.subs)
		if e.IsGap() {
			g.reportGap(e, b.add)
		} else if e.Kind == eventEntry {
			for _, sub := range g.subs {
				switch {
				case !sub.matches(&e.Event):
				case b.bytes >= maxWriteBytes && sub.Name != "": // The event's other copies go into later writes.
					s.enqueue(queued{sub: sub, event: &e.Event}, sub.size(&e.Event))
				default:
					b.deliver(sub, &e.Event)
					b.bytes += sub.size(&e.Event)
					s.took(sub, e.ID)
				}
			}
		}
		return true
	}
	for g.cursor.ID < through && !b.full() {
		if !g.cursor.Read(through, &s.loan, take) {
			return false
		}
		b.comparisons += 16 + 4*len(g.cursor.Filters) // Finding the pages takes about as long as this many comparisons.
	}
	return true
}

// catchUp serves the groups that are behind, in turn. It reports whether one of
// them can go on at once.
func (s *Session) catchUp(b *batch) (more bool) {
	if len(s.behind) == 0 {
		s.loan.Return()
		return false
	}
	f := s.feed
	position := f.position().ID
	through := position
	if s.signedIn() {
		f.advanceDeliverable()
		through = f.deliverable.Load()
	}
	var lacksPage *group
	for range len(s.behind) {
		g, before := s.behind[0], len(b.items)
		from := g.cursor.ID
		loaded := g.replay(through, b)
		if g.cursor.ID > from {
			s.moves++
			g.lastMoved = s.moves
		}
		if g.cursor.ID == position {
			// No append can run under this lock, so the next event is the first one queued live.
			g.live = true
			g.stopCatchingUp()
		} else {
			s.behind = append(s.behind[1:], g)
			switch {
			case b.full() || len(b.items) > before:
				more = true
			case loaded:
				f.hold(s)
			case lacksPage == nil || g.lastMoved < lacksPage.lastMoved:
				lacksPage = g
			}
		}
		if b.full() {
			more = len(s.behind) > 0
			break
		}
	}
	// A page is loaded only for a group that had nothing to write. So a reader that stalls
	// in a write keeps pages alive only if that write was for something else.
	if lacksPage == nil {
		s.loan.Return()
	} else if !s.loan.Pending() {
		f.load(&lacksPage.cursor, &s.loan, s.signal)
	}
	return more
}
