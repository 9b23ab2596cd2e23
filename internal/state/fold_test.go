package state

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
)

var subjects = []string{"", "a", "a.b"}

func anyChange(t *rapid.T, id uint64) change {
	c := change{id: id, topic: "orders", subject: rapid.SampledFrom(subjects).Draw(t, "subject")}
	c.op = rapid.SampledFrom([]string{"insert", "update", "insert", "update", "insert", "delete", "delete", "snapshot-start", "snapshot-end", "reset"}).Draw(t, "op")
	if c.op == "insert" || c.op == "update" || c.op == "delete" {
		c.key = rapid.StringOfN(rapid.RuneFrom([]rune("klm\x00")), 1, 2, -1).Draw(t, "key")
	}
	return c
}

func listed(f *fold, only string, pending []entry) ([]string, bool) {
	q := queryOf(f, only, pending)
	q.run()
	return eventsOf(q), q.result.complete
}

func queryOf(f *fold, only string, pending []entry) *query {
	s := &stretch{entries: pending}
	s.noteIDs(pending)
	filter := filterOf(only)
	changes := s.changes(filter)
	return f.newQuery(filter, changes, &resultSet{}, f.count(filter, math.MaxInt)+changes.count)
}

func eventsOf(q *query) []string { return slices.Collect((&View{result: q.result}).Events) }

// anyMessage also draws marks, and changes with the text "bad".
func anyMessage(t *rapid.T, id uint64) change {
	c := anyChange(t, id)
	switch kind := rapid.IntRange(0, 29).Draw(t, "kind"); {
	case kind == 29:
		c.op, c.subject, c.key = "complete", "", ""
	case kind >= 27:
		c.op = "lost"
	case kind >= 24:
		c.text = "bad"
	}
	return c
}

// entryFor returns the entry of a message under rules that reject the text "bad".
func entryFor(c change, rules string) entry {
	var span bridge.Span
	c.addTo(&span, c.text != "bad")
	return entriesOf(span, "orders", rules)[0]
}

// modelWithLosses returns the events and the completeness of a subject, or the topic. It asks of
// each loss in turn whether anything later has ended it.
func modelWithLosses(history []change, only string) (events []string, complete bool) {
	isGap := func(c change) bool { return c.op == "lost" && c.subject == "" && c.key == "" }
	// applied has the changes that count. A snapshot's end counts if its start has come since the last gap.
	var applied []change
	open, renewals := map[string]uint64{}, map[string]uint64{}
	for _, c := range history {
		switch {
		case isGap(c):
			clear(open)
		case c.text == "bad", c.op == "snapshot-end" && open[c.subject] == 0:
			continue
		case c.op == "snapshot-start":
			open[c.subject] = c.id
		case c.op == "snapshot-end":
			renewals[c.subject], open[c.subject] = max(renewals[c.subject], open[c.subject]), 0
		case c.op == "reset":
			renewals[c.subject] = c.id
		}
		applied = append(applied, c)
	}
	complete = true
	for _, l := range history {
		endedBy := func(c change) bool {
			writes := c.op == "insert" || c.op == "update" || c.op == "delete"
			return c.id > l.id && (l.key == "" && c.op == "complete" || writes && c.subject == l.subject && c.key == l.key)
		}
		switch {
		case l.op != "lost" && l.text != "bad", slices.ContainsFunc(applied, endedBy):
		case isGap(l):
			complete = complete && filterOf(only).OneSubject() && renewals[only] > l.id
		case filterOf(only).MatchesSubject(l.subject):
			complete = complete && renewals[l.subject] > l.id
		}
	}
	return model(applied, "orders", only, math.MaxUint64), complete
}

func TestFoldWithItsBacklogEqualsTheModel(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var history []change
		var entries []entry
		mustStore := 0 // A read never includes a pending entry that concerns the whole topic.
		for id := range rapid.IntRange(0, 80).Draw(t, "changes") {
			history = append(history, anyMessage(t, uint64(id+1)))
			if entries = append(entries, entryFor(history[id], "rules")); entries[id].topicWide() {
				mustStore = id + 1
			}
		}
		f, stored := newFold(""), rapid.IntRange(mustStore, len(entries)).Draw(t, "stored")
		f.names = &subject.Tree{}
		for i := range stored {
			f.apply(&entries[i])
		}
		// The whole backlog first: reading it must leave the fold as it was.
		for _, n := range []int{len(entries), stored} {
			for _, only := range append([]string{"a.*", "*"}, subjects...) {
				got, gotComplete := listed(f, only, entries[stored:n])
				if want, wantComplete := modelWithLosses(history[:n], only); !slices.Equal(got, want) || gotComplete != wantComplete {
					t.Fatalf("subject %q as of %d: got %v, complete %v; want %v, %v", only, n, got, gotComplete, want, wantComplete)
				}
			}
		}
		for _, s := range subjects {
			f.apply(&entry{Op: opSnapshotEnd, Subject: s})
			f.apply(&entry{Op: opReset, Subject: s})
		}
		f.apply(&entry{Op: opComplete})
		if f.bytes() != 0 || len(f.subjects)+len(f.lossy)+f.lostEntities+f.unchecked != 0 {
			t.Fatalf("an emptied fold counts %d bytes and %d subjects", f.bytes(), len(f.subjects))
		}
	})
}

// A loader sees only what comes after a compaction's first record: changes, gaps and
// opComplete, mixed in any way with the live entries.
func TestLoadingFromACompactionGivesTheSameFold(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		writer, loader, id := newFold(""), newFold(""), uint64(0)
		next := func() entry {
			id++
			return entryFor(anyMessage(t, id), "rules")
		}
		for range rapid.IntRange(0, 60).Draw(t, "before") {
			writer.apply(new(next()))
		}
		loader.incomplete = writer.incomplete
		both := func(e entry) {
			writer.apply(&e)
			stored, err := decodeEntries(nil, encodeEntries([]entry{e}))
			if err != nil {
				t.Fatal(err)
			}
			loader.apply(&stored[0])
		}
		for e := range (&topic{fold: writer, compaction: &compaction{newest: writer.newest}}).liveEntries(t.Context(), 0, 0) {
			both(e)
			for range rapid.IntRange(0, 3).Draw(t, "between") {
				both(next())
			}
		}
		for range rapid.IntRange(0, 10).Draw(t, "after") {
			both(next())
		}
		if got, want := loader.uncheckedLosses(), writer.uncheckedLosses(); !slices.Equal(got, want) || loader.lostEntities != writer.lostEntities {
			t.Fatalf("loaded %d losses, of which %v are unchecked; want %d, %v", loader.lostEntities, got, writer.lostEntities, want)
		}
		for _, only := range subjects {
			got, gotComplete := listed(loader, only, nil)
			want, wantComplete := listed(writer, only, nil)
			if !slices.Equal(got, want) || gotComplete != wantComplete || loader.bytes() != writer.bytes() {
				t.Fatalf("subject %q: loaded %v, %v, %d bytes; want %v, %v, %d", only, got, gotComplete, loader.bytes(), want, wantComplete, writer.bytes())
			}
		}
	})
}

func TestTypeAndKeyNeverRunTogether(t *testing.T) {
	t.Parallel()
	seen := map[key]bool{}
	for _, c := range []event.Change{{Type: "a", Key: "bc"}, {Type: "ab", Key: "c"}, {Type: "a", Key: "\xed\xa0\x80"}, {Type: "a", Key: "\xed\xa0\x81"}} {
		c.Op = "delete"
		seen[entryOf(&event.Event{Change: &c}).Key] = true
	}
	if len(seen) != 4 {
		t.Fatalf("four entities have %d keys", len(seen))
	}
}

func filterOf(subj string) subject.Filter {
	return subject.Filter{Topic: "orders", Subject: subj, Pattern: subject.HasWildcard(subj)}
}
