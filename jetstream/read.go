package jetstream

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

const (
	pageMessages = 1024
	pageBytes    = 256 << 10
	// pageLeaderReads bounds the reads from the leader for one page.
	pageLeaderReads = 64
)

// Read implements [bridge.Log]. It accepts messages from any replica while their ids are contiguous.
// It asks the leader about each gap, because the replica may only be behind.
func (l *Stream) Read(ctx context.Context, after, through uint64) (bridge.Page, error) {
	batch, err := l.stream.Batch(ctx, natsio.Query{From: after + 1, Count: int(min(through-after, pageMessages)), MaxBytes: pageBytes})
	if err != nil {
		return bridge.Page{}, err
	}
	// After an erasure a page can have many gaps, and a round trip for each would take seconds.
	var afterGap map[uint64]natsio.Message
	if gaps := gapsBefore(batch, after, through); len(gaps) > 1 {
		if afterGap, err = l.stream.NextOfEach(ctx, gaps); err != nil {
			return bridge.Page{}, err
		}
	}
	page := bridge.Page{Through: after}
	for leaderReads := 0; page.Through < through; {
		if len(batch) > 0 && batch[0].Seq == page.Through+1 {
			page.Messages = append(page.Messages, l.message(batch[0]))
			page.Through++
			batch = batch[1:]
			continue
		}
		if page.Through > after && (len(batch) == 0 || leaderReads == pageLeaderReads) {
			break
		}
		leaderReads++
		next, known := afterGap[page.Through+1]
		if !known {
			if next, err = l.confirmedNext(ctx, page.Through+1, through); err != nil {
				return bridge.Page{}, err
			}
		}
		switch {
		case len(batch) > 0 && batch[0].Seq > page.Through && next.Seq >= batch[0].Seq: // The leader has nothing in the replica's gap either.
			page.Through = min(batch[0].Seq-1, through)
		case next.Seq > through:
			page.Through = through
		case subjectIsUncertain(next):
			return bridge.Page{}, errReplicaBehind
		default:
			page.Messages = append(page.Messages, l.message(next))
			page.Through, batch = next.Seq, nil
		}
	}
	// Bounds fails if the stream was replaced during the read, when the same ids would be other messages.
	bounds, err := l.Bounds(ctx)
	page.First, page.Last, page.Holes, page.Newest = bounds.First, bounds.Last, bounds.Holes, bounds.Newest
	return page, err
}

// gapsBefore returns the first id of each gap that comes before a message of the batch, up to pageLeaderReads of them.
func gapsBefore(batch []natsio.Message, after, through uint64) (ids []uint64) {
	for _, m := range batch {
		if m.Seq > after+1 && after < through && len(ids) < pageLeaderReads {
			ids = append(ids, after+1)
		}
		after = m.Seq
	}
	return ids
}

var errReplicaBehind = errors.New("the replica that answered is behind")

// subjectIsUncertain reports whether a message from the leader has to be read from a replica
// instead. The leader answers in JSON, where bytes that are not UTF-8 become U+FFFD, so a
// subject with that character may differ from the stored one.
func subjectIsUncertain(m natsio.Message) bool {
	return strings.ContainsRune(m.Subject, utf8.RuneError) && !m.BadHeader
}

// confirmedNext returns the first message at or after an id. If it has confirmed that there
// is none up to through, it may return an empty message whose Seq is through+1.
func (l *Stream) confirmedNext(ctx context.Context, id, through uint64) (natsio.Message, error) {
	m, found, err := l.stream.Next(ctx, id, "")
	if found || err != nil {
		return m, err
	}
	// A deposed leader also answers "not found" for messages that it never got.
	before, err := l.followedInfo(ctx)
	if err != nil {
		return m, err
	}
	if natsio.MayHaveRival(before) {
		m.Seq = through + 1
		return m, l.confirmRemoved(ctx, id, through)
	}
	if m, found, err = l.stream.Next(ctx, id, ""); found || err != nil {
		return m, err
	}
	after, err := l.Bounds(ctx)
	if err == nil && (natsio.Head(before) < through || after.Term != natsio.Term(before)) {
		err = natsio.ErrNoLeader
	}
	m.Seq = through + 1
	return m, err
}

// confirmRemoved fails unless the stream's info shows that every id in [from, through] was removed.
// Unlike "not found", the info says which leader gave it.
func (l *Stream) confirmRemoved(ctx context.Context, from, through uint64) error {
	b, holes, err := l.ListHoles(ctx)
	if from = max(from, b.First); err != nil || from > through {
		return err
	}
	first, _ := slices.BinarySearch(holes, from)
	if end, _ := slices.BinarySearch(holes, through+1); uint64(end-first) != through-from+1 {
		return natsio.ErrNoLeader
	}
	return nil
}

// message converts a stored message, and maps its NATS subject to topic.subject.
func (l *Stream) message(stored natsio.Message) event.Message {
	m := event.Message{ID: stored.Seq, NATSSubject: stored.Subject, Stored: stored.Stored, Header: stored.Header, BadHeader: stored.BadHeader, Body: stored.Body}
	m.Subject, m.Transaction = l.subjects.Load().FromNATS(stored.Subject), transactionOf(stored.Header)
	return m
}

// transactionOf reads the headers that NATS keeps on the messages of an atomic batch.
// It splits a batch into transactions of at most [event.MaxTransaction] messages.
func transactionOf(header nats.Header) event.Transaction {
	text := header.Get("Nats-Batch-Sequence")
	if text == "" {
		return event.Transaction{}
	}
	place, err := strconv.ParseUint(text, 10, 64)
	if err != nil || place == 0 {
		return event.Transaction{}
	}
	return event.Transaction{
		Earlier:   uint16((place - 1) % event.MaxTransaction),
		Continues: header.Get("Nats-Batch-Commit") == "" && place%event.MaxTransaction != 0,
	}
}
