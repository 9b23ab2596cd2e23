package state

import (
	"encoding/base64"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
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
				c := put(strconv.Itoa(rng.IntN(8)), strconv.Itoa(rng.IntN(5)), []string{"old", "new"}[rng.IntN(2)])
				if n := rng.IntN(40); n < 6 {
					c.op = "delete"
				} else if n < 11 {
					c = control(c.subject, []string{"snapshot-start", "snapshot-end", "reset"}[n%3])
				}
				w.publish(c)
			}
			w.publish(put("still", "1", "bad"))
			w.stored()
			if seed%2 == 0 {
				narrow.stop()
			}
			wide := w.start(rejecting("bad"))
			check := func(r *replica) {
				t.Helper()
				valid := slices.DeleteFunc(slices.Clone(w.history()), func(c change) bool { return !r.accepts(c) })
				if got := r.read("orders", ""); got.complete || !slices.Equal(got.events, model(valid, "orders", "", got.cursor.ID)) {
					t.Fatalf("got complete %v, %v; want %v", got.complete, got.events, model(valid, "orders", "", got.cursor.ID))
				}
				r.wantLosses(Losses{List: []Loss{{ID: 601, Subject: "still", Entity: true, Type: "item", Key: "1"}}})
			}
			check(wide)
			// The outcomes are stored, so the next start needs no message.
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
	w.publish(put("a", "1", "new"), put("b", "2", "bad"))
	w.stored()
	wide.expect("a", true, 1)
	narrow.expect("a", true, 1)
	wide.expect("b", false)
	narrow.expect("b", false)
	// Each has decided on the bad message, and neither writes it again on seeing the other's outcome.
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
	narrow.expect("", false, 1, 6)
	narrow.stop()
	w.expire()

	wide := w.start()
	wide.expect("a", false, 1)
	wide.expect("d", true, 6)
	wide.expect("", false, 1, 6)
	eventually(t, "the metric says so", func() bool { return !wide.Stats()["orders"].Complete })
	w.publish(put("a", "1", "new"), control("b", "reset"))
	wide.expect("a", true, 7)
	wide.expect("b", true)
	wide.expect("c", false)
	must(t, wide.MarkComplete(t.Context(), "orders"))
	wide.wantLosses(Losses{List: []Loss{{ID: 4, Subject: "c", Entity: true, Type: "item", Key: "1"}}})
	must(t, wide.MarkRepaired(t.Context(), "orders"))
	wide.expect("", true, 6, 7)
	w.start().expect("", true, 6, 7)
}

func TestARejectedControlMessageIsNotAppliedOutOfOrder(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	narrow := w.start(rejecting("large"))
	w.publish(put("a", "1", ""), change{topic: "orders", subject: "a", op: "reset", text: "large"}, put("a", "2", ""))
	narrow.expect("a", false, 1, 3)
	narrow.stop()
	w.start().expect("a", false, 1, 3)
}

func TestManyLossesStayExact(t *testing.T) {
	t.Parallel()
	const many = 12_000
	w := newWorld(t)
	narrow := w.start(rejecting("x"))
	w.publish(puts("a", many, 1)...)
	before := narrow.currentStats()
	w.publish(puts("a", many, 1)...)
	narrow.expect("a", false)
	narrow.expect("b", true)
	if s := narrow.currentStats(); s.LostEntities != many || s.Bytes <= many*lossOverhead || s.Bytes >= before.Bytes*3/2 {
		t.Fatalf("each entity should count once, but the figures went from %+v to %+v", before, s)
	}
	narrow.stop()
	wide := w.start()
	if got := wide.read("orders", ""); !got.complete || !slices.Equal(got.events, model(w.history(), "orders", "", 2*many)) {
		t.Fatalf("got complete %v and %d events", got.complete, len(got.events))
	}
}

func (r *replica) wantLosses(want Losses) {
	r.w.t.Helper()
	got, err := r.Losses(r.w.t.Context(), filterOf(""))
	if err != nil || got.Topic != want.Topic || !slices.Equal(got.List, want.List) {
		r.w.t.Fatalf("got the losses %+v, %v; want %+v", got, err, want)
	}
}

func TestDeclaredLossesOutliveRetentionAndEndOneByOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.start()
	w.publish(put("a", "1", ""), lost("a", "1"), lost("b", ""), lost("c", strings.Repeat("k", maxNameBytes)))
	a.expect("a", false, 1)
	a.expect("d", true)
	w.publish(lost("", ""))
	a.expect("d", false)
	a.stop()
	w.expire()

	b := w.start()
	b.wantLosses(Losses{Topic: true, List: []Loss{{2, "a", true, "item", "1"}, {ID: 3, Subject: "b"}, {ID: 4, Subject: "c", Entity: true}}})
	w.publish(markedComplete)
	b.expect("d", true)
	b.expect("b", true)
	b.expect("a", false, 1)
	w.publish(del("a", "1"))
	b.expect("a", true)
	b.expect("", false)
	w.publish(control("c", "snapshot-start"), control("c", "snapshot-end"))
	b.expect("", true)
}

func TestARejectedChangeIsNotAppliedAcrossALaterLoss(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	narrow := w.start(rejecting("new"))
	w.publish(put("a", "1", "new"), put("b", "1", "new"), lost("a", ""), markedComplete)
	narrow.expect("a", false)
	narrow.stop()
	wide := w.start()
	wide.expect("a", false)
	wide.expect("b", true, 2)
}

// These bytes must load in every later release. They hold rejections of the ids 1 and 2 under
// the rules "new", an opComplete, a delete that supersedes 2, and an opUntracked.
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
	same.wantLosses(Losses{Topic: true, List: []Loss{{ID: 1, Subject: "a", Entity: true}}})
	same.stop()
	w.start().expect("", false, 1)
}

const storedRejections = `
Df+BAgEC/4IAAf+AAABSfwMBAQVlbnRyeQH/gAABBwECT3ABBgABB1N1YmplY3QBDAABA0tleQEMAAECSUQBBgABBUV2ZW50AQwAAQVXaG9sZQ
ECAAEFUnVsZXMBDAAAAHT/ggAGAQwGA25ldwABCwEBYQEQZ/jFA4fyvxb8KI4GqS4HGgEBAwNuZXcAAQsBAWEBEGEWNYxQPnDHpDEddQyGll4B
AgMDbmV3AAEIBgNuZXcAAQIBAWEBEGEWNYxQPnDHpDEddQyGll4BAwABDAYDbmV3AA==`

func TestAGapThatWasCompactedAwayStillCountsAsNew(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	writer := w.start()
	w.publish(put("a", "1", ""))
	writer.expect("a", true, 1)
	w.stored()
	behind := w.newReplica().topics["orders"]
	defer behind.readers.Wait()
	defer func() { behind.stopTail() }()
	must(t, behind.sync(t.Context()))
	before := behind.fold.gaps

	w.publish(lost("", ""))
	writer.expect("a", false, 1)
	must(t, writer.AwaitJournals(t.Context()))
	must(t, writer.EraseHistory(t.Context(), filterOf("b")))
	must(t, behind.sync(t.Context()))
	if !behind.fold.incomplete || behind.fold.gaps <= before {
		t.Fatalf("incomplete is %v, and the count of gaps went from %d to %d", behind.fold.incomplete, before, behind.fold.gaps)
	}
}
