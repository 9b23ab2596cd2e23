package presence

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	beatEvery = time.Second
	// A bridge is gone once it has missed so many beats.
	silentBeats = 12
	// farewellBeats is the time that the clients of a stopped bridge have to reach another.
	farewellBeats = 6
	// farewell follows the bridge's name in its last heartbeat.
	farewell = " stopped"
	// maxPeers limits the names that are remembered. It is far above any fleet.
	maxPeers = 10_000
)

// peers says which bridges are gone. Its clock is this bridge's own heartbeats as they
// come back from NATS. So it stands still while this bridge is paused or cut off, which
// is when it could not hear the others either.
type peers struct {
	self string
	// anyGone is signalled when a bridge may have turned gone.
	anyGone chan struct{}

	mu    sync.Mutex
	beats int
	// Silence proves nothing before the beat trustedFrom.
	trustedFrom int
	known       map[string]peer
}

type peer struct {
	goneAt  int
	stopped bool
}

func newPeers(self string) *peers {
	return &peers{self: self, anyGone: make(chan struct{}, 1), trustedFrom: silentBeats, known: map[string]peer{}}
}

// hear takes a heartbeat.
func (ps *peers) hear(heartbeat string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	name, stopped := strings.CutSuffix(heartbeat, farewell)
	_, known := ps.known[name]
	switch {
	case name == ps.self:
		ps.tick()
	case !known && (len(name) != len(ps.self) || len(ps.known) >= maxPeers):
	case stopped:
		ps.known[name] = peer{goneAt: ps.beats + farewellBeats, stopped: true}
	default:
		ps.known[name] = peer{goneAt: ps.beats + silentBeats}
	}
}

func (ps *peers) tick() {
	ps.beats++
	due := ps.beats == ps.trustedFrom
	maps.DeleteFunc(ps.known, func(_ string, p peer) bool {
		due = due || ps.beats == p.goneAt
		return ps.beats > p.goneAt+silentBeats
	})
	if due {
		wait.Signal(ps.anyGone)
	}
}

// distrust starts the count of silence again. A bridge on the losing side of a partition
// hears itself but not the others, and must not delete their entries once it can write.
func (ps *peers) distrust() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.trustedFrom = ps.beats + silentBeats
}

// gone reports whether another bridge's entries are to be deleted.
func (ps *peers) gone(name string) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.known[name]
	return ps.beats >= p.goneAt && (p.stopped || ps.beats >= ps.trustedFrom)
}

// now returns the count of this bridge's heartbeats, and whether silence can be trusted.
func (ps *peers) now() (beats int, trusted bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.beats, ps.beats >= ps.trustedFrom
}
