package feed

import (
	"context"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/port"
)

// stallCheckTimeout limits how long delivery waits for the check after a stall.
const stallCheckTimeout = 5 * time.Second

// checkAfterStall has a bridge that was stalled learn what was removed meanwhile, which
// may have been erased. If the log does not answer, the bridge goes on without knowing.
func (f *Feed) checkAfterStall() {
	f.Lock()
	g := f.generation
	due := f.detached == nil && g.unchecked() && time.Since(g.holes.failed) > holeCheckLasts
	f.Unlock()
	if !due {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), stallCheckTimeout)
	defer cancel()
	if f.checkHoles(ctx, true) != nil {
		f.Lock()
		defer f.Unlock()
		g.holes.failed = time.Now()
	}
}

// withoutRemoved takes out of a page the messages that were removed after the consumer had sent them.
func (f *Feed) withoutRemoved(p port.Page) port.Page {
	f.checkAfterStall()
	f.Lock()
	defer f.Unlock()
	holes := &f.generation.holes
	removed := func(m port.Message) bool { return holes.dropped(m.ID) }
	if slices.ContainsFunc(p.Messages, removed) {
		p.Messages, p.First = slices.DeleteFunc(slices.Clone(p.Messages), removed), max(p.First, f.generation.first)
	}
	return p
}
