package bridge

import (
	"context"
	"fmt"
	"sort"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// A hole is a run of messages that were removed from between retained ones. The cache
// may still hold them, and a read by subject does not show them. So the feed keeps a
// list of the stream's holes, and cursors consult it as they read.

const (
	// holeCheckEvery is how often a managed stream is checked for new holes.
	holeCheckEvery = time.Second
	// holeCheckLasts is how long the cache of a managed stream is served without such a
	// check. So a bridge that was stalled does not replay what was erased meanwhile.
	holeCheckLasts = 3 * time.Second
)

// hole is the ids in (after, through].
type hole struct{ after, through uint64 }

// holeList is what a generation knows of the stream's holes. The feed's lock guards it.
type holeList struct {
	holes []hole // in id order
	// listed is when the log was last asked for the holes.
	listed time.Time
	// tooMany is true while the stream has more holes than the log can list. The cache is
	// then cleared whenever they may have changed, and clearedAt are the bounds of that time.
	tooMany   bool
	clearedAt Bounds
	// unlisted is when a page may last have been accepted with no list of its holes. A list
	// that was asked for earlier may lack them, so it does not end tooMany.
	unlisted time.Time
	// highest is the highest id known to have been removed, by the list or by a page.
	highest uint64

	// For a managed stream: when it was last checked, and who waits for the next check.
	checked time.Time
	waiters waitList
	// failed is when a check after a stall last got no answer.
	failed time.Time
	// droppedBelow is the stream's first id as of the last check that also dropped its front.
	droppedBelow uint64
	// doubtfulThrough is the stream's last id as of such a check, if the holes were too many to list.
	// What the consumer has sent up to there may have been removed since.
	doubtfulThrough uint64
}

// after returns the holes that end above an id.
func (l *holeList) after(id uint64) []hole {
	return l.holes[sort.Search(len(l.holes), func(i int) bool { return l.holes[i].through > id }):]
}

// explains reports whether the list has as many removed ids as the bounds. Holes never
// fill, so the list then has them all.
func (l *holeList) explains(b Bounds) bool {
	var count uint64
	for _, h := range l.after(max(b.First, 1) - 1) {
		count += h.through - max(h.after, max(b.First, 1)-1)
	}
	return count >= b.Holes && !l.tooMany
}

func (l *holeList) has(id uint64) bool {
	rest := l.after(id - 1)
	return len(rest) > 0 && rest[0].after < id
}

// dropped reports whether a message is known to be removed, and may no longer be kept.
func (l *holeList) dropped(id uint64) bool { return id < l.droppedBelow || l.has(id) }

// blank replaces the entries of removed messages by gaps, which frees their text.
func (l *holeList) blank(entries []*entry) (freed int64) {
	if len(entries) == 0 {
		return 0
	}
	if rest := l.after(entries[0].Before()); len(rest) == 0 || rest[0].after >= entries[len(entries)-1].ID {
		return 0
	}
	for i, e := range entries {
		if !e.IsGap() && l.has(e.ID) {
			entries[i] = &entry{Event: event.Event{ID: e.ID}, Kind: holeEntry, gapAfter: e.ID - 1}
			freed += e.size() - entries[i].size()
		}
	}
	return freed
}

// learnHoles brings the generation's list of holes up to some bounds, and takes the
// removed messages out of the cache. It asks the log only if there are new holes.
func (f *Feed) learnHoles(ctx context.Context, g *generation, b Bounds) error {
	began := time.Now()
	settled := func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		g.first = max(g.first, b.First)
		if b.Holes > MaxListedHoles {
			g.giveUpListing(b)
			g.holes.unlisted = time.Now()
			return true
		}
		return f.generation != g || g.holes.listed.After(began) || g.holes.explains(b)
	}
	if settled() {
		return nil
	}
	// One caller asks at a time. The answer usually settles those who waited.
	if err := f.listing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer f.listing.Release(1)
	if settled() {
		return nil
	}
	asked := time.Now()
	now, ids, err := f.log.ListHoles(ctx)
	if err != nil {
		return err
	}
	var holes []hole
	for _, id := range ids {
		if n := len(holes); n > 0 && holes[n-1].through == id-1 {
			holes[n-1].through = id
		} else {
			holes = append(holes, hole{id - 1, id})
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	g.first, g.holes.listed = max(g.first, now.First), asked
	if uint64(len(ids)) != now.Holes || g.holes.unlisted.After(asked) {
		g.giveUpListing(now)
		return nil
	}
	g.holes.holes, g.holes.tooMany = holes, false
	if len(ids) > 0 {
		g.holes.highest = max(g.holes.highest, ids[len(ids)-1])
	}
	g.cache.blank(&g.holes)
	return nil
}

// listHolesOf makes sure that the list has every message that a filtered page lacks, before
// anyone reads that page. If there are too many to list, its readers have been told.
func (f *Feed) listHolesOf(ctx context.Context, g *generation, p Page) error {
	f.mu.Lock()
	tooMany := g.holes.tooMany
	if tooMany {
		g.holes.unlisted = time.Now()
	}
	f.mu.Unlock()
	if tooMany {
		return nil
	}
	if err := f.learnHoles(ctx, g, Bounds{First: p.First, Holes: p.Holes}); err != nil {
		return err
	}
	return f.confirmRemoved(g, p.Absent)
}

// confirmRemoved fails if the stream may still hold one of the ids.
func (f *Feed) confirmRemoved(g *generation, ids []uint64) error {
	if len(ids) == 0 {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, id := range ids {
		if id >= g.first && !g.holes.has(id) {
			return fmt.Errorf("message %d was not found, but is not known to be removed", id)
		}
	}
	return nil
}

// giveUpListing clears the cache, unless the holes are the same as when that was last
// done. Their number alone does not show that: one may expire as another is made.
func (g *generation) giveUpListing(b Bounds) {
	if was := g.holes.clearedAt; !g.holes.tooMany || b.Holes != was.Holes || b.First != was.First {
		g.cache.clear(g.position)
	}
	g.holes.holes, g.holes.tooMany, g.holes.clearedAt = nil, true, b
}

// awaitHoles is learnHoles for a reader. It tries again through a short outage.
func (f *Feed) awaitHoles(ctx context.Context, g *generation, b Bounds) error {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	for f.learnHoles(ctx, g, b) != nil {
		if wait.Sleep(ctx, retryDelay) != nil {
			return ErrUnavailable
		}
	}
	return nil
}

// DropRemoved takes every message that the stream no longer holds out of the cache and
// out of the list of rejected messages. A reader that had yet to get one is told truncated.
func (f *Feed) DropRemoved(ctx context.Context) error { return f.checkHoles(ctx, true) }

// watchHoles checks a managed stream for new holes, until ctx ends. An adopted stream may
// make holes all the time, and its cache is more useful with those messages in it.
func (f *Feed) watchHoles(ctx context.Context) {
	for {
		select {
		case <-time.After(holeCheckEvery):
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
			_ = f.checkHoles(ctx, false) // The follower reports an outage.
		}
	}
}

// checkHoles asks the log about holes. With all, and after a stall, it also drops what
// retention or a purge took from the front. Otherwise slow readers still get that from the cache.
func (f *Feed) checkHoles(ctx context.Context, all bool) error {
	f.mu.Lock()
	g := f.generation
	f.mu.Unlock()
	b, err := f.bounds.after(ctx, time.Now())
	if err != nil {
		return err
	}
	f.mu.Lock()
	all = all || g.unchecked()
	// Clearing at each step of retention would leave the cache always empty.
	noMore := !all && g.holes.tooMany && b.Holes > 0 && b.Holes <= g.holes.clearedAt.Holes
	if noMore {
		g.holes.clearedAt.Holes = b.Holes
	}
	f.mu.Unlock()
	if !noMore {
		if err := f.awaitHoles(ctx, g, b.Bounds); err != nil {
			return err
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.generation != g {
		return nil
	}
	if all {
		g.holes.droppedBelow = max(g.holes.droppedBelow, b.First)
		if g.holes.tooMany {
			g.holes.doubtfulThrough = b.Last
		}
	}
	// The follower may have appended such a message since the last check.
	if through := min(max(g.holes.droppedBelow, 1)-1, g.position); all || g.cache.ringStart() < through {
		g.cache.dropThrough(through)
	}
	f.rejected.forget(func(id uint64) bool { return g.holes.dropped(id) || g.holes.tooMany && !noMore })
	g.holes.checked = b.asked
	g.holes.waiters.notify()
	return nil
}

// unchecked reports whether the cache must not be served until the next check for holes.
func (g *generation) unchecked() bool {
	return g.managed && time.Since(g.holes.checked) > holeCheckLasts
}
