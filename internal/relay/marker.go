package relay

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/outbox"

	"github.com/jetbridge/jetbridge/internal/catalog/schema"
)

const stateTimeout = 3 * time.Second

// overview is what is known of a topic's subjects when a marker reaches the front of
// the outbox. All earlier rows are in the state by then, and no later one is.
type overview struct {
	*Topic
	marker outbox.Marker
	// inState says whether each subject of the state is complete, and complete whether the topic is.
	inState  map[string]bool
	complete bool
	status   map[string]outbox.Status
}

// replaceMarker turns a marker into control messages. A crash repeats it from the start, which is harmless.
func (l *lane) replaceMarker(ctx context.Context, row outbox.Row) (err error) {
	o := &overview{Topic: l.byName[row.Topic], complete: true}
	if o.marker, err = row.Marker(); err != nil {
		return fmt.Errorf("row %d of the outbox: %w", row.ID, err)
	}
	if o.KeepsState {
		err := l.askState(ctx, o.Name, func(ctx context.Context, topic string) (err error) {
			o.inState, o.complete, err = l.stream.State.Subjects(ctx, topic)
			return err
		})
		if err != nil {
			return err
		}
	}
	if o.status, err = l.lease.Subjects(ctx, o.Name); err != nil {
		return err
	}

	var r outbox.Replacement
	switch row.Kind {
	case outbox.Truncate:
		r = outbox.Replacement{Control: schema.OpReset, Subjects: union(o.inTable(), o.stored())}
	case outbox.BackfillStart:
		r = outbox.Replacement{Control: schema.OpSnapshotStart, Status: outbox.Open, Subjects: union(o.inTable(), o.stored(), o.remembered())}
	case outbox.BackfillEnd:
		r = outbox.Replacement{Control: schema.OpSnapshotEnd, Subjects: o.having(outbox.Open), Then: outbox.BackfillDone}
	case outbox.BackfillDone:
		r, err = l.endBackfill(ctx, o)
	case outbox.Gap:
		r, err = l.recordGap(ctx, o)
	default:
		err = fmt.Errorf("row %d of the outbox has no subject, and the unknown kind %q", row.ID, row.Kind)
	}
	if err != nil {
		return err
	}
	return l.lease.Replace(ctx, row, r)
}

// recordGap marks the topic incomplete, and makes clients read its state again. A
// snapshot-end whose start they did not see does that, and leaves the state as it is.
func (l *lane) recordGap(ctx context.Context, o *overview) (outbox.Replacement, error) {
	r := outbox.Replacement{Control: schema.OpSnapshotEnd, Status: outbox.Told}
	if !o.KeepsState {
		return r, nil
	}
	// A subject that has become complete since it was told must be told again.
	if outdated := slices.DeleteFunc(o.having(outbox.Told), func(s string) bool { return !o.isComplete(s) }); len(outdated) > 0 {
		if err := l.lease.Forget(ctx, o.Name, outdated); err != nil {
			return r, err
		}
		for _, subject := range outdated {
			delete(o.status, subject)
		}
	}
	// The first gap is news to every subject. During a backfill the others hear of it at the end.
	subjects := union(o.marker.Affected)
	if len(o.having(outbox.Open)) == 0 {
		subjects = union(subjects, o.stored())
	}
	for _, subject := range subjects {
		switch o.status[subject] {
		case outbox.Told:
		case outbox.Open: // Clients take the first snapshot-end for the backfill's own.
			r.Subjects = append(r.Subjects, subject, subject)
		default:
			r.Subjects = append(r.Subjects, subject)
		}
	}
	return r, l.askState(ctx, o.Name, l.stream.State.MarkIncomplete)
}

// endBackfill decides whether the topic is complete, once every snapshot has ended.
func (l *lane) endBackfill(ctx context.Context, o *overview) (outbox.Replacement, error) {
	r := outbox.Replacement{Control: schema.OpSnapshotEnd, Outcome: outbox.Complete, Forget: o.remembered()}
	parked, err := l.lease.ParkedSince(ctx, o.Name, o.marker.Backfill)
	if err != nil {
		return r, err
	}
	// A gap during a snapshot keeps its end from making the subject complete. The backfill
	// began by opening every remembered subject, so one that is now told has had a gap since.
	ended := o.having(outbox.Open)
	if parked.Count > 0 || slices.ContainsFunc(o.remembered(), func(s string) bool { return !o.isComplete(s) }) {
		r.Outcome = outbox.Incomplete
	}
	switch {
	case !o.KeepsState:
		return r, nil
	case r.Outcome == outbox.Incomplete:
		r.Subjects, r.Status, r.Forget = union(ended, o.stored(), []string{""}), outbox.Told, nil
		return r, l.askState(ctx, o.Name, l.stream.State.MarkIncomplete)
	case o.Wildcards:
		r.Subjects = ended
	}
	// Its own snapshot tells the client of one subject. A client of several must read again to learn that all are complete.
	r.Subjects = union(r.Subjects, o.having(outbox.Told), []string{""})
	return r, l.askState(ctx, o.Name, l.stream.State.MarkComplete)
}

// askState calls the topic's state. If that fails, the topic waits and the stream's other topics go on.
func (l *lane) askState(ctx context.Context, topic string, ask func(context.Context, string) error) error {
	if err := l.valid(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	if err := ask(ctx, topic); err != nil {
		l.held[topic] = time.Now().Add(stateTimeout)
		return fmt.Errorf("the topic %s waits for its state: %w", topic, err)
	}
	return nil
}

func (o *overview) isComplete(subject string) bool { return o.complete || o.inState[subject] }

func (o *overview) stored() []string { return slices.Collect(maps.Keys(o.inState)) }

func (o *overview) remembered() []string { return slices.Collect(maps.Keys(o.status)) }

func (o *overview) having(status outbox.Status) []string {
	return slices.DeleteFunc(union(o.remembered()), func(s string) bool { return o.status[s] != status })
}

// inTable returns the valid ones among the subjects that the marker lists.
func (o *overview) inTable() (subjects []string) {
	for _, values := range o.marker.Subjects {
		if subject, err := o.subjectOfColumns(values); err == nil {
			subjects = append(subjects, subject)
		}
	}
	return subjects
}

// union is sorted.
func union(lists ...[]string) []string {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}
