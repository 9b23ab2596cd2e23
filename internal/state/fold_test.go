package state

import (
	"math"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
)

var subjects = []string{"", "a", "a.b"}

func anyChange(t *rapid.T, id uint64) change {
	c := change{id: id, topic: "orders", subject: rapid.SampledFrom(subjects).Draw(t, "subject")}
	c.op = rapid.SampledFrom([]string{"insert", "update", "insert", "update", "insert", "delete", "delete", "snapshot-start", "snapshot-end", "reset"}).Draw(t, "op")
	if c.op == "insert" || c.op == "update" || c.op == "delete" {
		c.key = rapid.StringOfN(rapid.RuneFrom([]rune("kl\x00")), 1, 2, -1).Draw(t, "key")
	}
	return c
}

func listed(f *fold, only string, pending []entry) ([]string, bool) {
	q := queryOf(f, only, pending)
	q.run()
	return eventsOf(q), q.result.complete
}

func queryOf(f *fold, only string, pending []entry) *query {
	s := &segment{entries: pending}
	s.index(pending)
	filter := filterOf(only)
	changes := s.changes(filter)
	return f.newQuery(filter, changes, &resultSet{}, f.count(filter, math.MaxInt)+changes.count)
}

func eventsOf(q *query) []string { return slices.Collect((&View{result: q.result}).Events) }

func TestFoldWithItsBacklogEqualsTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var history []change
		var entries []entry
		for id := range rapid.Uint64Range(0, 80).Draw(t, "changes") {
			history = append(history, anyChange(t, id+1))
			entries = append(entries, entryOf(history[id].event()))
		}
		f, stored := newFold(""), rapid.IntRange(0, len(entries)).Draw(t, "stored")
		for i := range stored {
			f.apply(&entries[i])
		}
		// The whole backlog first: reading it must leave the fold as it was.
		for _, n := range []int{len(entries), stored} {
			for _, only := range subjects {
				got, _ := listed(f, only, entries[stored:n])
				if want := model(history, "orders", only, uint64(n)); !slices.Equal(got, want) {
					t.Fatalf("subject %q as of %d: got %v, want %v", only, n, got, want)
				}
			}
		}
		for _, s := range subjects {
			f.apply(&entry{Op: opSnapshotEnd, Subject: s})
			f.apply(&entry{Op: opReset, Subject: s})
		}
		if f.bytes() != 0 || len(f.subjects) != 0 {
			t.Fatalf("an emptied fold counts %d bytes and %d subjects", f.bytes(), len(f.subjects))
		}
	})
}

// A loader sees only what comes after a compaction's first record: changes, gaps and
// opComplete, mixed in any way with the live entries.
func TestLoadingFromACompactionGivesTheSameFold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		writer, loader, id := newFold(""), newFold(""), uint64(0)
		next := func() entry {
			id++
			if op := rapid.SampledFrom([]op{18: opGap, 19: opComplete}).Draw(t, "rare"); op != 0 {
				return entry{Op: op, Rules: "new"}
			}
			e := entryOf(anyChange(t, id).event())
			if rules := rapid.SampledFrom([]string{4: "old", 5: "new"}).Draw(t, "rejected by"); rules != "" {
				return entry{Op: opRejected, Subject: e.Subject, Key: e.Key, ID: id, Rules: rules}
			}
			return e
		}
		for range rapid.IntRange(0, 60).Draw(t, "before") {
			writer.apply(new(next()))
		}
		loader.incomplete = writer.incomplete
		writer.generation++
		both := func(e entry) { writer.apply(&e); loader.apply(&e) }
		for e := range (&topic{fold: writer}).liveEntries(t.Context(), 0, 0) {
			both(e)
			for range rapid.IntRange(0, 3).Draw(t, "between") {
				both(next())
			}
		}
		for range rapid.IntRange(0, 10).Draw(t, "after") {
			both(next())
		}
		if !reflect.DeepEqual(loader.rejections.byID, writer.rejections.byID) || loader.rejections.counts != writer.rejections.counts {
			t.Fatalf("loaded the rejections %v, want %v", slices.Collect(loader.rejections.entries), slices.Collect(writer.rejections.entries))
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
	seen := map[string]bool{}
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
