package access

import (
	"fmt"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// tableStore answers Lookup from a table.
type tableStore struct {
	Store
	table *Table
}

func (s tableStore) Lookup(identity string, f subject.Filter) ([]subject.Filter, []Revocation) {
	return s.table.Lookup(identity, f)
}

// crowdedCheck returns a check of a whole topic for an identity with n revocations. Each is lifted by
// one of n pattern grants, which are either stored or in the token.
func crowdedCheck(tb testing.TB, n int, inToken bool) func() {
	topic := &catalog.Topic{Name: "issues", Reach: catalog.Consented, Wildcards: true}
	table, at := NewTable(), time.Unix(1000, 0)
	cred := &Credential{IsToken: true, IssuedAt: 2000, Presented: time.Unix(2000, 0)}
	var seq uint64
	store := func(subj string, revokes bool) {
		seq++
		table.Apply(Record{Key: Key{"anna", topic.Filter(subj)}, Revokes: revokes, Seq: seq, At: at}, at)
	}
	store("", false)
	for i := range n {
		store(fmt.Sprintf("t%d.%s", i, []string{"secret", "*.secret"}[i%2]), true)
		if pattern := fmt.Sprintf("t%d.>", i); inToken {
			cred.Grants = append(cred.Grants, "issues:"+pattern)
		} else {
			store(pattern, false)
		}
	}
	guard := NewGuard(Options{Store: tableStore{table: table}})
	return func() {
		if _, err := guard.decide(Caller{Identity: "anna", Credential: cred}, &Permit{Topic: topic, Filter: topic.Filter("")}); err != nil {
			tb.Fatal(err)
		}
	}
}

// Comparing grants and revocations in pairs makes one large check take 30 times as long as 30 small ones.
// Both sides last about equally long, and the fastest of several runs leaves out the machine's other work.
func TestACheckGrowsWithItsRecordsAndNotWithTheirPairs(t *testing.T) {
	const small, factor = 50, 30
	for _, inToken := range []bool{false, true} {
		fastest := func(records, checks int) time.Duration {
			check, best := crowdedCheck(t, records, inToken), time.Hour
			for range 15 {
				began := time.Now()
				for range checks {
					check()
				}
				best = min(best, time.Since(began))
			}
			return best
		}
		if many, one := fastest(small, factor), fastest(small*factor, 1); one > 8*many {
			t.Errorf("grants in the token: %t; one check of %d records took %v, and %d checks of %d took %v", inToken, small*factor, one, factor, small, many)
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, inToken := range []bool{false, true} {
		for _, n := range []int{300, 3000} {
			b.Run(fmt.Sprintf("inToken=%t/%d", inToken, n), func(b *testing.B) {
				check := crowdedCheck(b, n, inToken)
				for b.Loop() {
					check()
				}
			})
		}
	}
}
