package jetstream

import (
	"cmp"
	"context"
	"slices"

	"github.com/jetbridge/jetbridge/internal/natsio"
	"github.com/jetbridge/jetbridge/internal/port"
)

// NATS stores nothing in a stream while it answers a batched Direct Get, and a filtered
// one loads every block that holds a match. So a batch is kept to a few blocks: the
// first has few messages, and a second follows only if they lay close together.
const (
	firstBatchMessages = 128
	secondBatchIDs     = 128 << 10
	// slowReadIDs is the range above which a filtered read counts as slow.
	slowReadIDs = 64 << 10
)

// ReadMatching implements [port.Log].
func (l *log) ReadMatching(ctx context.Context, f port.Filter, after, through uint64, maxBytes int) (port.Page, error) {
	var subjects []string
	switch {
	case f.WholeTopic():
		subjects = []string{l.natsSubject(f.Topic, ">"), l.natsSubject(f.Topic, "")}
	// On a topic owned by subject, the subject is an identity. One that is no valid subject has no events.
	case f.Pattern || port.CheckSubject(f.Subject) == nil:
		subjects = []string{l.natsSubject(f.Topic, f.Subject)}
	}
	before, err := l.Bounds(ctx)
	if err != nil {
		return port.Page{}, err
	}
	page := port.Page{Through: through}
	for _, subject := range subjects {
		var messages []natsio.Message
		q := natsio.Query{From: after + 1, Filter: subject, MaxBytes: maxBytes, Slow: through-after > slowReadIDs}
		if messages, page.Through, err = l.readSubject(ctx, q, page.Through); err != nil {
			return port.Page{}, err
		}
		// Each replica expires its own messages, perhaps sooner than the leader. So the
		// leader confirms that none came before the first.
		if before.Term != "" {
			first, found, err := l.stream.Next(ctx, after+1, subject)
			if err != nil {
				return port.Page{}, err
			}
			if found && first.Seq <= page.Through && (len(messages) == 0 || first.Seq < messages[0].Seq) {
				if subjectIsUncertain(first) {
					return port.Page{}, errReplicaBehind
				}
				messages, page.Through = []natsio.Message{first}, first.Seq
			}
		}
		for _, m := range messages {
			page.Messages = append(page.Messages, l.message(m))
		}
	}
	page.Messages = slices.DeleteFunc(page.Messages, func(m port.Message) bool { return m.ID > page.Through })
	slices.SortFunc(page.Messages, func(a, b port.Message) int { return cmp.Compare(a.ID, b.ID) })

	// A deposed leader also says "no more" of messages that it never got.
	now, err := l.Bounds(ctx)
	if err == nil && (before.Last < through || now.Term != before.Term) {
		err = natsio.ErrNoLeader
	}
	page.First, page.Last, page.Holes = now.First, now.Last, now.Holes
	return page, err
}

// readSubject returns the messages of a query, whose Count it chooses, and
// the id up to which it has them all, which is at most through.
//
// A replica holds a prefix of the log, so nothing is missing between the messages that it
// gives. Only the leader can say that no more follow them.
func (l *log) readSubject(ctx context.Context, q natsio.Query, through uint64) ([]natsio.Message, uint64, error) {
	var messages []natsio.Message
	at := q.From - 1
	for q.Count = firstBatchMessages; ; q.From = at + 1 {
		batch, err := l.stream.Batch(ctx, q)
		if err != nil {
			return nil, 0, err
		}
		for _, m := range batch {
			if m.Seq > through {
				return messages, through, nil
			}
			messages, at, q.MaxBytes = append(messages, m), m.Seq, q.MaxBytes-len(m.Subject)-len(m.Body)
		}
		if at == through || q.MaxBytes <= 0 {
			return messages, at, nil
		}
		if len(batch) < q.Count {
			break
		}
		q.Count = int(min(secondBatchIDs*firstBatchMessages/(at-messages[0].Seq), pageMessages))
		if len(messages) > firstBatchMessages || q.Count < firstBatchMessages {
			return messages, at, nil
		}
	}
	next, found, err := l.stream.Next(ctx, at+1, q.Filter)
	switch {
	case err != nil:
		return nil, 0, err
	case !found || next.Seq > through:
		return messages, through, nil
	case len(messages) > 0:
		return messages, next.Seq - 1, nil
	case subjectIsUncertain(next):
		return nil, 0, errReplicaBehind
	}
	return []natsio.Message{next}, next.Seq, nil
}

// ListHoles implements [port.Log].
func (l *log) ListHoles(ctx context.Context) (port.Bounds, []uint64, error) {
	b, err := l.Bounds(ctx)
	// An id takes up to 17 bytes, and a leaf node drops a reply that is over max_payload.
	if err != nil || b.Holes > min(port.MaxListedHoles, uint64(l.nc.MaxPayload()/20)) {
		return b, nil, err
	}
	info, err := l.stream.InfoWithHoles(ctx)
	if err != nil {
		return b, nil, err
	}
	if natsio.Epoch(info) != b.Epoch {
		return b, nil, errChanged
	}
	return boundsOf(info), info.State.Deleted, nil
}
