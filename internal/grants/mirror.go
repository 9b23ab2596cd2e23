package grants

import (
	"cmp"
	"time"
)

// Revocation is a withdrawal of access. It is an alias so that package auth can
// name the same type without importing this one.
type Revocation = struct {
	// Subject is the part of the topic in question, or empty for all of it.
	Subject string
	// At is when it was made, by the clock of the replica that made it.
	At time.Time
	// Learned is when this process first knew of it.
	Learned time.Time
}

type grant struct {
	seq uint64
	at  time.Time
}

type revocation struct {
	seq         uint64
	at, learned time.Time
}

// revocations are kept by scope, as a read of a whole topic meets those of all its subjects.
type revocations map[scope]map[string]revocation

func (rs revocations) get(k key) (revocation, bool) {
	r, ok := rs[k.scope][k.subject]
	return r, ok
}

func (rs revocations) put(k key, r revocation) {
	if rs[k.scope] == nil {
		rs[k.scope] = map[string]revocation{}
	}
	rs[k.scope][k.subject] = r
}

func (rs revocations) remove(k key) {
	delete(rs[k.scope], k.subject)
	if len(rs[k.scope]) == 0 {
		delete(rs, k.scope)
	}
}

func (rs revocations) all(yield func(key, revocation) bool) {
	for s, subjects := range rs {
		for subject, r := range subjects {
			if !yield(key{s, subject}, r) {
				return
			}
		}
	}
}

// touching visits the revocations that overlap k, each with the subject that the two share.
func (rs revocations) touching(k key, visit func(shared string, r revocation)) {
	if k.subject == "" {
		for subject, r := range rs[k.scope] {
			visit(subject, r)
		}
		return
	}
	for _, subject := range []string{"", k.subject} {
		if r, ok := rs[k.scope][subject]; ok {
			visit(k.subject, r)
		}
	}
}

// mirror is the store in memory.
type mirror struct {
	grants  map[key]grant
	revoked revocations
	// records counts the keys of grants and revoked.
	records int
	// orphans are revocations that vanished from the store. Their sequence numbers
	// belong to another history, so only time orders them against grants.
	orphans revocations
}

func newMirror() *mirror {
	return &mirror{grants: map[key]grant{}, revoked: revocations{}, orphans: revocations{}}
}

// latest returns when the key's stored record was made.
func (m *mirror) latest(k key) (time.Time, bool) {
	g, granted := m.grants[k]
	r, revoked := m.revoked.get(k)
	return cmp.Or(g.at, r.at), granted || revoked
}

// apply takes in the record that follows all those applied so far.
func (m *mirror) apply(seq uint64, r record, now time.Time) {
	k := r.key()
	if _, held := m.latest(k); !held {
		m.records++
	}
	if r.Op == opGrant {
		m.revoked.remove(k)
		m.grants[k] = grant{seq, r.At}
		return
	}
	delete(m.grants, k)
	m.revoked.put(k, revocation{seq, r.At, now})
}

func (m *mirror) standing(k key) (granted bool, revoked []Revocation) {
	whole, hasWhole := m.grants[key{k.scope, ""}]
	_, granted = m.grants[k]
	m.revoked.touching(k, func(shared string, r revocation) {
		if max(whole.seq, m.grants[key{k.scope, shared}].seq) < r.seq {
			revoked = append(revoked, Revocation{shared, r.at, r.learned})
		}
	})
	m.orphans.touching(k, func(shared string, r revocation) {
		if !whole.at.After(r.at) && !m.grants[key{k.scope, shared}].at.After(r.at) {
			revoked = append(revoked, Revocation{shared, r.at, r.learned})
		}
	})
	return granted || hasWhole, revoked
}

// succeed makes m, which was loaded afresh, the heir of old. It returns the
// revocations that old did not know, and the records that vanished, revocations first.
func (m *mirror) succeed(old *mirror) (unknown []key, vanished []record) {
	for k, r := range m.revoked.all {
		if was, ok := old.revoked.get(k); ok && was.at.Equal(r.at) {
			r.learned = was.learned
			m.revoked.put(k, r)
		} else {
			unknown = append(unknown, k)
		}
	}
	gone := func(k key, at time.Time) bool {
		latest, held := m.latest(k)
		return !held || latest.Before(at)
	}
	for k, r := range old.orphans.all {
		if gone(k, r.at) {
			m.orphans.put(k, r)
		}
	}
	for k, r := range old.revoked.all {
		if !gone(k, r.at) {
			continue
		}
		vanished = append(vanished, record{version, opRevoke, k.identity, k.topic, k.subject, r.at})
		if orphan, _ := m.orphans.get(k); r.at.After(orphan.at) {
			m.orphans.put(k, r)
		}
	}
	for k, g := range old.grants {
		if gone(k, g.at) {
			vanished = append(vanished, record{version, opGrant, k.identity, k.topic, k.subject, g.at})
		}
	}
	return unknown, vanished
}
