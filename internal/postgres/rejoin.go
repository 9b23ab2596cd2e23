package postgres

import (
	"cmp"
	"context"
	"slices"

	"github.com/jetbridge/jetbridge/internal/event"
)

// maxHeldChanges limits the changes that rejoin holds back. It is more than an atomic batch holds, as a change that table.where leaves out makes no event.
const maxHeldChanges = 10 * event.MaxTransaction

// rejoin puts together a transaction that logReader has cut into steps, so that it is one atomic batch if its
// events fit in one. It holds back the changes that may make events until the commit, or until they are too many.
//
// A step that was cut is large enough to end gather. So it is the last of steps, and the transaction continues in the first step of the next call.
func (s *session) rejoin(ctx context.Context, steps []*step) ([]*step, error) {
	first, last := steps[0], steps[len(steps)-1]
	if last.cut {
		if err := s.lookUpRelations(ctx, []*step{last}); err != nil {
			return nil, err
		}
		s.newBatch().dropIdleChanges(last)
	}
	if unfinished := s.unfinished; unfinished != nil {
		first.changes, first.bytes = append(unfinished.changes, first.changes...), unfinished.bytes+first.bytes
		first.marker, first.queued = cmp.Or(first.marker, unfinished.marker), first.queued || unfinished.queued
		s.unfinished = nil
	}
	if last.cut && len(last.changes) < maxHeldChanges && last.bytes < maxStepBytes {
		s.unfinished, steps = last, steps[:len(steps)-1]
	}
	return steps, nil
}

// dropIdleChanges removes the changes of other streams' tables, and the updates of columns that no topic uses.
func (b *batch) dropIdleChanges(st *step) {
	st.changes = slices.DeleteFunc(st.changes, func(c change) bool {
		if slices.ContainsFunc(b.topicsOf(&c), func(t *followedTopic) bool { return !b.leavesAlone(&c, t) }) {
			return false
		}
		st.bytes -= c.bytes
		return true
	})
}

// leavesAlone reports whether the log shows that a change has kept all of a topic's inputs as they were.
func (b *batch) leavesAlone(c *change, t *followedTopic) bool {
	if !c.oldIsWhole || c.new == nil || t.table.Load().problem != nil {
		return false
	}
	layout := b.layout(c.relation, t)
	before, _ := pick(c.old, nil, layout)
	after, _ := pick(c.new, c.old, layout)
	return layout != nil && slices.EqualFunc(before, after, sameText)
}
