package grants

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// The mirror keeps one record of each key. That must decide as the whole history would.
func TestTheLatestRecordsDecideAsTheWholeHistory(t *testing.T) {
	subjects := []string{"", "a", "b"}
	rapid.Check(t, func(t *rapid.T) {
		m := newMirror()
		// The model marks each subject as the last record that covered it left it. "c"
		// stands for all those that no record names.
		last := map[string]string{}
		for seq := range uint64(rapid.IntRange(1, 12).Draw(t, "records")) {
			r := record{
				Op: rapid.SampledFrom([]string{opGrant, opRevoke}).Draw(t, "op"), Identity: "anna", Topic: "orders",
				Subject: rapid.SampledFrom(subjects).Draw(t, "subject"), At: time.Unix(int64(seq+1), 0),
			}
			m.apply(seq+1, r, r.At)
			for _, s := range []string{"a", "b", "c"} {
				if r.Subject == "" || r.Subject == s {
					last[s] = r.Op
				}
			}
			for read, parts := range map[string][]string{"a": {last["a"]}, "c": {last["c"]}, "": {last["a"], last["b"], last["c"]}} {
				granted, revoked := m.standing(key{scope{"anna", "orders"}, read})
				wantRevoked := slices.Contains(parts, opRevoke)
				wantReadable := !wantRevoked && !slices.Contains(parts, "")
				if (len(revoked) > 0) != wantRevoked || (granted && len(revoked) == 0) != wantReadable {
					t.Fatalf("reading %q with %v: granted %v, revoked %v", read, last, granted, revoked)
				}
			}
		}
		for _, other := range []scope{{"ben", "orders"}, {"anna", "chat"}, {"anna", ""}} {
			if granted, revoked := m.standing(key{other, ""}); granted || revoked != nil {
				t.Fatalf("%v is affected", other)
			}
		}
	})
}
