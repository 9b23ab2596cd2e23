package bridge

import (
	"context"
	"errors"
	"fmt"
	"sort"
	"time"

	"github.com/jetbridge/jetbridge/internal/wait"
)

// A hole is a run of messages that were removed from between retained ones. The cache
// may still hold them, and a read by subject does not show them. So the feed keeps a
// list of the stream's holes, and cursors consult it as they read.
//
// The log lists only so many holes. Beyond that the list is empty, cursors read every id
// instead of reading by subject, and the cache is cleared whenever the holes may have changed.

// errListTooOld says that the holes are few enough to list, but the list is older than holeList.tooManyReliedAt. The caller
// must try again: without a list, it could use a page from a NATS replica that still has the removed messages.
var errListTooOld = errors.New("the list of holes came too late to be used")

// hole is the ids in (after, through].
type hole struct{ after, through uint64 }

// holeList is what a generation knows of the stream's holes. The feed's lock guards it.
type holeList struct {
	holes []hole // in id order
	// askedAt is when the log was last asked for the list.
	askedAt time.Time
	// highest is the highest id known to have been removed, by the list or by a page.
	highest uint64

	// tooMany is true while the stream has more holes than the log can list.
	tooMany bool
	// boundsAtClear are the stream's bounds when the cache was last cleared for that reason.
	boundsAtClear Bounds
	// tooManyReliedAt is when a reader last relied on tooMany. A list that was asked for before
	// then may lack a hole which that reader has passed, so it is not used.
	tooManyReliedAt time.Time
}

// after returns the holes that end above an id.
func (l *holeList) after(id uint64) []hole {
	return l.holes[sort.Search(len(l.holes), func(i int) bool { return l.holes[i].through > id }):]
}

func (l *holeList) has(id uint64) bool {
	rest := l.after(id - 1)
	return len(rest) > 0 && rest[0].after < id
}

// accountsFor reports whether the list has at least as many removed ids as the bounds count. A removed
// message never comes back, so the list then has them all.
func (l *holeList) accountsFor(b Bounds) bool {
	var count uint64
	for _, h := range l.after(max(b.First, 1) - 1) {
		count += h.through - max(h.after, max(b.First, 1)-1)
	}
	return count >= b.Holes && !l.tooMany
}

// set replaces the list, given the removed ids in order.
func (l *holeList) set(ids []uint64) {
	l.holes, l.tooMany = nil, false
	for _, id := range ids {
		if n := len(l.holes); n > 0 && l.holes[n-1].through == id-1 {
			l.holes[n-1].through = id
		} else {
			l.holes = append(l.holes, hole{id - 1, id})
		}
		l.highest = max(l.highest, id)
	}
}

// clearRemoved replaces the entries of removed messages by gaps, which frees their text.
func (l *holeList) clearRemoved(entries []*entry) (freed int64) {
	if len(entries) == 0 {
		return 0
	}
	if rest := l.after(entries[0].before()); len(rest) == 0 || rest[0].after >= entries[len(entries)-1].ID {
		return 0
	}
	for i, e := range entries {
		if !e.isGap() && l.has(e.ID) {
			entries[i] = newGap(holeEntry, e.ID-1, e.ID)
			freed += e.size() - entries[i].size()
		}
	}
	return freed
}

// awaitHoles is learnHoles for a reader. It tries again through a short outage.
func (f *Feed) awaitHoles(ctx context.Context, g *generation, b Bounds) error {
	if !f.needsList(g, b, time.Now()) { // Every resume comes here, and few need the timer.
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	for f.learnHoles(ctx, g, b) != nil {
		if wait.Sleep(ctx, retryDelay) != nil {
			return ErrUnavailable
		}
	}
	return nil
}

// learnHoles makes the generation's list of holes at least as recent as b, and takes the
// removed messages out of the cache. It asks the log only if there are new holes.
func (f *Feed) learnHoles(ctx context.Context, g *generation, b Bounds) error {
	began := time.Now()
	if !f.needsList(g, b, began) {
		return nil
	}
	// One caller asks at a time. The answer usually serves those who waited.
	if err := f.listing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer f.listing.Release(1)
	if !f.needsList(g, b, began) {
		return nil
	}
	askedAt := time.Now()
	listed, ids, err := f.log.ListHoles(ctx)
	if err != nil {
		return err
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	g.first = max(g.first, listed.First)
	if g.managed { // The list has no id below First, but a page may still hold an erased message from there.
		g.erased.below = max(g.erased.below, listed.First)
	}
	switch {
	case uint64(len(ids)) != listed.Holes:
		g.noteTooManyHoles(listed)
	case g.holes.tooManyReliedAt.After(askedAt):
		g.noteTooManyHoles(listed)
		return errListTooOld
	default:
		g.holes.set(ids)
		g.cache.clearRemoved(&g.holes)
	}
	g.holes.askedAt = askedAt
	return nil
}

// needsList notes b's first id and whether it has too many holes, and reports whether the log must be
// asked for its holes. A list that was asked for later than since is recent enough.
func (f *Feed) needsList(g *generation, b Bounds, since time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	g.first = max(g.first, b.First)
	if b.Holes > MaxListedHoles {
		g.noteTooManyHoles(b)
		g.holes.tooManyReliedAt = time.Now()
		return false
	}
	return f.generation == g && !g.holes.askedAt.After(since) && !g.holes.accountsFor(b)
}

// noteTooManyHoles clears the cache, unless the holes are the same as when that was last
// done. Their number alone does not show that: one may expire as another is made.
func (g *generation) noteTooManyHoles(b Bounds) {
	was := g.holes.boundsAtClear
	grown := !g.holes.tooMany || b.Holes > was.Holes
	if grown || b.Holes != was.Holes || b.First != was.First {
		g.cache.clear(g.position)
	}
	if grown && g.managed {
		g.recallPages() // New holes in the bridge's own stream are an erasure.
	}
	g.holes.holes, g.holes.tooMany, g.holes.boundsAtClear = nil, true, b
}

// listHolesOf makes sure, before anyone reads a filtered page, that the list of holes has every removed message that
// the page lacks. If the holes are too many to list, only cursors that have already reported them read the page.
func (f *Feed) listHolesOf(ctx context.Context, g *generation, p Page) error {
	f.mu.Lock()
	tooMany := g.holes.tooMany
	if tooMany {
		g.holes.tooManyReliedAt = time.Now()
	}
	f.mu.Unlock()
	if tooMany {
		return nil
	}
	if err := f.learnHoles(ctx, g, Bounds{First: p.First, Holes: p.Holes}); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, id := range p.Absent {
		if id >= g.first && !g.holes.has(id) {
			return fmt.Errorf("message %d was not found, but is not known to be removed", id)
		}
	}
	return nil
}
