package bridge

import (
	"math"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// lossNoticeEvery is the least time between two notices of losses to one subscription.
const lossNoticeEvery = time.Second

// group is subscriptions that share a cursor, so that their events are merged in id order.
// The feed's lock guards it.
//
// A session's main group has all its subscriptions that have caught up. A request that has
// events to replay gets a group of its own, which holds up no other, and later joins the main one.
//
// A live group is handed its events as they are appended. A group that is behind reads them
// with its cursor whenever its reader has room. Only the main group is ever live, and it
// falls behind when its reader is slow or held, or meets a loss.
type group struct {
	session *Session
	subs    []*Subscription
	// While the group is live, the cursor is at the last entry that it accepted.
	cursor cursor
	live   bool
	// narrowed is true once the cursor has the filters of all subscriptions. Only a cursor behind the ring needs them.
	narrowed bool
	// lastSent is the id of the last event that the group has replayed.
	lastSent uint64
	// lastMoved is the session's count of moves when this group's cursor last moved. A session
	// requests one page at a time, for the waiting group that has stood still longest.
	lastMoved int
}

// narrow gives the cursor the group's filters.
func (g *group) narrow() {
	filters := make([]subject.Filter, len(g.subs))
	for i, sub := range g.subs {
		filters[i] = sub.permit.Filter
	}
	g.cursor.narrow(filters...)
	g.narrowed = true
}

// accepts reports whether a live group takes an entry that is being appended. It falls
// behind instead if the session's queue is full, or the session is held (see hold.go).
func (g *group) accepts(e *entry) bool {
	// An event that one of the group's subscriptions has taken must reach the others.
	if s := g.session; (s.queuedBytes >= queueBytes || s.signedIn() && e.ID > s.feed.deliverable.Load()) && g.cursor.id != e.ID {
		g.fallBehind(e.before())
		return false
	}
	g.cursor.id = e.ID
	return true
}

// fallBehind has the group read what follows an id with its cursor.
func (g *group) fallBehind(after uint64) {
	s := g.session
	g.live, g.cursor.id = false, after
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

// joinMain moves the group's subscriptions into the session's main group. The group is not
// on the list of those that are behind, and is at least as far as the main one.
func (g *group) joinMain(send func(Item)) {
	s := g.session
	for _, sub := range g.subs {
		sub.after, sub.reported = g.cursor.id, max(sub.reported, g.cursor.id)
		if s.commits != nil {
			send(Item{Kind: CaughtUp, Sub: sub})
		}
	}
	main := s.main
	if main == nil {
		s.main, g.live = g, true
		g.cursor.filters, g.narrowed = nil, false
		return
	}
	for _, sub := range g.subs {
		sub.group = main
		main.cursor.tags.add(sub.permit.Filter)
	}
	main.subs, main.narrowed = append(main.subs, g.subs...), false
	main.cursor.holesReported = min(main.cursor.holesReported, max(g.cursor.holesReported, g.cursor.id))
	s.groups = without(s.groups, g)
}

// announce sends Subscribed for some of the group's subscriptions, and says that the group
// goes on after the id from. The notices are truncated unless cause is empty.
func (g *group) announce(subs []*Subscription, head, from uint64, cause Cause, send func(Item)) {
	f := g.session.feed
	resume := new(f.generation.at(from))
	for i, sub := range subs {
		notice := Item{Kind: Subscribed, Sub: sub, ID: head, Truncated: cause != ""}
		// Of several truncated notices only the last has Resume. So the reader's cursor passes
		// a gap only when every subscription has been told of it.
		if !notice.Truncated || i == len(subs)-1 {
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

// reportGap tells the subscribers of a gap that the cursor has reached. One notice covers
// all holes up to the head that it names. Otherwise a purge by subject would cause thousands of notices.
func (g *group) reportGap(gap *entry, send func(Item)) {
	head, reported := g.session.feed.knownHead(), uint64(math.MaxUint64)
	var told []*Subscription
	for _, sub := range g.subs {
		if gap.ID > sub.reported || gap.kind == trimmedEntry && gap.ID > sub.after {
			sub.reported, told = head, append(told, sub)
		}
		reported = min(reported, sub.reported)
	}
	g.cursor.holesReported = reported
	g.announce(told, head, gap.ID, CauseOvertaken, send)
}

// reportLoss sends a truncated notice to the subscriptions that match a loss which the cursor has reached.
// If one of them had such a notice within lossNoticeEvery, it tells nobody, and returns how long
// the group must wait. The later notice then covers all that was lost meanwhile.
func (g *group) reportLoss(loss *entry, send func(Item)) (wait time.Duration) {
	var told []*Subscription
	for _, sub := range g.subs {
		if sub.misses(loss) {
			told, wait = append(told, sub), max(wait, lossNoticeEvery-time.Since(sub.lastLossNoticeAt))
		}
	}
	if wait > 0 || len(told) == 0 {
		return wait
	}
	head := g.session.feed.knownHead()
	for _, sub := range told {
		sub.reported, sub.lastLossNoticeAt = head, time.Now()
	}
	g.announce(told, head, loss.ID, CauseLost, send)
	return 0
}
