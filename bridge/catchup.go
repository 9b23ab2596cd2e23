package bridge

import "time"

// catchUp serves the groups that are behind, in turn. It reports whether one of
// them can go on at once.
func (s *Session) catchUp(b *batch) (more bool) {
	if len(s.behind) == 0 {
		s.loan.giveBack()
		return false
	}
	f := s.feed
	through := f.generation.position
	if s.signedIn() {
		f.advanceDeliverable()
		through = f.deliverable.Load()
	}
	var lacksPage *group
	for range len(s.behind) {
		g, itemsBefore := s.behind[0], len(b.items)
		// A group has caught up when it is as far as the main one, which may itself be behind.
		goal := f.generation.position
		if s.main != nil && !s.main.live && g != s.main {
			goal = s.main.cursor.id
		}
		stop := g.replay(min(goal, through), b)
		// No append can run under this lock, so the next event is the first one queued live.
		// The queue must be empty: take puts there the copies of an event that did not fit the batch, and they come first.
		if g.cursor.id >= goal && s.queue == nil {
			g.stopCatchingUp()
			s.caughtUp(g, b)
		} else {
			s.behind = append(s.behind[1:], g)
			switch {
			case b.full() || len(b.items) > itemsBefore:
				more = true
			case stop == notStopped: // The group has reached the feed's deliverable id; see hold.go.
				f.hold(s)
			case stop == missingPage && (lacksPage == nil || g.lastMoved < lacksPage.lastMoved):
				lacksPage = g
			}
		}
		if b.full() {
			more = len(s.behind) > 0
			break
		}
	}
	// Request a page only for a group that added nothing to this batch, so that a reader that stalls in a write
	// rarely pins a page in memory. It still can, if the write has live events or another group's replay.
	switch {
	case len(s.behind) == 0:
		s.loan.giveBack()
	case lacksPage == nil:
		s.loan.giveBackAllButEmptyLossPages()
	case !s.loan.pending():
		f.requestPage(&lacksPage.cursor, &s.loan, s.signal)
	}
	return more
}

// caughtUp turns the main group live again, or has another group join it.
func (s *Session) caughtUp(g *group, b *batch) {
	if g == s.main {
		g.live, g.cursor.filters, g.narrowed = true, nil, false
		s.commits.owe() // A subscription that joined meanwhile may be waiting for a commit at the position.
		return
	}
	g.joinMain(b.add)
	s.commits.sent(g.lastSent)
}

// replayStop is why a replay stopped short of the id that it was given.
type replayStop uint8

const (
	notStopped replayStop = iota
	batchFull
	missingPage
	spacingNotices // a notice of a loss must wait for lossNoticeEvery; a timer then wakes the session
)

// replay adds the group's entries up to an id to the batch.
func (g *group) replay(through uint64, b *batch) (stop replayStop) {
	s := g.session
	if !g.narrowed && g.cursor.id < g.cursor.generation.cache.ringStart() {
		g.narrow()
	}
	take := func(run []*entry) (taken int) {
		taken, stop = g.take(run, b)
		return taken
	}
	from := g.cursor.id
	for g.cursor.id < through && stop == notStopped {
		if b.full() {
			stop = batchFull
		} else if !g.cursor.read(through, &s.loan, take) {
			stop = missingPage
		}
		b.comparisons += 16 + 4*len(g.cursor.filters) // Finding the pages takes about as long as this many comparisons.
	}
	if g.cursor.id > from {
		s.moves++
		g.lastMoved = s.moves
	}
	return stop
}

// take adds to the batch the group's events and notices for a run of entries. If it cannot take them all, it says why.
func (g *group) take(run []*entry, b *batch) (taken int, stop replayStop) {
	s := g.session
	var mainCommits *commits // nil for any other group, as commits cover only the main one
	if g == s.main {
		mainCommits = s.commits
	}
	for i, e := range run {
		// No commit may pass the copies of an earlier event that wait in the queue.
		if mainCommits != nil && !e.isGap() && s.queue == nil {
			mainCommits.reached(e.Start(e.ID), b)
		}
		if b.full() {
			return i, batchFull
		}
		b.comparisons += len(g.subs)
		switch {
		case e.kind == eventEntry:
			for _, sub := range g.subs {
				if e.ID <= sub.after || !sub.matches(e) {
					continue
				}
				g.lastSent = e.ID
				if b.bytes >= maxWriteBytes && sub.Name != "" { // Left for a later write. Unnamed subscriptions share one copy, which stays in this batch.
					s.enqueue(queued{sub: sub, entry: e}, sub.size(e))
					continue
				}
				b.deliver(sub, e)
				b.bytes += sub.size(e)
				mainCommits.sent(e.ID)
			}
		case e.isGap():
			g.reportGap(e, b.add)
		case e.isLoss():
			if wait := g.reportLoss(e, b.add); wait > 0 {
				s.wakeAfter(wait)
				return i, spacingNotices
			}
		}
	}
	return len(run), notStopped
}

// wakeAfter has Next called after a while, unless an earlier request for that is pending.
func (s *Session) wakeAfter(wait time.Duration) {
	if s.waking {
		return
	}
	s.waking = true
	time.AfterFunc(wait, func() {
		s.feed.mu.Lock()
		defer s.feed.mu.Unlock()
		s.waking = false
		s.signal()
	})
}
