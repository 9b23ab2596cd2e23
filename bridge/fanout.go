package bridge

import (
	"context"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// holdRetry is the wait before asking again whether revocations are current.
const holdRetry = 50 * time.Millisecond

// fanOut passes entries that are being appended to the live subscriptions that they concern.
func (f *Feed) fanOut(entries []*entry) {
	f.advanceDeliverable()
	for _, e := range entries {
		switch {
		case e.kind == eventEntry:
			f.topics[e.Topic].EventsIn++
			f.subscribers.fanOut(e)
		case e.isGap():
			for s := range f.sessions {
				if g := s.main; g != nil && g.accepts(e) {
					g.reportGap(e, s.push)
				}
			}
		case !e.isLoss():
		case e.wholeTopic():
			for s := range f.sessions {
				if g := s.main; g != nil && g.live && slices.ContainsFunc(g.subs, func(sub *Subscription) bool { return sub.misses(e) }) {
					g.fallBehind(e.before())
				}
			}
		default:
			f.subscribers.fanOut(e)
		}
	}
	f.wakeForCommits()
}

// restartSessions tells every subscriber that a new generation has begun, in which it goes on live.
func (f *Feed) restartSessions(cause Cause) {
	f.deliverable.Store(0)
	f.catchingUp.Store(0)
	for s := range f.sessions {
		s.restart(cause)
	}
}

func (s *Session) restart(cause Cause) {
	f := s.feed
	s.behind = nil
	s.unqueue(0, func(q queued) bool { return q.entry != nil })
	if s.commits != nil {
		s.commits.floor = 0
	}
	for _, g := range s.groups {
		g.cursor, g.live, g.narrowed, g.lastSent = f.now(), g == s.main, false, 0
		for _, sub := range g.subs {
			sub.begin(g.cursor.id)
		}
		g.announce(g.subs, f.knownHead(), g.cursor.id, cause, s.push)
	}
	for _, g := range slices.Clone(s.groups) {
		if g != s.main {
			g.joinMain(s.push)
		}
	}
	if cause == CauseReplaced {
		s.push(Item{Kind: Replaced, Resume: new(f.position())})
	}
}

// advanceDeliverable lets signed-in readers have all that has been appended, if revocations are current.
func (f *Feed) advanceDeliverable() {
	if position := f.position().ID; f.deliverable.Load() != position && f.bridge.guard.Current() {
		f.deliverable.Store(position)
	}
}

// hold has the session woken once deliverable has moved.
func (f *Feed) hold(s *Session) {
	f.nextMu.Lock()
	f.held[s] = struct{}{}
	f.nextMu.Unlock()
	wait.Signal(f.anyHeld)
}

// releaseHeld confirms revocations for the sessions that are held, until ctx ends.
func (f *Feed) releaseHeld(ctx context.Context) {
	for wait.For(ctx, f.anyHeld) == nil {
		f.mu.Lock()
		received := f.now()
		f.mu.Unlock()
		for f.bridge.guard.AwaitCurrent(ctx) != nil {
			if wait.Sleep(ctx, holdRetry) != nil {
				return
			}
		}
		f.mu.Lock()
		if f.current(received) {
			f.deliverable.Store(max(f.deliverable.Load(), received.id))
		}
		for s := range f.held {
			s.signal()
		}
		clear(f.held)
		f.mu.Unlock()
	}
}

func (f *Feed) endAll(why *refusal.Error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.sessions {
		s.end(why)
	}
}
