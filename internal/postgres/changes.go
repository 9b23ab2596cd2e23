package postgres

import (
	"context"
	"errors"
	"slices"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// messagesOfChange returns the messages for the effects of one change. Each has the position that the relay reaches by storing it.
func (b *batch) messagesOfChange(ctx context.Context, st *step, effects []effect) (messages []message) {
	txid, index := b.snapshot.widen(st.xid), effects[0].index
	at := position{commit: st.commit, changes: index}
	alreadyStored := 0
	if published := b.record.position; published.commit == st.commit && published.changes == index {
		alreadyStored = published.messages
	}
	for _, e := range effects {
		made, repeatable := b.messagesOfEffect(ctx, e, txid)
		for _, m := range made {
			// Only repeatable messages count towards the position, so that a resume can skip them.
			// The others are made from the state, which already shows any that were stored.
			if repeatable {
				if at.messages++; at.messages <= alreadyStored {
					continue
				}
			}
			m.at = at
			messages = append(messages, m)
		}
	}
	if len(messages) > 0 {
		messages[len(messages)-1].at = position{commit: st.commit, changes: index + 1}
	}
	return messages
}

// messagesOfEffect returns the messages for one topic. They are repeatable if the change alone
// determines them, so that the next session would make the same ones.
func (b *batch) messagesOfEffect(ctx context.Context, e effect, txid uint64) (_ []message, repeatable bool) {
	t := e.topic
	switch {
	case e.inOutbox():
		return b.messagesOfOutbox(t, e.change, b.rows[nil][e.after]), true
	case e.truncatedOIDs != nil:
		return b.truncate(ctx, t, e.truncatedOIDs), false
	case e.loss != "":
		return b.loseOnce(t, e.loss), false
	case e.before < 0 && e.after < 0: // The update changed no column that the topic uses.
		return nil, true
	case b.rows[t] == nil: // Rendering failed.
		return b.loseOnce(t, "a changed row cannot be read"), false
	}
	rowAt := func(i int) *row {
		if i < 0 {
			return nil
		}
		return b.rowOf(t.Topic, t.table.Load(), b.rows[t][i])
	}
	before, after := rowAt(e.before), rowAt(e.after)
	if e.isInsert || e.oldIsWhole {
		var was []placement
		if before != nil {
			for _, subj := range before.subjects {
				was = append(was, placement{subject: subj, kind: before.kind, hash: before.hash})
			}
		}
		return b.replace(t, before, was, after, txid), true
	}

	if before == nil { // The key has not changed.
		before = after
	}
	if len(e.toasted) > 0 {
		if after = b.restoreToasted(ctx, e, before.key, after, txid); after == nil {
			return b.loseOnce(t, "the log lacks a large value of a row"), false
		}
	}
	if !t.KeepsState {
		return b.replaceWithoutOldRow(t, before, after, txid), false
	}
	was := slices.Clone(t.mirror[before.key])
	if t.load != nil {
		// The state may be wrong, so the row is published even if it seems unchanged, and the load leaves it alone.
		t.load.lackedOldRow[before.key] = true
		for i := range was {
			was[i].hash = lostHash
		}
	}
	return b.replace(t, before, was, after, txid), false
}

// replace returns the messages that turn the row before into the row after. Either may be nil.
// was lists the entities that the topic has for before.
func (b *batch) replace(t *followedTopic, before *row, was []placement, after *row, txid uint64) (messages []message) {
	sameKey := before != nil && after != nil && before.key == after.key
	keptHashes := make(map[string]uint64, len(was))
	for _, p := range was {
		if sameKey && p.kind == after.kind {
			if _, found := slices.BinarySearch(after.subjects, p.subject); found {
				keptHashes[p.subject] = p.hash
				continue
			}
		}
		messages = append(messages, t.delete(entity{p.subject, p.kind, before.key}, txid))
	}
	b.noteChange(t, before)
	if b.noteChange(t, after); after == nil {
		return messages
	}
	if b.flagIfUnfit(t.Topic, after, txid); after.unfit != nil && !errors.Is(after.unfit, errOvertaken) {
		b.parking.parkRow(t, after, txid)
	}
	for _, subj := range after.subjects {
		// lostHash stands for no known value, so two of them do not show that the row is unchanged.
		if hash, exists := keptHashes[subj]; !exists || hash != after.hash || hash == lostHash {
			messages = append(messages, b.put(t, after, subj, exists, txid))
			b.subjects[t] = append(b.subjects[t], subj)
		}
	}
	return messages
}

// noteChange removes a row's entry from jetbridge.parked, and keeps a running load from parking an older version of the row.
func (b *batch) noteChange(t *followedTopic, r *row) {
	if r == nil {
		return
	}
	b.parking.unpark(t, r.key)
	if t.load != nil {
		t.load.changed[r.key] = true
	}
}

// replaceWithoutOldRow is replace for a topic without state, when the log has only the old row's key.
// The old subjects are known only if the key alone determines them. Otherwise it declares a loss.
func (b *batch) replaceWithoutOldRow(t *followedTopic, before, after *row, txid uint64) (messages []message) {
	table, settings := t.table.Load(), t.Table
	var was []placement
	if settings.Where == "" && !slices.ContainsFunc(slices.Concat(settings.Subject, settings.Readers), func(name string) bool { return table.column(name).KeyPlace == 0 }) {
		for _, subj := range before.subjects {
			was = append(was, placement{subject: subj, kind: before.kind})
		}
	} else {
		messages = b.loseOnce(t, "the log lacks the old row, so its subject is unknown; "+applyMigration)
	}
	return append(messages, b.replace(t, before, was, after, txid)...)
}

// loseOnce returns the mark for a loss on the whole topic, unless the batch already has one.
func (b *batch) loseOnce(t *followedTopic, reason string) []message {
	if b.lost[t] {
		return nil
	}
	b.lost[t] = true
	return []message{b.lose(t, reason)}
}

// truncate resets each subject. The log does not say which rows are gone, so only the state knows the subjects.
func (b *batch) truncate(ctx context.Context, t *followedTopic, truncatedOIDs []uint32) (messages []message) {
	if slices.ContainsFunc(t.table.Load().Leaves, func(l leaf) bool { return !slices.Contains(truncatedOIDs, l.OID) }) {
		return b.loseOnce(t, "a partition was truncated")
	}
	b.parking.unparkAll(t)
	subjects := b.subjects[t]
	switch {
	case t.KeepsState:
		stored, err := b.State.Selected(ctx, subject.Filter{Topic: t.Name})
		if err != nil {
			return b.loseOnce(t, "the table was truncated while its state could not be read")
		}
		subjects = append(subjects, stored...)
	case len(t.Table.Subject)+len(t.Table.Readers) == 0:
		subjects = []string{""}
	default:
		return b.loseOnce(t, "the table was truncated, and the topic keeps no state that has its subjects")
	}
	if clear(t.mirror); t.load != nil {
		t.load.cancel(errLoadOutdated)
		t.load = nil
	}
	slices.Sort(subjects)
	for _, subj := range slices.Compact(subjects) {
		messages = append(messages, t.message(subj, nil, resetBody))
	}
	delete(b.subjects, t)
	return messages
}
