package jetstream

import (
	"context"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/jetstream/index"
)

const (
	// smallMessageBytes is the message size that is assumed in choosing how many ids to look up for a page.
	smallMessageBytes = 128
	// maxRemoved is how many of a page's ids may have been removed before the read stops using the index.
	// Each removed id costs a request to the leader, while NATS's search skips an erased subject at once.
	maxRemoved = 8
)

// readIndexed reads one subject by the ids that the index has for it. It sets q.Limit itself.
// The page ends at q.After if the index does not help.
func (l *Stream) readIndexed(ctx context.Context, q index.Query, maxBytes int) (_ bridge.Page, bytesLeft int, _ error) {
	q.Limit = min(1+maxBytes/smallMessageBytes, firstBatchMessages+pageMessages)
	ids, through := l.index.Find(ctx, q)
	page, bytesLeft := bridge.Page{Through: through}, maxBytes
	for m, err := range l.stream.Each(ctx, ids, q.Slow) {
		id := ids[0]
		ids = ids[1:]
		switch {
		case err != nil:
			return bridge.Page{}, 0, err
		case m.Subject == q.Subject:
			page.Messages = append(page.Messages, l.message(m))
		case m.Seq == 0: // Not found. A message that matches no case is of another subject with the same hash.
			if page.Absent = append(page.Absent, id); len(page.Absent) > maxRemoved {
				return bridge.Page{Through: q.After}, maxBytes, nil
			}
			continue
		}
		if bytesLeft -= len(m.Subject) + len(m.Body); bytesLeft <= 0 {
			page.Through = m.Seq
			break
		}
	}
	return page, bytesLeft, nil
}

// IndexStats are the subject index's figures.
type IndexStats struct {
	Through uint64 // the last id that it covers, or 0
	Reads   uint64 // pages of a subject's events that were read with its help
}

// IndexStats describes the subject index, for the metrics.
func (l *Stream) IndexStats() IndexStats { return IndexStats{l.index.Through(), l.indexReads.Load()} }
