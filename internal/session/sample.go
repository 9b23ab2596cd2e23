package session

import (
	"time"

	"github.com/jetbridge/jetbridge/internal/port"
)

// Sample is one stream at one moment.
type Sample struct {
	Stream string
	// Following is false while the stream is unreachable. Head is then out of date.
	Following   bool
	Head        port.Position
	Connections int
	// MaxLag is the longest delivery lag since the previous sample, or 0 if nothing was delivered live.
	MaxLag time.Duration
}

// Sample measures each stream. Only one goroutine may use it, as each call resets MaxLag.
func (h *Hub) Sample() []Sample {
	var samples []Sample
	for _, st := range h.streams {
		st.feed.Lock()
		samples = append(samples, Sample{
			Stream:      st.name,
			Following:   st.feed.Following(),
			Head:        port.Position{Epoch: st.feed.Position().Epoch, ID: st.feed.KnownHead()},
			Connections: len(st.sessions),
			MaxLag:      time.Duration(st.maxLag.Swap(0)),
		})
		st.feed.Unlock()
	}
	return samples
}

// recordLag takes the age of the oldest live event in a batch. The caller need not hold the lock.
func (st *stream) recordLag(lag time.Duration) {
	if observe := st.hub.opts.Lag; observe != nil {
		observe(lag)
	}
	// The stream's clock may be ahead of ours, and 0 would mean that nothing was delivered.
	nanos := max(int64(lag), 1)
	for highest := st.maxLag.Load(); nanos > highest && !st.maxLag.CompareAndSwap(highest, nanos); {
		highest = st.maxLag.Load()
	}
}
