package peers

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// BeatEvery is the time between two heartbeats of a bridge.
	BeatEvery = time.Second
	// SilentBeats is how many heartbeats a bridge may miss before it is gone.
	SilentBeats = 12
	// FarewellBeats is how many heartbeats after a bridge stops it counts as gone. Its clients have
	// that long to reach another bridge.
	FarewellBeats = 6
	// farewell follows the bridge's name in its last heartbeat.
	farewell = " stopped"

	// rememberFor is how long a bridge is known after it was last heard.
	rememberFor = 24 * time.Hour
	// maxMembers limits the bridges that are known. Those that were heard longest ago make room.
	maxMembers = 2000
	// maxName is the longest name of a bridge that is accepted, in bytes.
	maxName = 300
)

// Group tracks the bridges that send heartbeats on one NATS subject. It is safe for concurrent use.
//
// Its clock counts beats: this bridge's own heartbeats as they come back from NATS. So the clock stands
// still while this bridge is paused or cut off, which is when it could not hear the others either.
type Group struct {
	nc            *nats.Conn
	subject, self string
	// heard is closed when the first of this bridge's heartbeats has come back.
	heard   chan struct{}
	anyGone chan struct{}

	mu    sync.Mutex
	beats int // the clock
	// trustedFrom is the beat from which a silent bridge may count as gone.
	trustedFrom int
	members     map[string]member
	// forgotten is the latest heardAt of any bridge that has been dropped from members.
	forgotten time.Time
}

type member struct {
	heardAt time.Time
	stopped bool // it has sent its farewell
	// goneAt is the beat from which the bridge is gone, unless it is heard again.
	goneAt int
}

// NewGroup does no I/O. self is this bridge's name, which has no space and is new at each start.
func NewGroup(nc *nats.Conn, subject, self string) *Group {
	return &Group{
		nc: nc, subject: subject, self: self, heard: make(chan struct{}), anyGone: make(chan struct{}, 1),
		trustedFrom: SilentBeats, members: map[string]member{},
	}
}

// Run sends and receives heartbeats until ctx ends, and then sends one that says that this bridge has stopped.
func (g *Group) Run(ctx context.Context) error {
	if err := listen(ctx, g.nc, g.subject, func(body []byte) { g.hear(string(body)) }); err != nil {
		return err
	}
	reconnects := Reconnects(ctx, g.nc)
	ticker := time.NewTicker(BeatEvery)
	defer ticker.Stop()
	// NATS logs each publish that it denies. So until a heartbeat has come back, only one is sent each time NATS connects.
	for due := true; ; {
		if due {
			g.send(g.self)
		}
		select {
		case <-reconnects:
			due = !g.Permitted()
		case <-ticker.C:
			due = g.Permitted()
		case <-ctx.Done():
			if g.Permitted() {
				g.send(g.self + farewell)
			}
			return nil
		}
	}
}

func (g *Group) send(heartbeat string) {
	// Heartbeats from the reconnect buffer would make the clock jump.
	if g.nc.IsConnected() {
		_ = g.nc.Publish(g.subject, []byte(heartbeat)) // The others take a lost heartbeat for silence.
	}
}

func (g *Group) hear(heartbeat string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	name, stopped := strings.CutSuffix(heartbeat, farewell)
	switch {
	case name == g.self:
		g.tick()
	case stopped:
		g.put(name, member{heardAt: time.Now(), stopped: true, goneAt: g.beats + FarewellBeats})
	default:
		g.put(name, member{heardAt: time.Now(), goneAt: g.beats + SilentBeats})
	}
}

func (g *Group) tick() {
	if g.beats++; g.beats == 1 {
		close(g.heard)
	}
	someMayBeGone := g.beats == g.trustedFrom
	for name, m := range g.members {
		someMayBeGone = someMayBeGone || g.beats == m.goneAt
		if g.beats > m.goneAt && time.Since(m.heardAt) > rememberFor {
			g.forget(name)
		}
	}
	if someMayBeGone {
		wait.Signal(g.anyGone)
	}
}

func (g *Group) put(name string, m member) {
	if name == "" || name == g.self || len(name) > maxName {
		return
	}
	if g.members[name] = m; len(g.members) > maxMembers {
		g.forget(slices.MinFunc(slices.Collect(maps.Keys(g.members)), func(a, b string) int {
			return g.members[a].heardAt.Compare(g.members[b].heardAt)
		}))
	}
}

func (g *Group) forget(name string) {
	if at := g.members[name].heardAt; at.After(g.forgotten) {
		g.forgotten = at
	}
	delete(g.members, name)
}

// Permitted reports whether a heartbeat of this bridge has ever come back. That shows that NATS
// lets it publish and subscribe to the subject.
func (g *Group) Permitted() bool {
	beats, _ := g.Beats()
	return beats > 0
}

// Beats returns the group's clock, and whether a bridge's silence can be trusted to mean that it is gone.
func (g *Group) Beats() (beats int, trusted bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.beats, g.beats >= g.trustedFrom
}

// Distrust keeps silent bridges from counting as gone for the next SilentBeats. Call it while this bridge
// may be on the minority side of a partition, where it hears itself but not the others.
func (g *Group) Distrust() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.trustedFrom = g.beats + SilentBeats
}

// Gone reports whether another bridge has stopped or fallen silent, or was never heard.
func (g *Group) Gone(name string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	m := g.members[name]
	return g.beats >= m.goneAt && (m.stopped || g.beats >= g.trustedFrom)
}

// AnyGone is signalled when [Group.Gone] may have become true of a bridge. It is for one receiver.
func (g *Group) AnyGone() <-chan struct{} { return g.anyGone }

// sighting says when a bridge was last heard. It gives an age instead of a time, as the bridges' clocks may differ.
type sighting struct {
	Name    string        `json:"name"`
	Ago     time.Duration `json:"ago"`
	Stopped bool          `json:"stopped,omitzero"`
	// running is true if the bridge is worth waiting for.
	running bool
}

// sightings lists the other bridges, sorted by name. Any bridge that was dropped from the list was last heard at or before forgotten.
func (g *Group) sightings() (all []sighting, forgotten time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for name, m := range g.members {
		all = append(all, sighting{name, time.Since(m.heardAt), m.stopped, !m.stopped && g.beats < m.goneAt})
	}
	slices.SortFunc(all, func(a, b sighting) int { return cmp.Compare(a.Name, b.Name) })
	return all, g.forgotten
}

// learn takes in what another bridge has heard.
func (g *Group) learn(sightings ...sighting) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range sightings {
		m, ago := g.members[s.Name], max(s.Ago, 0)
		if at := time.Now().Add(-ago); at.After(m.heardAt) {
			m.heardAt, m.goneAt = at, g.beats+SilentBeats-int(ago/BeatEvery)
		}
		m.stopped = m.stopped || s.Stopped
		g.put(s.Name, m)
	}
}
