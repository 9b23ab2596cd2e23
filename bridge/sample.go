package bridge

import (
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
)

// Sample is one stream at one moment, for the console's charts.
type Sample struct {
	Stream string
	// Following is false while the stream is unreachable. Head is then out of date.
	Following   bool
	Head        event.Position
	Connections int
	// MaxLag is the longest delivery lag since the previous sample, or 0 if nothing was delivered live.
	MaxLag time.Duration
}

// Sample measures each stream. Only one goroutine may use it, as each call resets MaxLag.
func (b *Bridge) Sample() []Sample {
	var samples []Sample
	for _, f := range b.feeds {
		f.mu.Lock()
		samples = append(samples, Sample{
			Stream:      f.name,
			Following:   f.following(),
			Head:        event.Position{Epoch: f.position().Epoch, ID: f.knownHead()},
			Connections: len(f.sessions),
			MaxLag:      time.Duration(f.maxLag.Swap(0)),
		})
		f.mu.Unlock()
	}
	return samples
}

// recordLag takes the age of the oldest live event in a batch. The caller need not hold the lock.
func (f *Feed) recordLag(lag time.Duration) {
	if observe := f.bridge.opts.Lag; observe != nil {
		observe(lag)
	}
	// The stream's clock may be ahead of ours, and 0 would mean that nothing was delivered.
	nanos := max(int64(lag), 1)
	for highest := f.maxLag.Load(); nanos > highest && !f.maxLag.CompareAndSwap(highest, nanos); {
		highest = f.maxLag.Load()
	}
}
