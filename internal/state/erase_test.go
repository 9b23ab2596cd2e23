package state

import (
	"strconv"
	"strings"
	"sync"
	"testing"
)

// Each bridge erases from an incomplete topic, so each must write a record of its own before a compaction.
func TestErasuresOnTwoBridgesNeverInterruptACompaction(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	bridges := []*replica{w.start(), w.start()}
	w.publish(lost("", ""))
	w.publish(append([]change{control("kept", "reset")}, puts("kept", 200, 10<<10)...)...)
	w.stored()
	written, err := w.js.Conn().SubscribeSync(journalSubject)
	must(t, err)
	must(t, w.js.Conn().Flush())

	var erasing sync.WaitGroup
	for i := range 4 {
		erasing.Go(func() {
			r := bridges[i%2]
			for round := range 2 {
				name := "erased" + strconv.Itoa(2*i+round)
				w.publish(put(name, "1", ""), control(name, "reset"))
				if err := r.AwaitJournals(t.Context()); err != nil {
					t.Error(err)
				} else if err := r.EraseHistory(t.Context(), filterOf(name)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	erasing.Wait()

	j := journal{store: newStore(w.js, "S", 1), topic: "orders"}
	for e, err := range j.entries(t.Context(), 1, w.journalEnd().seq) {
		if must(t, err); strings.HasPrefix(e.Subject, "erased") {
			t.Fatalf("the journal still has %+v", e)
		}
	}
	// The subscription also has the messages that NATS refused. Those that it stored are the chain that leads to the last.
	must(t, w.js.Conn().Flush())
	byTag := map[string]message{}
	for m, err := written.NextMsg(0); err == nil; m, err = written.NextMsg(0) {
		decoded, _ := decodeMessage(0, m.Data)
		byTag[decoded.Tag] = decoded
	}
	compactors := map[string]bool{}
	for m := byTag[w.journalEnd().Tag]; m.Tag != ""; m = byTag[m.Prev] {
		if before := byTag[m.Prev]; before.Compacting {
			if compactors[before.Writer] = true; before.Writer != m.Writer {
				t.Fatalf("message %d interrupted another bridge's compaction", m.N)
			}
		}
	}
	if len(compactors) != 2 {
		t.Errorf("%d bridges compacted", len(compactors))
	}
	for _, r := range append(bridges, w.start()) {
		r.exact("orders", "kept")
	}
}

func TestAnErasureTakesOverFromABridgeThatDiedCompacting(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	dead := w.newReplica().topics["orders"]
	must(t, dead.sync(t.Context()))
	must(t, dead.startCompaction(t.Context(), 1))
	dead.stopCompaction()
	dead.stopTail()
	dead.readers.Wait()

	a := w.start()
	must(t, a.AwaitJournals(t.Context()))
	must(t, a.EraseHistory(t.Context(), filterOf("a")))
	if first := w.stream().CachedInfo().State.FirstSeq; first <= dead.journal.last.seq {
		t.Fatalf("the journal still begins at %d", first)
	}
}
