package state

import (
	"encoding/base64"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func TestAWiderSchemaAppliesWhatWasRejected(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			t.Parallel()
			w, rng := newWorld(t), rand.New(rand.NewPCG(seed, 0))
			narrow := w.start(rejecting("new bad"))
			for range 600 {
				c := put(strconv.Itoa(rng.IntN(8)), strconv.Itoa(rng.IntN(5)), []string{"old", "new", "bad"}[rng.IntN(3)])
				if n := rng.IntN(40); n < 6 {
					c.op = "delete"
				} else if n < 11 {
					c = control(c.subject, []string{"snapshot-start", "snapshot-end", "reset"}[n%3])
				}
				w.publish(c)
			}
			w.stored()
			if seed%2 == 0 {
				narrow.stop()
			}
			wide := w.start(rejecting("bad"))
			check := func(r *replica) {
				t.Helper()
				valid := slices.DeleteFunc(slices.Clone(w.history()), func(c change) bool { return !r.accepts(c) })
				if got := r.read("orders", ""); !got.complete || !slices.Equal(got.events, model(valid, "orders", "", got.cursor.ID)) {
					t.Fatalf("got complete %v, %v; want %v", got.complete, got.events, model(valid, "orders", "", got.cursor.ID))
				}
			}
			check(wide)
			// The verdicts are stored, so the next start needs no message.
			narrow.stop()
			wide.stop()
			w.expire()
			check(w.start(rejecting("bad")))
		})
	}
}

func TestBridgesWithOtherSchemasSettleOnAWriter(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	narrow := w.start(rejecting("new bad"))
	w.stored()
	wide := w.start(rejecting("bad"))
	wide.expect("", true)
	w.publish(put("a", "1", "new"), put("a", "2", "bad"))
	w.stored()
	wide.expect("a", true, 1)
	narrow.expect("a", true, 1)
	// Each has decided on the bad message, and neither writes it again on seeing the other's verdict.
	before := w.journalEnd().N
	for range 5 {
		wide.expect("a", true, 1)
		narrow.expect("a", true, 1)
	}
	if n := w.journalEnd().N - before; n > 1 {
		t.Fatalf("the journal grew by %d messages with nothing published", n)
	}
}

func TestARejectedMessageThatIsGone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	narrow := w.start(rejecting("new"))
	w.publish(put("a", "1", "old"), put("a", "1", "new"), put("b", "1", "new"), put("c", "1", "new"), put("d", "1", "new"), put("d", "1", "old"))
	narrow.expect("", true, 1, 6)
	narrow.stop()
	w.expire()
	same := w.start(rejecting("new"))
	same.expect("", true, 1, 6)
	same.stop()

	wide := w.start()
	wide.expect("a", false, 1)
	wide.expect("d", true, 6)
	wide.expect("", false, 1, 6)
	eventually(t, "the metric says so", func() bool { return !wide.Stats()["orders"].Complete })
	w.publish(put("a", "1", "new"), control("b", "reset"))
	wide.expect("a", true, 7)
	wide.expect("b", true)
	wide.expect("c", false)
	if got, complete, err := wide.Subjects(t.Context(), "orders"); err != nil || complete || !maps.Equal(got, map[string]bool{"a": true, "c": false, "d": true}) {
		t.Fatalf("the subjects are %v, %v, %v", got, complete, err)
	}
	must(t, wide.MarkComplete(t.Context(), "orders"))
	wide.expect("", true, 6, 7)
	w.start().expect("", true, 6, 7)
}

func TestARejectedControlMessageIsNotAppliedOutOfOrder(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	narrow := w.start(rejecting("large"))
	w.publish(put("a", "1", ""), change{topic: "orders", subject: "a", op: "reset", text: "large"}, put("a", "2", ""))
	narrow.expect("a", true, 1, 3)
	narrow.stop()
	w.start().expect("a", false, 1, 3)
}

func TestMoreRejectionsThanAreTracked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	narrow := w.start(rejecting("x"))
	w.publish(puts("a", maxRejections, 1)...)
	w.publish(put("b", "1", "x"))
	narrow.expect("", true)
	narrow.stop()
	if n := len(narrow.topics["orders"].fold.rejections.byID); n != maxRejections {
		t.Fatalf("%d rejections are tracked", n)
	}
	same := w.start(rejecting("x"))
	same.expect("", true)
	same.stop()

	wide := w.start()
	wide.expect("b", false)
	if got := wide.read("orders", "a"); len(got.events) != maxRejections {
		t.Fatalf("%d of the tracked messages were applied", len(got.events))
	}
	w.publish(control("b", "reset"))
	wide.expect("b", true)
}

// These bytes must load in every later release. They hold rejections of the ids 1 and 2 under
// the rules "new", an opComplete, a delete that supersedes 2, and an opRejectedMore.
func TestStoredRejectionsLoad(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.journalEnd()
	payload, err := base64.StdEncoding.DecodeString(storedRejections)
	must(t, err)
	_, err = w.js.Publish(t.Context(), journalSubject, append([]byte(`{"v":1,"n":1,"tag":"A","epoch":"first","cursor":3}`+"\n"), payload...))
	must(t, err)
	w.publish(put("a", "1", "new"), put("a", "2", "new"), del("a", "2"))
	same := w.start(rejecting("new"))
	same.expect("", true)
	same.stop()
	w.start().expect("", false, 1)
}

const storedRejections = `
Df+BAgEC/4IAAf+AAABSfwMBAQVlbnRyeQH/gAABBwECT3ABBgABB1N1YmplY3QBDAABA0tleQEMAAECSUQBBgABBUV2ZW50AQwAAQVXaG9sZQ
ECAAEFUnVsZXMBDAAAAHT/ggAGAQwGA25ldwABCwEBYQEQZ/jFA4fyvxb8KI4GqS4HGgEBAwNuZXcAAQsBAWEBEGEWNYxQPnDHpDEddQyGll4B
AgMDbmV3AAEIBgNuZXcAAQIBAWEBEGEWNYxQPnDHpDEddQyGll4BAwABDAYDbmV3AA==`
