package subject

// Set is a set of filters of one topic, indexed for asking whether one covers another filter. The zero value is empty.
type Set struct {
	patterns Tree
	others   map[Filter]bool // the whole topic, and single subjects
}

// Add adds a filter.
func (s *Set) Add(f Filter) {
	if f.Pattern {
		s.patterns.Add(f.Subject)
		return
	}
	if s.others == nil {
		s.others = map[Filter]bool{}
	}
	s.others[f] = true
}

// Covers reports whether one member covers a filter of the same topic.
func (s *Set) Covers(f Filter) bool {
	for wider := range f.Covering {
		if s.others[wider] {
			return true
		}
	}
	for range s.patterns.Covering(f) {
		return true
	}
	return false
}
