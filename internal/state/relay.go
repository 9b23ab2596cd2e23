package state

import "context"

// Subjects lists the subjects that the state holds, and says whether each and the whole
// topic are free of gaps. Its cursor is as for Read. It works past the memory limit too.
func (k *Keeper) Subjects(ctx context.Context, name string) (subjects map[string]bool, complete bool, err error) {
	type list struct {
		subjects map[string]bool
		complete bool
	}
	found, err := inspect(ctx, k, name, func(t *topic) list {
		l := list{map[string]bool{}, !t.fold.incomplete}
		for name, s := range t.fold.subjects {
			l.subjects[name] = (l.complete || s.renewed) && !s.hasLoss()
		}
		return l
	})
	return found.subjects, found.complete, err
}

// MarkIncomplete records a gap after every event acknowledged before the call.
func (k *Keeper) MarkIncomplete(ctx context.Context, topic string) error {
	return k.mark(ctx, topic, entry{Op: opGap})
}
