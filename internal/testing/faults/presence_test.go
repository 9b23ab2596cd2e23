package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/access/auth"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const (
	// presenceTopic continues the list of topics in settings. Its stream is declared in secondStream.
	presenceTopic = "  - {name: online, stream: PRESENCE, reach: published, presence: true}"
	visitorCount  = 8
)

// visitors are signed-in clients that each stay in one room, on whichever bridge takes them.
type visitors struct {
	world *world
	rng   *rand.Rand
	// present is in the order of arrival.
	present  []visitor
	arrivals int
}

type visitor struct {
	room, identity string
	leave          context.CancelFunc
}

func (w *world) addVisitors() *visitors {
	vs := &visitors{world: w, rng: w.newRand()}
	for range visitorCount {
		vs.arrive()
	}
	return vs
}

// change replaces the two visitors who have stayed longest.
func (vs *visitors) change() {
	for range 2 {
		vs.present[0].leave()
		vs.present = vs.present[1:]
		vs.arrive()
	}
}

func (vs *visitors) arrive() {
	w := vs.world
	vs.arrivals++
	ctx, leave := context.WithCancel(w.open)
	v := visitor{room: fmt.Sprint("room", vs.rng.IntN(3)), identity: fmt.Sprint("visitor", vs.arrivals), leave: leave}
	vs.present = append(vs.present, v)
	token, err := auth.Mint(auth.JWTOptions{Secret: jwtSecret}, auth.Claims{Identity: v.identity, TTL: 24 * time.Hour})
	must(w.t, err)
	rng, bySocket := w.newRand(), vs.arrivals%2 == 0
	w.reading.Go(func() {
		for pause(ctx, between(rng, 50*time.Millisecond, 400*time.Millisecond)) {
			v.stay(ctx, pick(rng, w.bridges), bySocket, "Authorization", "Bearer "+token)
		}
	})
}

// stay holds one connection until it ends.
func (v visitor) stay(ctx context.Context, b *replica, bySocket bool, header ...string) {
	query := "topic=online:" + v.room
	if !bySocket {
		if s, err := b.TryListen(query, "", header...); err == nil {
			defer context.AfterFunc(ctx, s.Close)()
			_, _ = io.Copy(io.Discard, s.Body)
		}
		return
	}
	if s, err := b.TryDial(query, header...); err == nil {
		defer s.Conn.Close()
		defer context.AfterFunc(ctx, func() { s.Conn.Close() })()
		for err == nil {
			_, _, err = s.Conn.ReadMessage()
		}
	}
}

// awaitRight waits until each bridge serves a complete state with exactly one entity for each visitor.
func (vs *visitors) awaitRight() {
	w := vs.world
	w.t.Helper()
	var want []string
	for _, v := range vs.present {
		want = append(want, v.room+" "+v.identity)
	}
	slices.Sort(want)
	deadline := time.Now().Add(rig.Patience)
	for _, b := range w.bridges {
		for got := presenceOn(b); !slices.Equal(got, want); got = presenceOn(b) {
			if time.Now().After(deadline) {
				w.t.Fatalf("presence on %s is still %q, not %q", b.Address, got, want)
			}
			pause(w.open, 100*time.Millisecond)
		}
	}
}

// presenceOn returns nil unless the bridge serves a complete state.
func presenceOn(b *replica) (present []string) {
	var state struct {
		Complete bool
		Events   []struct {
			Subject string
			Data    struct{ Value struct{ Identity string } }
		}
	}
	if r, err := b.Try("GET", "/state/online", ""); err != nil || json.Unmarshal([]byte(r.Body), &state) != nil || !state.Complete {
		return nil
	}
	for _, e := range state.Events {
		present = append(present, e.Subject+" "+e.Data.Value.Identity)
	}
	slices.Sort(present)
	return present
}
