package access

import (
	"github.com/jetbridge/jetbridge/internal/subject"
)

// Listed is a record as an operator sees it.
type Listed struct {
	Record
	// Lifted is true for a revocation that a later grant has undone.
	Lifted bool
	// Unstored is true for a revocation that applies although the store lacks it.
	Unstored bool
}

// List returns an identity's grants and revocations, in no order. It looks at every record in the table.
func (t *Table) List(identity string) (records []Listed) {
	for _, grant := range t.GrantsOf(identity) {
		records = append(records, Listed{Record: grant})
	}
	add := func(rs revocations, unstored bool) {
		for k, r := range rs.all {
			if k.Identity == identity {
				lifted := k.Filter != subject.Filter{} && t.lifted(k, r) // No grant lifts that of a whole identity.
				records = append(records, Listed{Record{Key: k, Revokes: true, Seq: r.seq, At: r.at}, lifted, unstored})
			}
		}
	}
	add(t.revoked, false)
	add(t.unstored, true)
	return records
}
