package jetstream

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/jetstream/index"
)

// A stream accepts no writes while NATS answers a batched Direct Get, and a filtered request
// loads every storage block that holds a match. So each request is kept to a few blocks. The
// first asks for firstBatchMessages. A second follows only if those messages lay close together,
// and asks for as many as are expected in the next secondBatchIDs ids.
const (
	firstBatchMessages = 128
	secondBatchIDs     = 128 << 10
	// slowReadIDs is the range of ids above which a filtered read sets [natsio.Query.Slow].
	slowReadIDs = 64 << 10
)

// ReadMatching implements [bridge.Log].
func (l *Stream) ReadMatching(ctx context.Context, f subject.Filter, after, through uint64, maxBytes int) (bridge.Page, error) {
	info, err := l.followedInfo(ctx)
	if err != nil {
		return bridge.Page{}, err
	}
	if natsio.MayHaveRival(info) {
		return l.readAndFilter(ctx, f, after, through)
	}
	before := boundsOf(info)
	subjects, from := l.subjectsOf(f), min(max(after+1, before.First)-1, through)
	page := bridge.Page{Through: from}
	// Every reader of a subject also reads its topic's root, where losses of the whole topic are
	// declared. Most topics have no message there, and a count shows that without a search.
	if f == subject.NoSubject(f.Topic) {
		counted, err := l.stream.InfoWithCount(ctx, subjects[0])
		if err != nil {
			return bridge.Page{}, err
		}
		// In a new cluster, a replica that is behind may give the count, so its bounds are checked.
		if b := boundsOf(counted); len(counted.State.Subjects) == 0 && b.Last >= through && b.Epoch == before.Epoch && b.Term == before.Term {
			subjects = nil
		}
	}
	if len(subjects) == 1 && !subject.HasWildcard(subjects[0]) {
		q := index.Query{Epoch: before.Epoch, Subject: subjects[0], After: from, Through: through, Slow: through-from > slowReadIDs}
		if page, maxBytes, err = l.readIndexed(ctx, q, maxBytes); err != nil {
			return bridge.Page{}, err
		}
		if page.Through > from && f.OneSubject() {
			l.indexReads.Add(1)
		}
	}
	// NATS searches the ids for which the index did not help, and the newest ids, which are not indexed yet.
	indexDidNotHelp, atIndexEnd := page.Through == from, page.Through >= l.index.Through()
	if page.Through < through && (indexDidNotHelp || atIndexEnd && maxBytes > 0) {
		q := natsio.Query{From: page.Through + 1, MaxBytes: maxBytes, Slow: through-page.Through > slowReadIDs}
		rest, err := l.search(ctx, subjects, q, through, before.Term != "") // Only a replicated stream has a term.
		if err != nil {
			return bridge.Page{}, err
		}
		page.Messages, page.Through = append(page.Messages, rest.Messages...), rest.Through
	}

	// The leader's answer that no more messages match is trusted only if the leader was the same
	// from the first request to the last, and had every id up to through.
	latest, err := l.Bounds(ctx)
	if err == nil && (before.Last < through || latest.Term != before.Term) {
		err = natsio.ErrNoLeader
	}
	page.First, page.Last, page.Holes = latest.First, latest.Last, latest.Holes
	return page, err
}

// readAndFilter is the slow way to read by subject: it reads every id. A search ends with the
// answer that no more messages match, which a deposed leader also gives about messages that it never got.
func (l *Stream) readAndFilter(ctx context.Context, f subject.Filter, after, through uint64) (bridge.Page, error) {
	page, err := l.Read(ctx, after, through)
	page.Messages = slices.DeleteFunc(page.Messages, func(m event.Message) bool {
		topic, subj, _ := strings.Cut(m.Subject, ".")
		return !f.Matches(topic, subj)
	})
	return page, err
}

// subjectsOf returns the NATS subjects or patterns that a filter selects.
func (l *Stream) subjectsOf(f subject.Filter) []string {
	switch {
	case f.WholeTopic():
		return []string{l.natsSubject(f.Topic, ">"), l.natsSubject(f.Topic, "")}
	// With "owner: subject", a filter's subject is an identity. An identity that is not a valid subject has no events.
	case f.Pattern || subject.Check(f.Subject) == nil:
		return []string{l.natsSubject(f.Topic, f.Subject)}
	}
	return nil
}

// search has NATS find the messages of some subjects. It runs q once for each, with that subject as q.Filter.
func (l *Stream) search(ctx context.Context, subjects []string, q natsio.Query, through uint64, replicated bool) (_ bridge.Page, err error) {
	page := bridge.Page{Through: through}
	for _, subject := range subjects {
		var messages []natsio.Message
		q.Filter = subject
		if messages, page.Through, err = l.readSubject(ctx, q, page.Through, replicated); err != nil {
			return bridge.Page{}, err
		}
		for _, m := range messages {
			page.Messages = append(page.Messages, l.message(m))
		}
	}
	page.Messages = slices.DeleteFunc(page.Messages, func(m event.Message) bool { return m.ID > page.Through })
	slices.SortFunc(page.Messages, func(a, b event.Message) int { return cmp.Compare(a.ID, b.ID) })
	return page, nil
}

// readSubject returns the messages that match q, and the id up to which that list is complete,
// which is at most through. It sets q.Count itself.
//
// A replica holds a prefix of the log, so nothing is missing between the messages that it
// gives. Only the leader can say that no more follow them.
func (l *Stream) readSubject(ctx context.Context, q natsio.Query, through uint64, replicated bool) ([]natsio.Message, uint64, error) {
	var messages []natsio.Message
	at := q.From - 1
	for q.Count = firstBatchMessages; ; q.From = at + 1 {
		batch, err := l.stream.Batch(ctx, q)
		if err == nil && replicated {
			batch, err = l.confirmStart(ctx, q, batch)
		}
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
		if len(messages) > firstBatchMessages || q.Count < firstBatchMessages { // That was the second request, or the messages lie far apart.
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

// confirmStart returns the batch, or nothing if the leader has an earlier message for the
// query. Each replica expires its own messages, perhaps sooner than the leader.
func (l *Stream) confirmStart(ctx context.Context, q natsio.Query, batch []natsio.Message) ([]natsio.Message, error) {
	if len(batch) == 0 || batch[0].Seq == q.From {
		return batch, nil
	}
	first, found, err := l.stream.Next(ctx, q.From, q.Filter)
	if err != nil || found && first.Seq < batch[0].Seq {
		return nil, err
	}
	return batch, nil
}

// ListHoles implements [bridge.Log].
func (l *Stream) ListHoles(ctx context.Context) (bridge.Bounds, []uint64, error) {
	b, err := l.Bounds(ctx)
	if err != nil || b.Holes > l.stream.MaxListedHoles() {
		return b, nil, err
	}
	info, err := l.stream.InfoWithHoles(ctx)
	if err != nil {
		return b, nil, err
	}
	switch listed := boundsOf(info); {
	case listed.Epoch != b.Epoch:
		return b, nil, errChanged
	case listed.Term != b.Term: // A deposed leader's list may lack the newest holes.
		return b, nil, natsio.ErrNoLeader
	default:
		// NATS lists the id 0 for a stream that was never written.
		return listed, slices.DeleteFunc(info.State.Deleted, func(id uint64) bool { return id < listed.First }), nil
	}
}
