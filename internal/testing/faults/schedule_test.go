package faults

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// target is what a fault harms. A round has at most one fault for each, applied in this order.
type target int

const (
	onBridge target = iota
	onNATS
	onLog
)

// fault harms the world, and returns what mends it, or nil.
type fault struct {
	name   string
	target target
	inject func(*world, *rand.Rand) (mend func())
}

var faults = []fault{
	{"kill a bridge", onBridge, func(w *world, rng *rand.Rand) func() {
		b := w.harmBridge(rng)
		b.Kill()
		return b.Launch
	}},
	{"stop a bridge", onBridge, func(w *world, rng *rand.Rand) func() {
		b := w.harmBridge(rng)
		b.WaitStatus("/healthz", 200) // by now it handles signals
		b.Signal(syscall.SIGTERM)
		return func() {
			if code := b.Wait(); code != 0 {
				w.t.Errorf("the bridge exited with %d", code)
			}
			b.Launch()
		}
	}},
	{"pause a bridge", onBridge, func(w *world, rng *rand.Rand) func() {
		b := w.harmBridge(rng)
		b.Pause()
		return b.Resume
	}},
	{"cut a bridge off", onBridge, harmLinks(cut)},
	{"freeze a bridge's links", onBridge, harmLinks(frozen)},
	{"stall a bridge", onBridge, func(w *world, rng *rand.Rand) func() {
		b := w.harmBridge(rng)
		return w.stall(rng, b.Pause, b.Resume)
	}},
	{"stall a bridge's links", onBridge, func(w *world, rng *rand.Rand) func() {
		b := w.harmBridge(rng)
		return w.stall(rng, func() { b.setLinks(frozen) }, func() { b.setLinks(healthy) })
	}},

	{"kill a node", onNATS, func(w *world, rng *rand.Rand) func() {
		n := w.nodes[w.victim(rng)]
		n.Kill()
		return n.Start
	}},
	{"stop a node", onNATS, func(w *world, rng *rand.Rand) func() {
		n := w.nodes[w.victim(rng)]
		n.Stop()
		return n.Start
	}},
	{"pause a node", onNATS, func(w *world, rng *rand.Rand) func() {
		n := w.nodes[w.victim(rng)]
		n.Pause()
		return n.Resume
	}},
	{"stall a node", onNATS, func(w *world, rng *rand.Rand) func() {
		n := w.nodes[w.victim(rng)]
		return w.stall(rng, n.Pause, n.Resume)
	}},
	{fill, onNATS, (*world).fillStorage},
	{"cut a node off", onNATS, harmRoutes(cut)},
	{"freeze a node's routes", onNATS, harmRoutes(frozen)},
	{"cut one route", onNATS, func(w *world, rng *rand.Rand) func() {
		i := w.victim(rng)
		w.setRoute(i, (i+1)%3, cut)
		return func() { w.setRoute(i, (i+1)%3, healthy) }
	}},
	{"move the leader", onNATS, func(w *world, _ *rand.Rand) func() {
		w.command("STREAM.LEADER.STEPDOWN", nil)
		return nil
	}},
	{killAll, onNATS, func(w *world, _ *rand.Rand) func() {
		for _, n := range w.nodes {
			n.Kill()
		}
		return func() {
			for _, n := range w.nodes {
				n.Start()
			}
		}
	}},

	{"purge", onLog, func(w *world, rng *rand.Rand) func() {
		r := w.remove(Removal{Through: w.recentID(rng)})
		w.command("STREAM.PURGE", map[string]any{"seq": r.Through + 1})
		return nil
	}},
	{"purge a subject", onLog, func(w *world, rng *rand.Rand) func() {
		r := w.remove(Removal{Through: w.recentID(rng), Only: pick(rng, subjects)})
		w.command("STREAM.PURGE", map[string]any{"seq": r.Through + 1, "filter": r.Only.Topic + "." + r.Only.Subject})
		return nil
	}},
	{"delete a message", onLog, func(w *world, rng *rand.Rand) func() {
		id := w.recentID(rng)
		w.remove(Removal{From: id, Through: id})
		for w.lookUp(id) != "" {
			node, _ := w.leader()
			// A repeat fails if the first attempt worked, so the look-up decides.
			_ = w.ask(node, "STREAM.MSG.DELETE", map[string]any{"seq": id, "no_erase": true}, nil)
		}
		return nil
	}},
	{erase, onLog, (*world).erase},
	{shrink, onLog, func(w *world, rng *rand.Rand) func() {
		keep := uint64(20 + rng.IntN(200))
		w.whole()
		w.complete()
		began := now()
		w.setMaxMsgs(int64(keep))
		pause(w.open, time.Second)
		w.setMaxMsgs(-1)
		w.whole()
		w.remove(Removal{Began: began, Through: max(w.complete().LastSeq, keep) - keep})
		return nil
	}},
}

const (
	killAll = "kill every node"
	shrink  = "shrink retention"
	fill    = "fill the storage"
	erase   = "erase a subject"
)

func harmLinks(state linkState) func(*world, *rand.Rand) func() {
	return func(w *world, rng *rand.Rand) func() {
		b := w.harmBridge(rng)
		b.setLinks(state)
		return func() { b.setLinks(healthy) }
	}
}

func harmRoutes(state linkState) func(*world, *rand.Rand) func() {
	return func(w *world, rng *rand.Rand) func() {
		i := w.victim(rng)
		w.isolate(i, state)
		return func() { w.isolate(i, healthy) }
	}
}

// harmBridge picks the bridge that this round harms.
func (w *world) harmBridge(rng *rand.Rand) *replica {
	w.harmed = pick(rng, w.bridges)
	return w.harmed
}

// victim is the stream's leader half of the time.
func (w *world) victim(rng *rand.Rand) int {
	node, _ := w.leader()
	return (node + pick(rng, []int{0, 0, 1, 2})) % 3
}

// recentID is near enough to the head for its removal to overtake whoever lags.
func (w *world) recentID(rng *rand.Rand) uint64 {
	back := pick(rng, []uint64{0, 10, 100, 1000})
	return max(w.complete().LastSeq, back+1) - back
}

// remove records a removal, which begins now unless it says otherwise.
func (w *world) remove(r Removal) Removal {
	if r.Began == 0 {
		r.Began = now()
	}
	w.removals = append(w.removals, r)
	w.note("  removing %d to %d %v, since %.3f", r.From, r.Through, r.Only, r.Began.Seconds())
	return r
}

func (w *world) setMaxMsgs(n int64) {
	_, info := w.leader()
	info.Config.MaxMsgs = n
	w.command("STREAM.UPDATE", info.Config)
	// The change goes through the meta group, so a replica that is current may still lack it.
	for node := range w.nodes {
		rig.Eventually(w.t, "each node to apply the limit", func() bool { return w.copyOn(node).Config.MaxMsgs == n })
	}
}

// round is faults that overlap.
type round struct {
	faults []int // indexes into faults
	hold   time.Duration
	// settle is false if the next round begins while the world still recovers.
	settle bool
	seed   uint64 // for the faults' own choices
}

// plan deals n faults from shuffled decks, so that even a short run has every kind.
func plan(seed uint64, n int) (rounds []round) {
	rng := rand.New(rand.NewPCG(seed, 1))
	var deck []int
	for n > 0 {
		if len(deck) == 0 {
			deck = rng.Perm(len(faults))
		}
		// An election takes 4 to 9 s, and a leader that is cut off goes on answering for longer.
		r := round{hold: pick(rng, []time.Duration{500, 1000, 2000, 3000, 5000, 12000}) * time.Millisecond, settle: rng.IntN(4) > 0, seed: rng.Uint64()}
		size := min(n, 1+rng.IntN(3))
		deck = slices.DeleteFunc(deck, func(next int) bool {
			if len(r.faults) == size || slices.ContainsFunc(r.faults, func(i int) bool { return clash(faults[i], faults[next]) }) {
				return false
			}
			r.faults = append(r.faults, next)
			return true
		})
		slices.Sort(r.faults)
		rounds, n = append(rounds, r), n-len(r.faults)
	}
	return rounds
}

// clash reports whether two faults cannot share a round. A removal needs a leader,
// and each node applies a change of retention in its own time, so that needs all three.
// An erasure has to write.
func clash(a, b fault) bool {
	if a.target > b.target {
		a, b = b, a
	}
	return a.target == b.target || a.target == onNATS && (a.name == killAll || b.name == shrink || a.name == fill && b.name == erase)
}

// play injects a round's faults and mends them. A removal comes last, once the
// others have left somebody behind.
func (w *world) play(r round) {
	rng := rand.New(rand.NewPCG(r.seed, 0))
	hold := sync.OnceFunc(func() { pause(w.open, r.hold) })
	var mends []func()
	for _, i := range r.faults {
		if faults[i].target == onLog {
			hold()
		}
		w.note("%s", faults[i].name)
		if mend := faults[i].inject(w, rng); mend != nil {
			mends = append(mends, mend)
		}
	}
	hold()
	for _, mend := range mends {
		mend()
	}
	w.note("  mended, at id %d", w.head())
}

func TestPlanIsSeededAndHasEveryFault(t *testing.T) {
	for seed := range uint64(50) {
		rounds := plan(seed, len(faults))
		if !reflect.DeepEqual(rounds, plan(seed, len(faults))) || reflect.DeepEqual(rounds, plan(seed+1, len(faults))) {
			t.Fatalf("seed %d does not decide its plan", seed)
		}
		var dealt []int
		for _, r := range rounds {
			dealt = append(dealt, r.faults...)
		}
		if slices.Sort(dealt); len(dealt) != len(faults) || len(slices.Compact(dealt)) != len(faults) {
			t.Fatalf("seed %d deals %v", seed, rounds)
		}
	}
}
