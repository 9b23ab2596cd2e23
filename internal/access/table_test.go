package access

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/jetbridge/jetbridge/internal/port"
)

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
			f := port.Filter{Topic: "orders", Subject: rapid.SampledFrom(subjects).Draw(t, "subject")}
			r := Record{Key: Key{"anna", f}, Revokes: op == "revoke", Seq: seq + 1, At: time.Unix(int64(seq+1), 0)}
			m.Apply(r, r.At)
			for _, s := range []string{"a", "b", "c"} {
				if f.Subject == "" || f.Subject == s {
					last[s] = op
				}
			}
			for read, parts := range map[string][]string{"a": {last["a"]}, "c": {last["c"]}, "": {last["a"], last["b"], last["c"]}} {
				granted, revoked := m.Lookup("anna", port.Filter{Topic: "orders", Subject: read})
				wantRevoked := slices.Contains(parts, "revoke")
				wantReadable := !wantRevoked && !slices.Contains(parts, "")
				if (len(revoked) > 0) != wantRevoked || (granted != nil && len(revoked) == 0) != wantReadable {
					t.Fatalf("reading %q with %v: granted %v, revoked %v", read, last, granted, revoked)
				}
			}
		}
		for _, other := range []struct{ identity, topic string }{{"ben", "orders"}, {"anna", "chat"}, {"anna", ""}} {
			if granted, revoked := m.Lookup(other.identity, port.Filter{Topic: other.topic}); granted != nil || revoked != nil {
				t.Fatalf("%v is affected", other)
			}
		}
	})
}
