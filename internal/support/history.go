package support

import (
	"slices"
	"sync"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
)

const maxHistory = 5000

// History holds the latest grants and revocations that this bridge has read. The store keeps
// only the last record of each key, which need not be the one that applied to an earlier event.
// The zero value is ready for use, and it is safe for concurrent use.
type History struct {
	mu      sync.Mutex
	records []access.Record // oldest first
	// droppedUpTo is the latest time of any record that was dropped to make room.
	droppedUpTo time.Time
}

// Add notes a record.
func (h *History) Add(r access.Record) {
	// A revocation is dated in the future if an accepted token was, but it applies from now on.
	if now := time.Now(); r.At.After(now) {
		r.At = now
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.records = append(h.records, r); len(h.records) > maxHistory {
		h.droppedUpTo = later(h.droppedUpTo, h.records[0].At)
		h.records[0], h.records = access.Record{}, h.records[1:]
	}
}

// EraseGrants drops every grant of a key.
func (h *History) EraseGrants(k access.Key) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.records = slices.DeleteFunc(h.records, func(r access.Record) bool { return r.Key == k && !r.Revokes })
}

// of returns an identity's records, and the time after which none has been dropped.
func (h *History) of(identity string) (records []access.Record, droppedUpTo time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range h.records {
		if r.Identity == identity {
			records = append(records, r)
		}
	}
	return records, h.droppedUpTo
}

func (h *History) forget(identity string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.records = slices.DeleteFunc(h.records, func(r access.Record) bool { return r.Identity == identity })
}
