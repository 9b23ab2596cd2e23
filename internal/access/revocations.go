package access

import (
	"github.com/jetbridge/jetbridge/internal/subject"
)

// revocations is a map from keys to revocations. It is grouped by identity and topic,
// because a read of a whole topic overlaps the revocations of all its subjects.
type revocations map[scope]map[subject.Filter]revocation

// scope groups keys. Patterns are kept apart, as they cannot be looked up by a subject.
type scope struct {
	identity, topic string
	patterns        bool
}

func scopeOf(k Key) scope { return scope{k.Identity, k.Filter.Topic, k.Filter.Pattern} }

func (rs revocations) get(k Key) (revocation, bool) {
	r, ok := rs[scopeOf(k)][k.Filter]
	return r, ok
}

func (rs revocations) put(k Key, r revocation) {
	s := scopeOf(k)
	if rs[s] == nil {
		rs[s] = map[subject.Filter]revocation{}
	}
	rs[s][k.Filter] = r
}

func (rs revocations) remove(k Key) {
	s := scopeOf(k)
	if delete(rs[s], k.Filter); len(rs[s]) == 0 {
		delete(rs, s)
	}
}

func (rs revocations) all(yield func(Key, revocation) bool) {
	for s, filters := range rs {
		for f, r := range filters {
			if !yield(Key{s.identity, f}, r) {
				return
			}
		}
	}
}

func (rs revocations) eachOverlapping(k Key, visit func(overlap Key, r revocation)) {
	compareAll := func(filters map[subject.Filter]revocation) {
		for f, r := range filters {
			if overlap, ok := f.Overlap(k.Filter); ok {
				visit(Key{k.Identity, overlap}, r)
			}
		}
	}
	compareAll(rs[scope{k.Identity, k.Filter.Topic, true}])
	literals := rs[scope{k.Identity, k.Filter.Topic, false}]
	if !k.Filter.OneSubject() {
		compareAll(literals)
		return
	}
	for f := range k.Filter.Covering {
		if r, ok := literals[f]; ok {
			visit(k, r)
		}
	}
}
