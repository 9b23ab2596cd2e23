package state

import (
	"iter"
	"maps"
	"strings"

	"github.com/jetbridge/jetbridge/internal/subject"
)

func emptyFold(opts TopicOptions) *fold {
	f := newFold(opts.Rules)
	if opts.Wildcards {
		f.names = &subject.Tree{}
	}
	return f
}

// addSubject adds a subject that the fold does not have.
func (f *fold) addSubject(name string) *subjectState {
	s := &subjectState{name: strings.Clone(name)}
	f.subjects[s.name] = s
	f.overheadBytes += f.subjectBytes(name)
	if f.names != nil && name != "" {
		f.names.Add(s.name)
	}
	return s
}

// settle is called after a subject has changed. It updates f.lossy, and removes the subject if nothing is left of it.
func (f *fold) settle(s *subjectState) {
	if s.hasLoss() {
		f.lossy[s] = struct{}{}
		return
	}
	delete(f.lossy, s)
	if s.entities.len() > 0 || s.snapshotStart != 0 || s.completeSinceGap {
		return
	}
	delete(f.subjects, s.name)
	f.overheadBytes -= f.subjectBytes(s.name)
	if f.names != nil {
		f.names.Remove(s.name)
	}
}

// subjectBytes counts a subject's tokens as if it shared none with other subjects.
func (f *fold) subjectBytes(name string) int64 {
	n := subjectOverhead + len(name)
	if f.names != nil {
		n += len(name) + subject.TreeNodeBytes*len(subject.TreeTokens(name))
	}
	return int64(n)
}

// selected ranges over the subjects that a filter selects, without looking at the others.
// The fold may change between iterations.
func (f *fold) selected(only subject.Filter) iter.Seq[*subjectState] {
	if only.WholeTopic() {
		return maps.Values(f.subjects)
	}
	return func(yield func(*subjectState) bool) {
		if only.Pattern {
			f.names.Subjects(only.Subject)(func(name string) bool { return yield(f.subjects[name]) })
		} else if s := f.subjects[only.Subject]; s != nil {
			yield(s)
		}
	}
}

// count returns how many entities a filter selects. It may stop counting once that is over limit.
func (f *fold) count(only subject.Filter, limit int) (n int) {
	if only.WholeTopic() {
		return f.entityCount
	}
	for s := range f.selected(only) {
		if n += s.entities.len(); n > limit {
			break
		}
	}
	return n
}
