package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// world is a cluster, its bridges, and the clients of one stream.
type world struct {
	*ledger
	bridges []*replica
	readers []*reader
	seeds   *rand.Rand
	// harmed is the bridge that a fault last chose.
	harmed   *replica
	erasures []Erasure

	// The ledger's lock guards these.
	states  []State
	pages   []Page
	members []*Member

	// calm ends when the faults have stopped: producers finish, and readers give up their habits.
	calm, open         context.Context
	calmDown, close    context.CancelFunc
	producing, reading sync.WaitGroup
}

func newWorld(c *cluster, seed uint64, bridges ...*replica) *world {
	w := joinWorld(c, startTogether(bridges...))
	w.seeds = rand.New(rand.NewPCG(seed, 0))
	return w
}

// joinWorld is for bridges that are running.
func joinWorld(c *cluster, bridges []*replica) *world {
	w := &world{ledger: newLedger(c), bridges: bridges}
	w.open, w.close = context.WithCancel(c.t.Context())
	w.calm, w.calmDown = context.WithCancel(w.open)
	c.t.Cleanup(func() {
		w.close()
		// A request to a paused bridge would not return.
		for _, b := range bridges {
			b.Kill()
		}
		w.producing.Wait()
		w.reading.Wait()
	})
	return w
}

// startWorld is three nodes and two bridges, each of which knows them all.
func startWorld(t *testing.T, wiring wiring, seed uint64, cacheBytes string, moreSettings ...string) *world {
	c := startCluster(t, wiring)
	return newWorld(c, seed, c.newBridge(cacheBytes, moreSettings...), c.newBridge(cacheBytes, moreSettings...))
}

// newRand gives each client a generator of its own, so that no client's timing changes another's choices.
func (w *world) newRand() *rand.Rand { return rand.New(rand.NewPCG(w.seeds.Uint64(), 0)) }

func (w *world) addProducer(every time.Duration, maxPad int) {
	rng := w.newRand()
	w.producing.Go(func() { w.produce(w.calm, rng, every, maxPad) })
}

// addReader starts a reader from since, where -1 is none. It uses any bridge, unless it names some.
func (w *world) addReader(r *reader, since int64) {
	r.world, r.rng, r.name = w, w.newRand(), fmt.Sprintf("reader %d (%s, %s)", len(w.readers), r.habit, r.framing)
	if r.bridges == nil {
		r.bridges = w.bridges
	}
	r.startAt(since)
	w.readers = append(w.readers, r)
	w.reading.Go(func() { r.run(w.open) })
}

// addStateReader reads one bridge's state again and again.
func (w *world) addStateReader(b *replica) {
	rng := w.newRand()
	w.producing.Go(func() {
		for pause(w.calm, 250*time.Millisecond) {
			w.readState(b, pick(rng, stateFilters))
		}
	})
}

var stateFilters = append([]Filter{{Topic: "orders"}}, subjects[:4]...)

// readState records one answer, and reports whether there was one.
func (w *world) readState(b *replica, f Filter) bool {
	path := "/state/" + strings.Replace(w.named(f).String(), ":", "/", 1)
	s := State{Name: b.Address + path, Filter: f, Asked: now()}
	r, err := b.Try("GET", path, "")
	if err != nil || r.Status == http.StatusServiceUnavailable {
		return false
	}
	var answer struct {
		Cursor   uint64
		Complete bool
		Events   []rig.Frame
	}
	if r.Status != http.StatusOK || json.Unmarshal([]byte(r.Body), &answer) != nil {
		w.t.Errorf("%s answered %d %.300s", s.Name, r.Status, r.Body)
		return true
	}
	s.Received, s.Cursor, s.Complete = now(), answer.Cursor, answer.Complete
	for _, e := range answer.Events {
		s.Events = append(s.Events, Step{ID: e.ID, Digest: crc32.ChecksumIEEE(e.Data)})
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.states = append(w.states, s)
	return true
}

// awaitState waits until each bridge has served a state, which must cover all that was acknowledged.
func (w *world) awaitState(f Filter) {
	w.t.Helper()
	for _, b := range w.bridges {
		rig.Eventually(w.t, "state to be served", func() bool { return w.readState(b, f) })
	}
}

// mark publishes to every subject, and waits until the readers have received that.
func (w *world) mark(node int, readers []*reader) {
	w.t.Helper()
	marks := map[Filter]uint64{}
	for _, to := range subjects {
		marks[to] = w.mustPublish(node, to)
		marks[Filter{Topic: to.Topic}] = marks[to]
	}
	goal := func(filters []Filter) (id uint64) {
		for _, f := range filters {
			id = max(id, marks[f])
		}
		return id
	}
	waiting := slices.Clone(readers)
	for deadline := time.Now().Add(rig.Patience); len(waiting) > 0; pause(w.open, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			r := waiting[0]
			w.t.Fatalf("%s: %d readers are stuck, such as %s %v at %d of %d", CaughtUp, len(waiting), r.name, r.filters, r.cursors[0].at.Load(), w.head())
		}
		waiting = slices.DeleteFunc(waiting, func(r *reader) bool { return r.passed(goal) })
	}
}

// judge lets everyone catch up, ends the run and checks its history.
func (w *world) judge() (History, Tally) {
	w.t.Helper()
	w.calmDown()
	w.producing.Wait()
	w.whole()
	// A publish that its producer gave up on may still be on its way, and land after the marks.
	for settled := false; !settled; {
		before := w.complete().LastSeq
		w.mark(0, w.readers)
		settled = w.complete().LastSeq == before+uint64(len(subjects))
	}
	for _, f := range stateFilters {
		w.awaitState(f)
	}
	w.close()
	w.reading.Wait()

	h := History{Log: w.log, Removals: w.removals, States: w.states, Pages: w.pages, Erasures: w.erasures}
	for _, m := range w.members {
		h.Members = append(h.Members, *m)
	}
	for _, r := range w.readers {
		for _, c := range r.cursors {
			c.current.Final = true
		}
		h.Subscriptions = append(h.Subscriptions, r.history...)
	}
	violations, tally := Check(h)
	for _, v := range violations[:min(len(violations), 20)] {
		w.t.Errorf("%s: %s", v.Rule, v.Detail)
	}
	w.audit(h)
	unacked := 0
	for _, m := range h.Log[1:] {
		if m == nil || m.Acked == 0 {
			unacked++
		}
	}
	w.t.Logf("%s: %d violations; %d messages, %d of them never acknowledged; %d failed publishes; %+v", w.stream, len(violations), h.head(), unacked, w.retries, tally)
	return h, tally
}
