package access

import "github.com/jetbridge/jetbridge/internal/port"

// revocations is a map from keys to revocations. It is grouped by identity and topic,
// because a read of a whole topic overlaps the revocations of all its subjects.
type revocations map[scope]map[port.Filter]revocation

type scope struct{ identity, topic string }

func scopeOf(k Key) scope { return scope{k.Identity, k.Filter.Topic} }

func (rs revocations) get(k Key) (revocation, bool) {
	r, ok := rs[scopeOf(k)][k.Filter]
	return r, ok
}

func (rs revocations) put(k Key, r revocation) {
	s := scopeOf(k)
	if rs[s] == nil {
		rs[s] = map[port.Filter]revocation{}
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
	filters := rs[scopeOf(k)]
	if k.Filter.WholeTopic() {
		for f, r := range filters {
			visit(Key{k.Identity, f}, r)
		}
		return
	}
	for f := range k.Filter.Covering {
		if r, ok := filters[f]; ok {
			visit(k, r)
		}
	}
}
