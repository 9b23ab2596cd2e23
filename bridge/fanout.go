package bridge

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// holdRetry is the wait before asking again whether revocations are current.
const holdRetry = 50 * time.Millisecond

// Appended implements [feed.Listener]. It queues the entries for the live subscriptions that they concern.
func (f *Feed) fanOut(entries []*entry) {
	f.advanceDeliverable()
	for _, e := range entries {
		switch {
		case e.Kind == eventEntry:
			f.topics[e.Topic].EventsIn++
			f.subscribers.fanOut(e)
		case e.IsGap():
			// A gap concerns everyone, as nobody can know whose events were removed.
			for s := range f.sessions {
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
func (f *Feed) restartSessions(cause Cause) {
	f.deliverable.Store(0)
	f.catchingUp.Store(0)
	for s := range f.sessions {
		s.behind = nil
		if s.queue != nil {
			s.outdated = len(*s.queue)
		}
		for _, g := range s.groups {
			g.cursor, g.live = f.now(), true
			g.cursor.Filters = g.filters()
			for _, sub := range g.subs {
				sub.begin(g.cursor.ID)
			}
			g.announce(f.knownHead(), g.cursor.ID, cause, s.push)
		}
		if cause == CauseReplaced {
			s.push(Item{Kind: Replaced, Epoch: f.position().Epoch})
		}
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
			f.deliverable.Store(max(f.deliverable.Load(), received.ID))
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
