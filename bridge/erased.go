package bridge

import (
	"context"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
)

// stallCheckTimeout limits how long delivery waits for the check after a stall.
const stallCheckTimeout = 5 * time.Second

// checkAfterStall has a bridge that was stalled learn what was removed meanwhile, which
// may have been erased. If the log does not answer, the bridge goes on without knowing.
func (f *Feed) checkAfterStall() {
	f.mu.Lock()
	g := f.generation
	due := f.detached == nil && g.unchecked() && time.Since(g.holes.failed) > holeCheckLasts
	f.mu.Unlock()
	if !due {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), stallCheckTimeout)
	defer cancel()
	if f.checkHoles(ctx, true) != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		g.holes.failed = time.Now()
	}
}

// withoutRemoved takes out of a page the messages that were removed after the consumer had sent them.
func (f *Feed) withoutRemoved(p Page) Page {
	f.checkAfterStall()
	p = f.readAgainIfDoubtful(p)
	f.mu.Lock()
	defer f.mu.Unlock()
	holes := &f.generation.holes
	removed := func(m event.Message) bool { return holes.dropped(m.ID) }
	if slices.ContainsFunc(p.Messages, removed) {
		p.Messages, p.First = slices.DeleteFunc(slices.Clone(p.Messages), removed), max(p.First, f.generation.first)
	}
	return p
}

// readAgainIfDoubtful takes a page from the log once more if no list says which of its
// messages were removed. If the log does not answer, the bridge goes on without knowing.
func (f *Feed) readAgainIfDoubtful(p Page) Page {
	f.mu.Lock()
	g := f.generation
	again, doubtful := Page{Through: g.position}, g.position < g.holes.doubtfulThrough
	f.mu.Unlock()
	if !doubtful {
		return p
	}
	ctx, cancel := context.WithTimeout(context.Background(), stallCheckTimeout)
	defer cancel()
	for again.Through < p.Through {
		next, err := f.log.Read(ctx, again.Through, p.Through)
		if err != nil {
			f.mu.Lock()
			g.holes.doubtfulThrough = 0
			f.mu.Unlock()
			return p
		}
		next.Messages = append(again.Messages, next.Messages...)
		again = next
	}
	return again
}
