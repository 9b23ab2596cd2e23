package bridge

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/wait"
)

// A signed-in reader must get no event that was stored more than a second after its access was revoked.
// Revocations are current if the bridge has enforced every one that is over a second old (Guard.Current in
// package access). While they are not, signed-in sessions are held: their groups fall behind, and replay
// only up to the feed's deliverable id.

// holdRetry is the wait before asking again whether revocations are current.
const holdRetry = 50 * time.Millisecond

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

// releaseHeld runs until ctx ends. Whenever sessions are held, it waits until revocations are current,
// moves deliverable to where the position was before that wait, and wakes the sessions.
func (f *Feed) releaseHeld(ctx context.Context) {
	for wait.For(ctx, f.anyHeld) == nil {
		f.mu.Lock()
		beforeWait := f.cursorAtPosition()
		f.mu.Unlock()
		for f.bridge.guard.AwaitCurrent(ctx) != nil {
			if wait.Sleep(ctx, holdRetry) != nil {
				return
			}
		}
		f.mu.Lock()
		if f.inGeneration(beforeWait) {
			f.deliverable.Store(max(f.deliverable.Load(), beforeWait.id))
		}
		for s := range f.held {
			s.signal()
		}
		clear(f.held)
		f.mu.Unlock()
	}
}
