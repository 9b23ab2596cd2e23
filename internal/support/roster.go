package support

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

const (
	announceEvery = 10 * time.Second
	// silentAfter is how long a bridge may be unheard and still be waited for.
	silentAfter = 3 * announceEvery
	// rememberFor is how long a bridge that has gone is listed as missing.
	rememberFor = time.Hour
	maxBridges  = 1000
)

// Bridge is one process, from its start to its end.
type Bridge struct {
	Name      string    `json:"bridge"`
	StartedAt time.Time `json:"started_at"`
}

// Missing is a bridge that did not answer. Its name is empty if it is not known.
type Missing struct {
	Bridge   string    `json:"bridge"`
	Reason   string    `json:"reason"`
	Detail   string    `json:"detail"`
	LastSeen time.Time `json:"last_seen,omitzero"`
}

// The reasons for which a bridge is missing.
const (
	stopped      = "stopped"
	noAnswer     = "no_answer"
	olderRelease = "older_release"
	notPermitted = "not_permitted"
)

// sighting says when a bridge was last heard. It has an age, as the bridges' clocks may differ.
type sighting struct {
	Bridge  string        `json:"bridge"`
	Ago     time.Duration `json:"ago"`
	Stopped bool          `json:"stopped,omitzero"`
}

// roster holds the other bridges that were heard lately, by this one or by those that it has asked.
type roster struct {
	mu   sync.Mutex
	seen map[string]lastSeen
}

type lastSeen struct {
	at      time.Time
	stopped bool
}

func (r *roster) note(s sighting) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seen == nil {
		r.seen = map[string]lastSeen{}
	}
	seen := r.seen[s.Bridge]
	if at := time.Now().Add(-max(s.Ago, 0)); at.After(seen.at) {
		seen.at = at
	}
	seen.stopped = seen.stopped || s.Stopped
	if r.seen[s.Bridge] = seen; len(r.seen) > maxBridges {
		oldest := s.Bridge
		for name, other := range r.seen {
			if other.at.Before(r.seen[oldest].at) {
				oldest = name
			}
		}
		delete(r.seen, oldest)
	}
}

// list returns the bridges by name, and forgets those that were last heard too long ago.
func (r *roster) list() (all []sighting) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, seen := range r.seen {
		if ago := time.Since(seen.at); ago > rememberFor {
			delete(r.seen, name)
		} else {
			all = append(all, sighting{name, ago, seen.stopped})
		}
	}
	slices.SortFunc(all, func(a, b sighting) int { return cmp.Compare(a.Bridge, b.Bridge) })
	return all
}

// expected reports whether the bridge is worth waiting for.
func (s sighting) expected() bool { return !s.Stopped && s.Ago < silentAfter }

func (s sighting) missing() Missing {
	m := Missing{s.Bridge, noAnswer, "it was killed, is frozen or cannot reach NATS", time.Now().Add(-s.Ago).UTC().Truncate(time.Second)}
	if s.Stopped {
		m.Reason, m.Detail = stopped, "it has shut down, and what it knew of its connections is gone"
	}
	return m
}
