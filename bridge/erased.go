package bridge

import (
	"context"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// An erased message must leave every bridge's memory too. The bridge that erases tells the
// others, which call DropRemoved. A bridge may miss that notification, so each also checks its managed
// streams for new holes every second. A stall is a time of over erasureCheckLasts without such a check.
// After one, cursors read nothing from the cache until a check has succeeded.

const (
	// erasureCheckEvery is how often a managed stream is checked.
	erasureCheckEvery = time.Second
	// erasureCheckLasts is how long the cache of a managed stream is served without a check.
	erasureCheckLasts = 3 * time.Second
	// stallCheckTimeout limits how long live delivery waits for the check after a stall.
	stallCheckTimeout = 5 * time.Second
)

// erasures is what a generation knows of erased messages, beside its list of holes. The feed's lock guards it.
type erasures struct {
	checkedAt time.Time // when the last check that succeeded began, or else the generation
	failedAt  time.Time // when a check after a stall last got no answer
	waiters   waitList  // for the next check

	// below is the stream's first id at the last full check or list of holes. Nothing under it
	// may be served, although slow readers otherwise get from the cache what retention has removed.
	below uint64
	// rereadThrough is the stream's last id at a full check that found too many holes to list.
	// Messages up to it that are still on their way from the follower are read again.
	rereadThrough uint64
	// recalls counts the calls of recallPages. A page from before the last one is unusable, even in a loan.
	recalls int
}

// recallPages ends the use of every page that was read, or began to be read, before now.
// It is for an erasure whose messages are not in the list of holes, and so cannot be taken out one by one.
func (g *generation) recallPages() {
	g.cache.clear(g.position)
	g.erased.recalls++
}

// erasureCheckOverdue reports whether the cache must not be served until the next check.
func (g *generation) erasureCheckOverdue() bool {
	return g.managed && time.Since(g.erased.checkedAt) > erasureCheckLasts
}

// mustForget reports whether a message is known to be removed, and may no longer be kept.
func (g *generation) mustForget(id uint64) bool { return id < g.erased.below || g.holes.has(id) }

// DropRemoved takes every message that the stream no longer holds out of the cache and
// out of the list of rejected messages. A reader that had yet to get one is told truncated.
func (f *Feed) DropRemoved(ctx context.Context) error { return f.checkErasures(ctx, true) }

// watchErasures checks a managed stream until ctx ends. An adopted stream is not checked: it may get
// new holes all the time, and its cache is more useful with the removed messages in it.
func (f *Feed) watchErasures(ctx context.Context) {
	for {
		select {
		case <-time.After(erasureCheckEvery):
		case <-f.checkNow:
		case <-ctx.Done():
			return
		}
		var managed bool
		err := f.await(ctx, func() bool {
			managed = f.generation.managed
			return f.detached == nil
		})
		if err == nil && managed {
			_ = f.checkErasures(ctx, false) // The follower reports an outage.
		}
	}
}

// checkErasures drops from memory the messages in new holes. A full check also drops those that
// were removed from the stream's front. Any check after a stall is a full one.
func (f *Feed) checkErasures(ctx context.Context, full bool) error {
	f.mu.Lock()
	g := f.generation
	f.mu.Unlock()
	b, err := f.bounds.after(ctx, time.Now())
	if err != nil {
		return err
	}
	f.mu.Lock()
	full = full || g.erasureCheckOverdue()
	// If the number of holes has not grown, old ones are taken to have expired, which is no erasure.
	// Clearing the cache for that would leave it always empty.
	onlyExpired := !full && g.holes.tooMany && b.Holes > 0 && b.Holes <= g.holes.boundsAtClear.Holes
	if onlyExpired {
		g.holes.boundsAtClear.Holes = b.Holes
	}
	f.mu.Unlock()
	if !onlyExpired {
		if err := f.awaitHoles(ctx, g, b.Bounds); err != nil {
			return err
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.generation != g {
		return nil
	}
	if full {
		g.erased.below = max(g.erased.below, b.First)
		if g.holes.tooMany {
			g.erased.rereadThrough = max(g.erased.rereadThrough, b.Last)
			g.recallPages()
		}
	}
	// Since the last check, the follower may have appended a message with an id under erased.below.
	if through := min(max(g.erased.below, 1)-1, g.position); full || g.cache.ringStart() < through {
		g.cache.dropThrough(through)
	}
	// Without a list of holes, any rejected message may be one that was erased.
	f.rejected.forget(func(id uint64) bool { return g.mustForget(id) || g.holes.tooMany && !onlyExpired })
	g.erased.checkedAt = b.askedAt
	g.erased.waiters.notify()
	return nil
}

// relistHoles is called with each page that was read. If the holes were too many to list and no longer
// are, it gets the list again: a replica that is behind may still give their messages.
func (f *Feed) relistHoles(ctx context.Context, g *generation, p Page) error {
	f.mu.Lock()
	needed := g.holes.tooMany && p.Holes <= MaxListedHoles
	if needed { // If the holes are too many again by now, noteTooManyHoles must see growth, so that it recalls this page.
		g.holes.boundsAtClear.Holes = min(g.holes.boundsAtClear.Holes, p.Holes)
	}
	f.mu.Unlock()
	if !needed {
		return nil
	}
	return f.learnHoles(ctx, g, Bounds{First: p.First, Holes: p.Holes})
}

// checkAfterStall has a bridge that was stalled learn what was removed meanwhile, which
// may have been erased. If the log does not answer, the bridge goes on without knowing.
func (f *Feed) checkAfterStall() {
	f.mu.Lock()
	g := f.generation
	due := f.detached == nil && g.erasureCheckOverdue() && time.Since(g.erased.failedAt) > erasureCheckLasts
	f.mu.Unlock()
	if !due {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), stallCheckTimeout)
	defer cancel()
	if f.checkErasures(ctx, true) != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		g.erased.failedAt = time.Now()
	}
}

// withoutRemoved takes out of the follower's page the messages that were removed on its way here.
func (f *Feed) withoutRemoved(p Page) Page {
	f.checkAfterStall()
	f.mu.Lock()
	defer f.mu.Unlock()
	g := f.generation
	// Another erasure may come during the read, and then its result is in doubt too.
	for recalls := -1; g.position < g.erased.rereadThrough && recalls != g.erased.recalls; {
		recalls = g.erased.recalls
		f.mu.Unlock()
		p = f.reread(g, g.position, p.Through)
		f.mu.Lock()
	}
	removed := func(m event.Message) bool { return g.mustForget(m.ID) }
	if slices.ContainsFunc(p.Messages, removed) {
		p.Messages, p.First = slices.DeleteFunc(slices.Clone(p.Messages), removed), max(p.First, g.first)
	}
	return p
}

// reread reads a range of the log as one page. What the log does not give in time counts as removed.
func (f *Feed) reread(g *generation, after, through uint64) Page {
	ctx, cancel := context.WithTimeout(context.Background(), stallCheckTimeout)
	defer cancel()
	whole := Page{Through: after}
	for whole.Through < through {
		if next, err := f.log.Read(ctx, whole.Through, through); err == nil && f.relistHoles(ctx, g, next) == nil {
			next.Messages = append(whole.Messages, next.Messages...)
			whole = next
		} else if wait.Sleep(ctx, retryDelay) != nil {
			whole.Through = through
		}
	}
	return whole
}
