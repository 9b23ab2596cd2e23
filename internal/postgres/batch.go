package postgres

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/jetbridge/jetbridge/internal/catalog/schema"
)

// retryMirrorAfter keeps a topic whose state cannot be read from holding up the stream at each of its changes.
const retryMirrorAfter = 30 * time.Second

var resetBody = []byte(`{"headers":{"control":"` + schema.OpReset + `"}}`)

// batch turns some steps of the log into messages. It first collects the tuples of each topic, then
// has Postgres render them all at once, and then compares each row with what it was.
// It is not a NATS atomic batch: the writer may store its messages in several of those.
type batch struct {
	*session
	// tuples and rows are by topic. The nil key has those of the outbox.
	tuples map[*followedTopic][]tuple
	rows   map[*followedTopic][]rendered
	// layouts has, for each of table.inputs, its index among a relation's columns. An entry is nil if the relation lacks an input or has another type for it.
	layouts map[layoutKey][]int
	// lost holds the topics for which the batch has declared a loss.
	lost map[*followedTopic]bool
	// subjects holds the subjects that the batch has made messages for, which the state does not know yet.
	subjects map[*followedTopic][]string
	parking  parking
	// waited is how long the batch has waited for queries to see its transactions, up to maxCommitWait.
	waited time.Duration
}

type layoutKey struct {
	relation *pglogrepl.RelationMessage
	topic    *followedTopic
}

// effect is what one change means for one topic.
type effect struct {
	topic *followedTopic
	*change
	// step is the index, within the batch, of the step that has the change.
	step int
	// before and after are indexes into the topic's tuples, or -1. Without oldIsWhole, before has only a key.
	before, after int
	// toasted has the indexes of the inputs that after lacks: large (TOAST) values that the log left out.
	toasted []int
	// loss, unless empty, is why the change cannot be published.
	loss string
}

func (s *session) newBatch() *batch {
	return &batch{
		session: s, tuples: map[*followedTopic][]tuple{}, rows: map[*followedTopic][]rendered{}, layouts: map[layoutKey][]int{},
		lost: map[*followedTopic]bool{}, subjects: map[*followedTopic][]string{},
	}
}

func (s *session) publish(ctx context.Context, steps []*step) error {
	if err := s.lookUpRelations(ctx, steps); err != nil {
		return err
	}
	b := s.newBatch()
	effects := b.collect(ctx, steps)
	for t, tuples := range b.tuples {
		r := outboxRenderer
		if t != nil {
			r = t.table.Load().renderer
		}
		var err error
		// A topic whose rows cannot be rendered is left with none, and messagesOfEffect declares its loss. Any other failure ends the session.
		if b.rows[t], err = r.render(ctx, s.db, tuples); err != nil && (t == nil || !errors.Is(err, errUnrenderable)) {
			return err
		}
	}

	messagesByStep := make([][]message, len(steps))
	for len(effects) > 0 {
		first, n := effects[0], 1
		for n < len(effects) && effects[n].change == first.change {
			n++
		}
		messagesByStep[first.step] = append(messagesByStep[first.step], b.messagesOfChange(ctx, steps[first.step], effects[:n])...)
		effects = effects[n:]
	}
	// Rows are parked before the messages are stored. If the relay stops in between, the next session parks the same rows again.
	if err := s.storeParking(ctx, &b.parking); err != nil {
		return err
	}
	return s.writeGroups(ctx, messagesByStep...)
}

// lookUpRelations reads Postgres's catalog again if the log has a relation that may be a new partition.
func (s *session) lookUpRelations(ctx context.Context, steps []*step) error {
	unknown := map[uint32]bool{}
	for _, st := range steps {
		for _, c := range st.changes {
			if c.relation != nil && !c.inOutbox() && s.byLeaf[c.relation.RelationID] == nil && !s.lookedUp[c.relation.RelationID] {
				unknown[c.relation.RelationID] = true
			}
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	for oid := range unknown {
		s.lookedUp[oid] = true
	}
	return s.refresh(ctx)
}

// collect returns the effects of the changes that are not yet published, and adds the tuples that they need.
func (b *batch) collect(ctx context.Context, steps []*step) (effects []effect) {
	published := b.record.position
	for i, st := range steps {
		for n := range st.changes {
			e := effect{change: &st.changes[n], step: i, before: -1, after: -1}
			if st.commit == published.commit && e.index < published.changes {
				continue
			}
			for _, e.topic = range b.topicsOf(e.change) {
				e := e
				if e.inOutbox() {
					e.after = b.add(nil, outboxTuple(e.change))
				} else if e.truncatedOIDs == nil {
					b.collectRows(ctx, &e)
				}
				effects = append(effects, e)
			}
		}
	}
	return effects
}

// topicsOf returns the topics of this stream that a change may concern.
func (b *batch) topicsOf(c *change) (topics []*followedTopic) {
	switch {
	case c.inOutbox():
		if t := b.topics[string(c.field("topic"))]; t != nil {
			topics = append(topics, t)
		}
	case c.relation != nil:
		topics = b.byLeaf[c.relation.RelationID]
	default:
		for _, oid := range c.truncatedOIDs {
			for _, t := range b.byLeaf[oid] {
				if !slices.Contains(topics, t) {
					topics = append(topics, t)
				}
			}
		}
	}
	return topics
}

func (b *batch) add(t *followedTopic, tup tuple) int {
	b.tuples[t] = append(b.tuples[t], tup)
	return len(b.tuples[t]) - 1
}

// collectRows adds the tuples that are needed to tell what a change means for a topic.
func (b *batch) collectRows(ctx context.Context, e *effect) {
	t, table := e.topic, e.topic.table.Load()
	if table.problem != nil {
		e.loss = table.problem.Error()
		return
	}
	layout := b.layout(e.relation, t)
	if layout == nil {
		e.loss = "the table's columns have changed"
		return
	}
	before, _ := pick(e.old, nil, layout)
	after, toasted := pick(e.new, e.old, layout)
	if !e.isInsert && !e.oldIsWhole {
		// The log has at most the old row's key, by which a topic with state finds the old subjects in its mirror.
		if !table.isIdentifiedBy(e.relation, layout) || t.KeepsState && !b.ensureMirror(ctx, t) {
			e.loss = "the log lacks the old row; " + applyMigration
			return
		}
		e.toasted = toasted
	} else if b.leavesAlone(e.change, t) {
		return
	}
	if before != nil {
		e.before = b.add(t, before)
	}
	if after != nil {
		e.after = b.add(t, after)
	}
}

func sameText(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

func (b *batch) layout(relation *pglogrepl.RelationMessage, t *followedTopic) []int {
	layout, known := b.layouts[layoutKey{relation, t}]
	if known {
		return layout
	}
	for _, input := range t.table.Load().inputs {
		i := slices.IndexFunc(relation.Columns, func(c *pglogrepl.RelationMessageColumn) bool {
			return c.Name == string(input.RawName) && c.DataType == input.TypeOID
		})
		if layout = append(layout, i); i < 0 {
			layout = nil
			break
		}
	}
	b.layouts[layoutKey{relation, t}] = layout
	return layout
}

// pick returns the inputs among a row's columns. A large value that an update has left alone is
// only in the old row. toasted has the indexes of the inputs that are in neither row.
func pick(data, old *pglogrepl.TupleData, layout []int) (_ tuple, toasted []int) {
	if data == nil {
		return nil, nil
	}
	tup := make(tuple, len(layout))
	for i, place := range layout {
		c := data.Columns[place]
		if c.DataType == pglogrepl.TupleDataTypeToast && old != nil && old.Columns[place].DataType == pglogrepl.TupleDataTypeText {
			c = old.Columns[place]
		}
		if tup[i] = c.Data; c.DataType == pglogrepl.TupleDataTypeToast {
			toasted = append(toasted, i)
		}
	}
	return tup, toasted
}

// isIdentifiedBy reports whether a relation's replica identity has the table's key.
func (t *table) isIdentifiedBy(relation *pglogrepl.RelationMessage, layout []int) bool {
	return !slices.ContainsFunc(t.key, func(c *column) bool {
		i := slices.Index(t.inputs, c)
		return i < 0 || relation.Columns[layout[i]].Flags&1 == 0 // The flag marks a column of the replica identity.
	})
}

// ensureMirror reads the topic's mirror from the state if need be, and reports whether it now has one.
// Call it before a batch makes any message, so that the state shows all that came before.
func (s *session) ensureMirror(ctx context.Context, t *followedTopic) bool {
	if t.mirror == nil && time.Since(t.mirrorFailedAt) > retryMirrorAfter {
		var err error
		if t.mirror, _, err = s.readMirror(ctx, t.Name); err != nil {
			t.mirrorFailedAt = time.Now()
		}
	}
	return t.mirror != nil
}
