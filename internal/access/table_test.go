package access

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/jetbridge/jetbridge/internal/subject"
)

func init() { _ = flag.Set("rapid.seed", "1") } // A default, which the command line overrides.

// The table keeps one record of each key. That must decide as the whole history would.
func TestTheLatestRecordsDecideAsTheWholeHistory(t *testing.T) {
	subjects := []string{"", "a", "b"}
	rapid.Check(t, func(t *rapid.T) {
		m := NewTable()
		// The model marks each subject as the last record that covered it left it. "c"
		// stands for all those that no record names.
		last := map[string]string{}
		for seq := range uint64(rapid.IntRange(1, 12).Draw(t, "records")) {
			op := rapid.SampledFrom([]string{"grant", "revoke"}).Draw(t, "op")
			f := subject.Filter{Topic: "orders", Subject: rapid.SampledFrom(subjects).Draw(t, "subject")}
			r := Record{Key: Key{"anna", f}, Revokes: op == "revoke", Seq: seq + 1, At: time.Unix(int64(seq+1), 0)}
			m.Apply(r, r.At)
			for _, s := range []string{"a", "b", "c"} {
				if f.Subject == "" || f.Subject == s {
					last[s] = op
				}
			}
			for read, parts := range map[string][]string{"a": {last["a"]}, "c": {last["c"]}, "": {last["a"], last["b"], last["c"]}} {
				granted, revoked := m.Lookup("anna", subject.Filter{Topic: "orders", Subject: read})
				wantRevoked := slices.Contains(parts, "revoke")
				wantReadable := !wantRevoked && !slices.Contains(parts, "")
				if (len(revoked) > 0) != wantRevoked || (granted != nil && len(revoked) == 0) != wantReadable {
					t.Fatalf("reading %q with %v: granted %v, revoked %v", read, last, granted, revoked)
				}
			}
		}
		for _, other := range []struct{ identity, topic string }{{"ben", "orders"}, {"anna", "chat"}, {"anna", ""}} {
			if granted, revoked := m.Lookup(other.identity, subject.Filter{Topic: other.topic}); granted != nil || revoked != nil {
				t.Fatalf("%v is affected", other)
			}
		}
	})
}

// everySubject is deeper than the filters below, and has a token that none of them names.
var everySubject = func() []string {
	all := []string{""}
	for i := 0; strings.Count(all[i], ".") < 2; i++ {
		for _, token := range []string{"a", "b", "other"} {
			all = append(all, strings.TrimPrefix(all[i]+"."+token, "."))
		}
	}
	return all
}()

// The model keeps the whole history, and compares sets of subjects. An erasure takes the grants out of it.
func TestPatternsAndErasuresDecideAsTheWholeHistory(t *testing.T) {
	var filters []subject.Filter
	for _, subj := range []string{"", ">", "*", "*.>", "*.*", "a", "a.>", "a.*", "a.a", "a.b", "*.b", "b.>", "b.b"} {
		filters = append(filters, subject.Filter{Topic: "issues", Subject: subj, Pattern: subject.HasWildcard(subj)})
	}
	selected := func(f subject.Filter, among []string) []string {
		return slices.DeleteFunc(slices.Clone(among), func(s string) bool { return !f.MatchesSubject(s) })
	}
	rapid.Check(t, func(t *rapid.T) {
		m := NewTable()
		var history []Record
		grantedSince := func(i int, subjects []string) bool {
			return slices.ContainsFunc(history[i:], func(r Record) bool { return !r.Revokes && len(selected(r.Filter, subjects)) == len(subjects) })
		}
		for seq := range uint64(rapid.IntRange(1, 16).Draw(t, "records")) {
			if op := rapid.SampledFrom([]string{"grant", "revoke", "grant", "revoke", "grant", "erase"}).Draw(t, "op"); op != "erase" {
				r := Record{Key: Key{"anna", rapid.SampledFrom(filters).Draw(t, "filter")}, Revokes: op == "revoke", Seq: seq + 1, At: time.Unix(int64(seq+1), 0)}
				m.Apply(r, r.At)
				history = append(history, r)
			} else {
				seqs := map[uint64]bool{}
				for _, g := range m.GrantsOf("anna") {
					seqs[g.Seq] = true
				}
				m.EraseGrants(seqs)
				// A revocation that a grant of the same filter had replaced does not come back.
				history = slices.DeleteFunc(slices.Clone(history), func(r Record) bool {
					return slices.ContainsFunc(history, func(g Record) bool { return !g.Revokes && g.Key == r.Key && g.Seq >= r.Seq })
				})
			}
			for _, read := range filters {
				wanted := selected(read, everySubject)
				var wantRevoked bool
				for i, r := range history {
					overlap := selected(r.Filter, wanted)
					wantRevoked = wantRevoked || r.Revokes && len(overlap) > 0 && !grantedSince(i, overlap)
				}
				granted, revoked := m.Lookup("anna", read)
				if (len(revoked) > 0) != wantRevoked || !wantRevoked && (granted != nil) != grantedSince(0, wanted) {
					t.Fatalf("reading %q after %v: granted %v, revoked %v", read.Subject, history, granted, revoked)
				}
			}
		}
		keys := map[Key]bool{}
		for _, r := range history {
			keys[r.Key] = true
		}
		if m.Len() != len(keys) || len(m.List("anna")) != len(keys) {
			t.Fatalf("the table counts %d records and lists %d, want %d", m.Len(), len(m.List("anna")), len(keys))
		}
	})
}
