package access

import (
	"math"
	"time"
)

// A revocation that the store has lost or refused is "unstored", and applies all the same. Until it is
// stored, it has the highest possible Seq, so a grant in the table lifts it only by having a later time.
// [Table.Apply] also drops it when a new grant of the same key arrives.

// Unstored ranges over the revocations that apply although the store lacks them.
func (t *Table) Unstored(yield func(Record) bool) {
	for k, r := range t.unstored.all {
		if !yield(Record{Key: k, Revokes: true, At: r.at, Restored: true}) {
			return
		}
	}
}

// CountUnstored counts the unstored revocations.
func (t *Table) CountUnstored() (n int) {
	for _, filters := range t.unstored {
		n += len(filters)
	}
	return n
}

// Knows reports whether the table has the revocation r, stored or not, or a later record of its key.
func (t *Table) Knows(r Record) bool {
	unstored, _ := t.unstored.get(r.Key)
	return !t.lacks(r.Key, r.At) || !unstored.at.Before(r.At)
}

// AddUnstored adds a revocation that could not be stored, and reports whether it is new.
func (t *Table) AddUnstored(r Record, now time.Time) bool {
	if t.Knows(r) {
		return false
	}
	t.keepUnstored(r.Key, revocation{at: r.At, learned: now})
	return true
}

// lacks reports whether the store has neither the key's record from a given time, nor a later one.
func (t *Table) lacks(k Key, at time.Time) bool {
	_, latest := t.Latest(k)
	return latest.Before(at)
}

// keepUnstored adds an unstored revocation, unless its key has one that is at least as new.
func (t *Table) keepUnstored(k Key, r revocation) {
	if unstored, _ := t.unstored.get(k); r.at.After(unstored.at) {
		r.seq, r.restored = math.MaxUint64, true
		t.unstored.put(k, r)
	}
}

// CarryOver prepares a table that was just loaded to replace old. Revocations that only
// old has are kept as unstored. It returns the revocations that old did not have, which
// have yet to be enforced, and the records that the store has lost, revocations first.
func (t *Table) CarryOver(old *Table) (enforce []Key, lost []Record) {
	for k, r := range t.revoked.all {
		if was, ok := old.find(k, r.at); ok {
			r.learned = was.learned
			t.revoked.put(k, r)
		} else {
			enforce = append(enforce, k)
		}
	}
	for k, r := range old.unstored.all {
		if t.lacks(k, r.at) && !old.lifted(k, r) {
			t.keepUnstored(k, r)
		}
	}
	for k, r := range old.revoked.all {
		if t.lacks(k, r.at) && !old.lifted(k, r) {
			t.keepUnstored(k, r)
			lost = append(lost, Record{Key: k, Revokes: true, At: r.at})
		}
	}
	for k, g := range old.grants {
		if t.lacks(k, g.at) {
			lost = append(lost, Record{Key: k, At: g.at})
		}
	}
	return enforce, lost
}

// SetLearned sets the time at which this process learned of some stored revocations.
func (t *Table) SetLearned(keys []Key, now time.Time) {
	for _, k := range keys {
		r, _ := t.revoked.get(k)
		r.learned = now
		t.revoked.put(k, r)
	}
}
