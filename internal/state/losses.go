package state

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// A loss is a change that the fold knows it lacks: a rejected message that names an entity or is a
// control message, or a change that a producer declared lost. It makes its subject incomplete.
//
//   - The loss of an entity ends when that entity is written or deleted.
//   - The loss of a whole subject ends when the topic is marked complete.
//   - A reset ends both, and so does a snapshot that started after the loss.
//
// The loss of a whole topic is a gap. Only the latest loss of an entity is kept, and it counts
// towards the budget much as the entity would have.

// lossOverhead is the memory that a loss takes, with its map slot but without its name.
const lossOverhead = 128

// loss is the loss of one entity.
type loss struct {
	id uint64
	// name is the entity's name, as appendName makes it. It is empty if the name is over maxNameBytes.
	name string
	// rules identify the schemas and limits that rejected the message. They are empty if
	// the change must never be applied, or if there is no message to validate again.
	rules string
	// unchecked is true until this bridge has validated the message by its own rules; see revalidate.go. It is not stored.
	unchecked bool
}

func (l *loss) entry(s *subjectState, k key) entry {
	return entry{Op: opLoss, Subject: s.name, Key: k, ID: l.id, Text: l.name, Rules: l.rules}
}

func (s *subjectState) hasLoss() bool { return s.lostAt != 0 || len(s.lost) > 0 }

// addLoss applies an opLoss, which may repeat a known loss with other rules.
func (f *fold) addLoss(s *subjectState, e *entry) {
	if e.Key == (key{}) {
		s.lostAt = max(s.lostAt, e.ID)
		return
	}
	old := s.lost[e.Key]
	if old != nil && old.id > e.ID {
		return
	}
	// No revalidation is needed if the message must not be applied, or this bridge's rules have already judged it.
	checked := e.Rules == "" || e.Rules == f.rules || old != nil && old.id == e.ID && !old.unchecked
	f.endLoss(s, e.Key, e.ID)
	if s.lost == nil {
		s.lost = map[key]*loss{}
	}
	s.lost[e.Key] = &loss{id: e.ID, name: e.Text, rules: e.Rules, unchecked: !checked}
	f.lostEntities++
	f.overheadBytes += lossOverhead + int64(len(e.Text))
	if !checked {
		s.unchecked++
		f.unchecked++
	}
}

// endLoss ends an entity's loss, unless the loss is newer than id.
func (f *fold) endLoss(s *subjectState, k key, id uint64) {
	l := s.lost[k]
	if l == nil || l.id > id {
		return
	}
	f.setChecked(s, l)
	f.lostEntities--
	f.overheadBytes -= lossOverhead + int64(len(l.name))
	if delete(s.lost, k); len(s.lost) == 0 {
		s.lost = nil // A Go map never shrinks.
	}
}

func (f *fold) setChecked(s *subjectState, l *loss) {
	if l.unchecked {
		l.unchecked = false
		s.unchecked--
		f.unchecked--
	}
}

// markComplete applies an opComplete to one subject.
func (f *fold) markComplete(s *subjectState, e *entry) {
	missedChanges := f.incomplete && !s.completeSinceGap || s.lostAt != 0
	for k, l := range s.lost {
		switch {
		case e.Whole:
			f.endLoss(s, k, l.id)
		case e.Rules != "": // In format 1, an opComplete ended the losses whose rules differed from its own.
			if l.rules != e.Rules {
				f.endLoss(s, k, l.id)
			}
		case missedChanges:
			// A missed change may have deleted the entity, so the rejected message must never be applied.
			l.rules = ""
			f.setChecked(s, l)
		}
	}
	s.completeSinceGap, s.lostAt = false, 0
}

// lossySelected ranges over the subjects that a filter selects, and that have a loss.
func (f *fold) lossySelected(only subject.Filter) iter.Seq[*subjectState] {
	if only.WholeTopic() || len(f.lossy) == 0 {
		return maps.Keys(f.lossy)
	}
	return func(yield func(*subjectState) bool) {
		for s := range f.selected(only) {
			if s.hasLoss() && !yield(s) {
				return
			}
		}
	}
}

// hasUnchecked reports whether a loss that a filter selects waits for revalidation.
func (f *fold) hasUnchecked(only subject.Filter) bool {
	if f.unchecked == 0 || only.WholeTopic() {
		return f.unchecked > 0
	}
	for s := range f.lossySelected(only) {
		if s.unchecked > 0 {
			return true
		}
	}
	return false
}

// Losses say why a state is incomplete.
type Losses struct {
	// Topic is true if any subject may have missed changes, until the topic is marked complete.
	Topic bool
	// Gaps rises whenever the whole topic may have had a new loss: at each gap, and each time this
	// bridge loads the journal, as a compaction does not keep gaps apart. Bridges need not agree on it.
	Gaps int
	// List has the losses of subjects and of entities, in id order.
	List []Loss
}

// Loss is a change that the state lacks.
type Loss struct {
	// ID is that of the rejected message, or of the mark that declared the loss.
	ID      uint64
	Subject string
	// Entity is true if the loss concerns one entity. Its Type and Key are empty if they are over 4 KiB.
	Entity bool
	Type   string
	Key    string
}

// Losses lists what a filter's state lacks. It reflects every event acknowledged before the call.
func (k *Keeper) Losses(ctx context.Context, only subject.Filter) (Losses, error) {
	all, err := inspect(ctx, k, only.Topic, func(t *topic) Losses {
		all := Losses{Topic: t.fold.incomplete, Gaps: t.fold.gaps}
		for s := range t.fold.lossySelected(only) {
			if s.lostAt != 0 {
				all.List = append(all.List, Loss{ID: s.lostAt, Subject: s.name})
			}
			for _, l := range s.lost {
				entityType, entityKey := splitName(l.name)
				all.List = append(all.List, Loss{ID: l.id, Subject: s.name, Entity: true, Type: entityType, Key: entityKey})
			}
		}
		return all
	})
	slices.SortFunc(all.List, func(a, b Loss) int { return cmp.Compare(a.ID, b.ID) })
	return all, err
}
