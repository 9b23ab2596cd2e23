package bridge_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/testing/memlog"
)

// The simulation runs the real feed and sessions on a log in memory, in virtual time. It
// chooses when each request reaches the log and when its reply arrives, and judges every
// item that a reader is given.

var (
	histories = flag.Uint64("histories", 2000, "how many histories the simulation draws")
	firstSeed = flag.Uint64("seed", 1, "the seed of the simulation's first history")
)

func TestSimulation(t *testing.T) {
	t.Parallel()
	seen := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*histories && !t.Failed(); seed++ {
		synctest.Test(t, func(t *testing.T) { simulate(t, seed, seen) })
	}
	t.Log(seen)
	for _, situation := range []string{
		"event", "commit", "commit before a transaction's first part", "caught up", "notice of a loss", "notice of a removal", "notice of a restart",
		"whole resume", "resume into another history", "withdrawn", "erasure", "erasure with too many holes", "filtered read", "span",
	} {
		if seen[situation] == 0 && *histories >= 2000 && !t.Failed() {
			t.Errorf("no history had the situation %q", situation)
		}
	}
}

// theme makes a history dwell on one kind of trouble. Drawn evenly, the steps that it takes would seldom meet.
type theme int

const (
	mixed   theme = iota
	purging       // readers replay a stream that loses messages under them
	erasing       // slow readers hold pages while an erasure leaves too many holes to list
)

// world is one history.
type world struct {
	t    *testing.T
	seed uint64
	rand *rand.Rand
	// failing is false once the history is being wound up, and nothing may fail any more.
	failing bool
	theme   theme

	stream           *memlog.Stream
	histories        []*memlog.History
	log              *memlog.Log
	bridge           *bridge.Bridge
	store            *simStore
	ctx              context.Context // ends with the bridge
	stop             func()
	readers          []*simReader
	tail             simTail
	gaveUp           atomic.Bool // a request has run out of time
	seenTooManyHoles bool
	// erased has the messages that the bridge has said it dropped.
	erased map[*memlog.Record]bool

	mu       sync.Mutex // guards what the bridge's goroutines touch
	followed *memlog.History
	inFlight []*packet
	finished []func() // what calls that have returned want done
	timeline []string
	seen     map[string]int
}

// packet is a request or a reply that the simulation has yet to deliver.
type packet struct {
	name    string
	deliver chan memlog.Choice
}

func simulate(t *testing.T, seed uint64, seen map[string]int) {
	w := &world{t: t, seed: seed, rand: rand.New(rand.NewPCG(seed, 0)), seen: seen, failing: true, erased: map[*memlog.Record]bool{}}
	w.theme = pick(w, mixed, mixed, mixed, purging, purging, erasing)
	w.stream = memlog.NewStream(pick[uint64](w, 1, 1, 100))
	w.histories = append(w.histories, w.stream.History())
	for range w.rand.IntN(8) {
		w.publish()
	}
	w.startBridge()
	defer func() { w.stop() }()

	// Each history leaves out some kinds of step, so that the others meet more often.
	steps := []func(){w.deliver, w.deliver, w.deliverAllButReads, w.deliverAll, w.deliverAll, w.publish, w.publish, w.connect, w.read, w.read, w.read, w.read}
	for _, optional := range []func(){
		w.deleteOne, w.deleteOne, w.purge, w.erase, w.subscribeMore, w.reconnect, w.ping, w.askForCommit, w.revoke, w.stallRevocations,
		w.passTime, w.readTail, w.rarely(w.rollBack), w.rarely(w.replace), w.rarely(w.restartBridge),
	} {
		if w.rand.IntN(2) == 0 {
			steps = append(steps, optional)
		}
	}
	switch w.theme {
	case purging:
		steps = []func(){w.deliver, w.deliverAllButReads, w.publishAndFollow, w.publishAndFollow, w.connectAndRead, w.read, w.deleteOne, w.deleteOne, w.purge}
	case erasing:
		steps = []func(){w.deliver, w.deliverAll, w.publishAndFollow, w.connectAndRead, w.read, w.read, w.erase}
	}
	for range 20 + w.rand.IntN(100) {
		pick(w, steps...)()
		w.settle()
	}
	w.finish()
}

func pick[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }

func (w *world) rarely(step func()) func() {
	return func() {
		if w.rand.IntN(3) == 0 {
			step()
		}
	}
}

func (w *world) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timeline = append(w.timeline, fmt.Sprintf(format, args...))
}

func (w *world) saw(situation string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen[situation]++
}

func (w *world) violation(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("-seed=%d -histories=1: %s\n%s", w.seed, fmt.Sprintf(format, args...), strings.Join(w.timeline, "\n"))
}

// settle lets the bridge do all that it can without the log, and moves the clock a little.
func (w *world) settle() {
	time.Sleep(time.Microsecond)
	synctest.Wait()
	w.mu.Lock()
	finished := w.finished
	w.finished = nil
	w.mu.Unlock()
	for _, then := range finished {
		then()
	}
}

// call runs something that may wait for the log. The function that it returns runs at the end of that step.
func (w *world) call(run func(ctx context.Context) (then func())) {
	ctx := w.ctx
	go func() {
		then := run(ctx)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.finished = append(w.finished, then)
	}()
}

func (w *world) network(ctx context.Context, name string) (choice memlog.Choice) {
	p := &packet{name, make(chan memlog.Choice, 1)}
	w.mu.Lock()
	w.inFlight = append(w.inFlight, p)
	w.mu.Unlock()
	select {
	case choice = <-p.deliver:
	case <-ctx.Done():
		choice.Err = ctx.Err()
	}
	// A reread may run out of time in the pause that follows a failure, too.
	if deadline, ok := ctx.Deadline(); ok && choice.Err != nil && time.Until(deadline) <= 200*time.Millisecond {
		w.gaveUp.Store(true)
	}
	return choice
}

// mayDoubt reports whether the bridge may have counted messages as removed. It does so when an
// erasure has left too many holes to list, and the log then does not answer in time.
func (w *world) mayDoubt() bool { return w.gaveUp.Load() && w.seenTooManyHoles }

func (w *world) deliver() { w.deliverOne("") }

// deliverOne delivers a packet whose name does not begin with held, if there is one.
func (w *world) deliverOne(held string) bool {
	w.mu.Lock()
	ready := slices.DeleteFunc(slices.Clone(w.inFlight), func(p *packet) bool { return held != "" && strings.HasPrefix(p.name, held) })
	if len(ready) == 0 {
		w.mu.Unlock()
		return false
	}
	slices.SortStableFunc(ready, func(a, b *packet) int { return strings.Compare(a.name, b.name) })
	p := pick(w, ready...)
	w.inFlight = slices.DeleteFunc(w.inFlight, func(other *packet) bool { return other == p })
	w.mu.Unlock()

	choice := memlog.Choice{PageIDs: pick[uint64](w, 1, 2, 3, 5, 50), Stale: w.rand.IntN(4) == 0}
	if w.failing && w.rand.IntN(40) == 0 {
		choice.Err = errors.New("lost")
	}
	if strings.Contains(p.name, ":") {
		w.saw("filtered read")
	}
	w.note("  %s %v", p.name, choice)
	p.deliver <- choice
	return true
}

func (w *world) deliverAll() {
	for w.deliverOne("") {
		w.settle()
	}
}

// deliverAllButReads leaves the readers behind, while the bridge keeps up with the stream.
func (w *world) deliverAllButReads() {
	for w.deliverOne("read") {
		w.settle()
	}
}

func (w *world) passTime() {
	d := pick(w, 10*time.Millisecond, 300*time.Millisecond, 1100*time.Millisecond, 4*time.Second)
	w.note("%s pass", d)
	time.Sleep(d)
}

func (w *world) startBridge() {
	w.log = &memlog.Log{
		Stream: w.stream, Managed: w.rand.IntN(4) > 0, MaxListed: pick[uint64](w, 0, 2, 1000), Warm: pick[uint64](w, 0, 3, 1000),
		Network: w.network, Attached: w.attached,
	}
	w.store = new(simStore)
	cache := pick[int64](w, 1, 2<<10, 8<<10, 64<<10)
	switch w.theme {
	case purging:
		cache, w.log.MaxListed = 1, 1000
	case erasing:
		w.log.Managed, w.log.MaxListed = true, 0
	}
	w.note("bridge starts: cache %d, managed %t, lists %d holes", cache, w.log.Managed, w.log.MaxListed)
	w.bridge = must(bridge.New(w.log, bridge.Options{
		Topics:     []bridge.Topic{{Name: "a", Reach: bridge.Consented, State: true, Wildcards: true}, {Name: "b", Reach: bridge.Consented}},
		Authorizer: allowAll{}, Grants: w.store, CacheBytes: cache, Logger: quiet,
	}))
	ctx, cancel := context.WithCancel(context.Background())
	b, stopped := w.bridge, make(chan error)
	go func() { stopped <- b.Run(ctx) }()
	w.ctx, w.stop = ctx, func() {
		cancel()
		<-stopped
		for _, r := range w.readers {
			r.disconnect()
		}
		time.Sleep(time.Minute) // Calls that are under way give up.
		synctest.Wait()
		w.inFlight, w.finished, w.tail.Tail, w.tail.busy = nil, nil, nil, false
	}
}

// simStore has a revocation only while it is being enforced, so the reader is let back in at once.
type simStore struct {
	stallingStore
	revoking atomic.Bool
}

func (s *simStore) Lookup(_ string, f bridge.Filter) (granted []bridge.Filter, revoked []access.Revocation) {
	if s.revoking.Load() {
		revoked = append(revoked, access.Revocation{Filter: f, At: time.Now(), Learned: time.Now()})
	}
	return nil, revoked
}

type allowAll struct{}

func (allowAll) Confirm(_ context.Context, c bridge.Caller) (bridge.Caller, error) { return c, nil }
func (allowAll) Allow(context.Context, bridge.Caller, string, string) (bool, error) {
	return true, nil
}

// attached runs right before the bridge begins a generation.
func (w *world) attached(h *memlog.History, a bridge.Attachment) {
	w.note("attached to %s after %d", h.Epoch, a.From)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.followed = h
	for _, r := range w.readers {
		r.restarted(h, a.From)
	}
}

// restartBridge may also restore the stream while no bridge is there to notice.
func (w *world) restartBridge() {
	w.stop()
	if w.rand.IntN(2) == 0 {
		w.rollBack()
		for range w.rand.IntN(5) {
			w.publish()
		}
	}
	w.startBridge()
}

func (w *world) stallRevocations() {
	w.store.stalled.Store(!w.store.stalled.Load())
	w.note("revocations stalled: %t", w.store.stalled.Load())
}

// finish ends all faults. Every reader must then reach the head, woken by the bridge alone.
func (w *world) finish() {
	w.note("finish")
	w.failing = false
	w.store.stalled.Store(false)
	w.stream.Publish(event.Message{Subject: "a.x", Body: []byte(change)})
	for quiet, rounds := 0, 0; quiet < 2; rounds++ {
		if rounds == 1000 {
			w.violation("the readers do not come to rest")
		}
		w.settle()
		w.deliverAll()
		h, at := w.stream.History(), w.bridge.Stats().Position
		if quiet++; w.followed != h || at.ID != h.Last() || w.bridge.Ready() != nil {
			quiet = 0
		}
		for _, r := range w.readers {
			if r.session == nil || r.subscribing || r.woken.Load() {
				quiet = 0
				r.step()
			}
		}
		if quiet > 0 || rounds%2 == 1 {
			time.Sleep(1100 * time.Millisecond) // longer than any timer that a session waits for
		}
	}
	for _, r := range w.readers {
		r.checkAtHead()
	}
}
