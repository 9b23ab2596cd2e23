package grants

import (
	"cmp"
	"math"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/port"
)

type grant struct {
	seq uint64
	at  time.Time
}

type revocation struct {
	seq         uint64
	at, learned time.Time
	// restored says that seq may be later than those of grants that were made after it.
	restored bool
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
	// orphans are revocations that vanished from the store, until they are written
	// back. They count as restored at its very end.
	orphans revocations
}

func newMirror() *mirror {
	return &mirror{grants: map[key]grant{}, revoked: revocations{}, orphans: revocations{}}
}

// latest returns the place and time of the key's stored record, or zeros if it has none.
func (m *mirror) latest(k key) (uint64, time.Time) {
	g := m.grants[k]
	r, _ := m.revoked.get(k)
	return cmp.Or(g.seq, r.seq), cmp.Or(g.at, r.at)
}

// date returns the time for a new record: now, unless a replica with a faster clock
// wrote one that it overrides. A revocation dated before the one that it replaces
// would make void tokens good again.
func (m *mirror) date(k key, now time.Time) time.Time {
	follow := func(at time.Time) {
		if !now.After(at) {
			now = at.Add(time.Nanosecond)
		}
	}
	follow(m.grants[k].at)
	follow(m.grants[key{k.scope, ""}].at)
	for _, rs := range []revocations{m.revoked, m.orphans} {
		rs.touching(k, func(_ string, r revocation) { follow(r.at) })
	}
	return now.UTC()
}

// known finds the revocation of the key that was made at a time, wherever it is held.
func (m *mirror) known(k key, at time.Time) (revocation, bool) {
	for _, rs := range []revocations{m.revoked, m.orphans} {
		if r, ok := rs.get(k); ok && r.at.Equal(at) {
			return r, true
		}
	}
	return revocation{}, false
}

// apply takes in the record that follows all those applied so far, and reports
// whether it is a revocation, other than a known one that was written back.
func (m *mirror) apply(seq uint64, r record, now time.Time) bool {
	k := r.key()
	if held, _ := m.latest(k); held == 0 {
		m.records++
	}
	was, known := m.known(k, r.At)
	if known = known && r.Restored; known {
		now = was.learned
	}
	if orphan, _ := m.orphans.get(k); r.Op == opGrant || !r.At.Before(orphan.at) {
		m.orphans.remove(k)
	}
	if r.Op == opGrant {
		m.revoked.remove(k)
		m.grants[k] = grant{seq, r.At}
		return false
	}
	delete(m.grants, k)
	m.revoked.put(k, revocation{seq: seq, at: r.At, learned: now, restored: r.Restored})
	return !known
}

// lifted reports whether a later grant undoes the revocation as far as k goes.
func (m *mirror) lifted(k key, r revocation) bool {
	later := func(g grant) bool { return g.seq > r.seq || r.restored && g.at.After(r.at) }
	return later(m.grants[k]) || later(m.grants[key{k.scope, ""}])
}

func (m *mirror) standing(k key) (granted bool, revoked []access.Revocation) {
	for _, rs := range []revocations{m.revoked, m.orphans} {
		rs.touching(k, func(shared string, r revocation) {
			if !m.lifted(key{k.scope, shared}, r) {
				revoked = append(revoked, access.Revocation{Filter: port.Filter{Topic: k.topic, Subject: shared}, At: r.at, Learned: r.learned})
			}
		})
	}
	return m.grants[k].seq > 0 || m.grants[key{k.scope, ""}].seq > 0, revoked
}

// succeed makes m, which was loaded afresh, the heir of old. It returns the
// revocations that old did not know, and the records that vanished, revocations first.
func (m *mirror) succeed(old *mirror) (unknown []key, vanished []record) {
	for k, r := range m.revoked.all {
		if was, ok := old.known(k, r.at); ok {
			r.learned = was.learned
			m.revoked.put(k, r)
		} else {
			unknown = append(unknown, k)
		}
	}
	gone := func(k key, at time.Time) bool {
		_, latest := m.latest(k)
		return latest.Before(at)
	}
	for k, r := range old.orphans.all {
		if gone(k, r.at) && !old.lifted(k, r) {
			m.orphans.put(k, r)
		}
	}
	for k, r := range old.revoked.all {
		if !gone(k, r.at) || old.lifted(k, r) {
			continue
		}
		vanished = append(vanished, k.record(opRevoke, r.at))
		if orphan, _ := m.orphans.get(k); r.at.After(orphan.at) {
			r.seq, r.restored = math.MaxUint64, true
			m.orphans.put(k, r)
		}
	}
	for k, g := range old.grants {
		if gone(k, g.at) {
			vanished = append(vanished, k.record(opGrant, g.at))
		}
	}
	return unknown, vanished
}
