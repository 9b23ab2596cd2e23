package access

import (
	"cmp"
	"iter"
	"time"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// Key is what a grant or a revocation is about. The zero filter stands for the identity itself.
type Key struct {
	Identity string
	Filter   subject.Filter
}

// Record is a grant or a revocation.
type Record struct {
	Key
	Revokes bool
	// Seq is the record's place in the store. It decides which of two records is the later one.
	Seq uint64
	// At is the record's time: the clock of the bridge that made it, raised past any record that
	// it overrides and, for a revocation, to the latest iat of an accepted token.
	At time.Time
	// Restored is true for a revocation that was stored some time after it was made. Grants
	// that were made after it may therefore have a lower Seq.
	Restored bool
}

// Table holds the latest record of each key, and decides which revocations a later
// grant has lifted (undone). It does no I/O, and is not safe for concurrent use.
type Table struct {
	grants map[Key]grant
	// patterns indexes those keys of grants that are patterns.
	patterns map[scope]*subject.Tree
	revoked  revocations
	// storedCount counts the entries of the fields grants and revoked.
	storedCount int
	// unstored holds the revocations that apply although the store lacks them. See unstored.go.
	unstored revocations
}

type grant struct {
	seq uint64
	at  time.Time
}

// revocation holds those fields of a [Record] that its key does not, and [Revocation.Learned].
type revocation struct {
	seq         uint64
	at, learned time.Time
	restored    bool
}

// NewTable returns an empty table.
func NewTable() *Table {
	return &Table{grants: map[Key]grant{}, patterns: map[scope]*subject.Tree{}, revoked: revocations{}, unstored: revocations{}}
}

// Lookup answers [Store.Lookup].
func (t *Table) Lookup(identity string, f subject.Filter) (granted []subject.Filter, revoked []Revocation) {
	k := Key{identity, f}
	t.eachOverlapping(k, func(overlap Key, r revocation) {
		if !t.lifted(overlap, r) {
			revoked = append(revoked, Revocation{Filter: overlap.Filter, At: r.at, Learned: r.learned})
		}
	})
	for f := range t.covering(k) {
		granted = append(granted, f)
	}
	return granted, revoked
}

// lifted reports whether one grant covers k and is later than the revocation.
func (t *Table) lifted(k Key, r revocation) bool {
	for _, g := range t.covering(k) {
		if g.seq > r.seq || r.restored && g.at.After(r.at) {
			return true
		}
	}
	return false
}

// covering ranges over the grants that cover k, without looking at the others.
func (t *Table) covering(k Key) iter.Seq2[subject.Filter, grant] {
	return func(yield func(subject.Filter, grant) bool) {
		for f := range k.Filter.Covering {
			if g, ok := t.grants[Key{k.Identity, f}]; ok && !yield(f, g) {
				return
			}
		}
		for f := range t.patterns[scope{k.Identity, k.Filter.Topic, true}].Covering(k.Filter) {
			if !yield(f, t.grants[Key{k.Identity, f}]) {
				return
			}
		}
	}
}

// eachOverlapping visits the revocations that overlap k, each with the part of k that it names.
func (t *Table) eachOverlapping(k Key, visit func(overlap Key, r revocation)) {
	t.revoked.eachOverlapping(k, visit)
	t.unstored.eachOverlapping(k, visit)
}

// Apply adds a record. Records must be applied in the order in which they were stored. It
// reports whether the record is a revocation that has yet to be enforced.
func (t *Table) Apply(r Record, now time.Time) (enforce bool) {
	if seq, _ := t.Latest(r.Key); seq == 0 {
		t.storedCount++
	}
	// A restored revocation that the table has already was enforced when it was first learned.
	was, known := t.find(r.Key, r.At)
	if known = known && r.Restored; known {
		now = was.learned
	}
	// An unstored revocation gives way to a grant of its key, and to a revocation that is at least as new.
	if unstored, _ := t.unstored.get(r.Key); !r.Revokes || !r.At.Before(unstored.at) {
		t.unstored.remove(r.Key)
	}
	if !r.Revokes {
		t.revoked.remove(r.Key)
		t.putGrant(r.Key, grant{r.Seq, r.At})
		return false
	}
	t.removeGrant(r.Key)
	t.revoked.put(r.Key, revocation{seq: r.Seq, at: r.At, learned: now, restored: r.Restored})
	return !known
}

func (t *Table) putGrant(k Key, g grant) {
	if s := scopeOf(k); k.Filter.Pattern {
		if t.patterns[s] == nil {
			t.patterns[s] = new(subject.Tree)
		}
		t.patterns[s].Add(k.Filter.Subject)
	}
	t.grants[k] = g
}

func (t *Table) removeGrant(k Key) {
	delete(t.grants, k)
	if tree := t.patterns[scopeOf(k)]; tree != nil {
		if tree.Remove(k.Filter.Subject); tree.Empty() {
			delete(t.patterns, scopeOf(k))
		}
	}
}

// Grants returns the grants whose keys are selected. It looks at every grant in the table.
func (t *Table) Grants(selected func(Key) bool) (grants []Record) {
	for k, g := range t.grants {
		if selected(k) {
			grants = append(grants, Record{Key: k, Seq: g.seq, At: g.at})
		}
	}
	return grants
}

// GrantsOf returns an identity's grants.
func (t *Table) GrantsOf(identity string) []Record {
	return t.Grants(func(k Key) bool { return k.Identity == identity })
}

// EraseGrants removes the grants whose Seq is in seqs, and returns their
// keys. It looks at every grant in the table.
func (t *Table) EraseGrants(seqs map[uint64]bool) (erased []Key) {
	for k, g := range t.grants {
		if seqs[g.seq] {
			t.removeGrant(k)
			t.storedCount--
			erased = append(erased, k)
		}
	}
	return erased
}

// find returns the key's revocation that was made at a given time, stored or not.
func (t *Table) find(k Key, at time.Time) (revocation, bool) {
	for _, rs := range []revocations{t.revoked, t.unstored} {
		if r, ok := rs.get(k); ok && r.at.Equal(at) {
			return r, true
		}
	}
	return revocation{}, false
}

// Len counts the stored records.
func (t *Table) Len() int { return t.storedCount }

// Latest returns the Seq and the time of the key's stored record, or zeros if it has none.
func (t *Table) Latest(k Key) (seq uint64, at time.Time) {
	g := t.grants[k]
	r, _ := t.revoked.get(k)
	return cmp.Or(g.seq, r.seq), cmp.Or(g.at, r.at)
}

// NextTime returns the time to give a new record. That is now, unless the record overrides
// one from a bridge with a faster clock. If a revocation had an earlier time than the one
// that it replaces, tokens from between the two times would become valid again.
func (t *Table) NextTime(k Key, now time.Time) time.Time {
	after := func(at time.Time) {
		if !now.After(at) {
			now = at.Add(time.Nanosecond)
		}
	}
	for _, g := range t.covering(k) {
		after(g.at)
	}
	t.eachOverlapping(k, func(_ Key, r revocation) { after(r.at) })
	return now.UTC()
}
