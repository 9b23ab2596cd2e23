package bridge

import (
	"cmp"
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
)

// Cause says why a subscriber is told truncated. It is a label of the metric.
type Cause string

// The causes.
const (
	CauseRemoved    Cause = "removed"     // events were removed before the subscription began
	CauseAhead      Cause = "ahead"       // since is above the head
	CauseOtherEpoch Cause = "epoch"       // since belongs to another stream
	CauseOvertaken  Cause = "overtaken"   // events were removed during the subscription
	CauseReplaced   Cause = "replaced"    // the stream was replaced
	CauseRolledBack Cause = "rolled_back" // the stream lost its newest messages
	CauseLost       Cause = "lost"        // a message was rejected, or its producer declared a loss
)

// Causes lists them all.
var Causes = []Cause{CauseRemoved, CauseAhead, CauseOtherEpoch, CauseOvertaken, CauseReplaced, CauseRolledBack, CauseLost}

// Resume says where a subscriber wants to start.
type Resume struct {
	// Since is the last id that the subscriber has. Nil means from now.
	Since *uint64
	// Epoch, unless empty, is the epoch that Since belongs to.
	Epoch string
	// Proof, unless zero, came with Since.
	Proof event.Proof
	// Asked is when the request arrived. Bounds that the log was asked for after that time are recent enough.
	Asked time.Time

	// ignoreHoles leaves it to the caller to look for holes in the range that it reads.
	ignoreHoles bool
}

// startingPoint is where a subscription starts.
type startingPoint struct {
	// The cursor is where the replay begins. Without Replay, only its generation counts.
	cursor
	Replay bool
	// Truncated is empty if nothing was lost.
	Truncated Cause

	bounds Bounds
}

// seek decides where a subscription starts, and whether it is truncated. The stream
// decides that, not the cache, so that every bridge gives the same answer. The
// caller must check under the lock that the start's generation has not ended.
func (f *Feed) seek(ctx context.Context, r Resume) (startingPoint, error) {
	f.mu.Lock()
	start := startingPoint{cursor: f.cursorAtPosition()}
	f.mu.Unlock()
	g := start.generation
	if r.Asked.Before(g.began) {
		r.Asked = g.began // An earlier answer is about another generation.
	}
	var since uint64
	var proof event.Proof
	if r.Since != nil && (r.Epoch == "" || r.Epoch == g.epoch) {
		since, proof = *r.Since, r.Proof
	}
	bounds, ahead, err := f.bounds.compare(ctx, r.Asked, max(since, proof.ID))
	if err != nil {
		return start, err
	}
	if err := f.awaitPosition(ctx, g, bounds.Last); err != nil {
		return start, err
	}
	start.bounds = bounds.Bounds
	switch {
	case r.Since == nil:
	case r.Epoch != "" && r.Epoch != bounds.Epoch:
		start.Truncated = CauseOtherEpoch
	case ahead:
		start.Truncated = CauseAhead
	default:
		err = f.planReplay(ctx, &start, cmp.Or(since, bounds.Origin-1), r) // 0 means the stream's beginning, whatever its first id.
	}
	return start, err
}

// planReplay completes the start of a resume from an id that the stream has reached.
func (f *Feed) planReplay(ctx context.Context, start *startingPoint, since uint64, r Resume) error {
	b := start.bounds
	proof, err := f.checkProof(ctx, start.generation, b, r.Proof)
	if err != nil || proof == proofContradicted {
		start.Truncated = CauseRolledBack
		return err
	}
	start.Replay, start.id = true, max(since, b.First-1)
	if err := f.awaitHoles(ctx, start.generation, b); err != nil {
		return err
	}
	removed := since < b.First-1 || proof == proofRemoved
	if !removed && b.Holes > 0 && !r.ignoreHoles {
		removed, err = f.hasHole(ctx, start.cursor, b.Last)
	}
	if removed {
		start.Truncated = CauseRemoved
	}
	return err
}

// awaitPosition waits until the feed has followed the stream to an id, or the generation
// has ended. So no cursor is ever ahead of the position: a bridge that lags makes the reader wait.
func (f *Feed) awaitPosition(ctx context.Context, g *generation, id uint64) error {
	for {
		var detached bool
		err := f.await(ctx, func() bool {
			detached = f.detached != nil
			return detached || f.generation != g || g.position >= id
		})
		if err != nil || !detached {
			return err
		}
		brief, cancel := context.WithTimeout(ctx, logTimeout)
		err = f.await(brief, func() bool { return f.detached == nil })
		cancel()
		if err != nil {
			return ErrUnavailable
		}
	}
}

// hasHole reports whether an id above the cursor was removed. The list of holes tells. If
// there are too many for that, it reads the pages that the replay will need, up to through.
func (f *Feed) hasHole(ctx context.Context, c cursor, through uint64) (bool, error) {
	for since := c.id; ; {
		f.mu.Lock()
		found := c.generation.holes.highest > since
		// Any gap in the ring has already raised highest.
		done := found || !c.generation.holes.tooMany || !f.inGeneration(c) || c.id >= min(through, c.generation.cache.ringStart())
		f.mu.Unlock()
		if done {
			return found, nil
		}
		brief, cancel := context.WithTimeout(ctx, logTimeout)
		err := f.readWaiting(brief, &c, through, func(*entry) bool { return true })
		cancel()
		if err != nil {
			return false, ErrUnavailable
		}
	}
}
