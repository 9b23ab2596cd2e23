package bridge

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
)

// Inspection is what the stream holds under one id.
type Inspection struct {
	Bounds Bounds
	// NATSSubject is empty if the stream has no such message.
	NATSSubject string
	Stored      time.Time
	// Topic and Subject are empty unless the message belongs to a declared topic.
	Topic, Subject string
	// Event is nil unless the message is valid. Rejection then says why not, if it has a topic.
	Event     *event.Event
	Rejection error
	// Mark is not nil if the message is a producer's mark.
	Mark *event.Mark
	// Loss is true for a rejected message of which subscribers are told as truncated.
	Loss bool
}

// Inspect reads one message from the stream, and validates it as the follower does.
func (f *Feed) Inspect(ctx context.Context, id uint64) (Inspection, error) {
	if f.Ready() != nil {
		return Inspection{}, ErrUnavailable
	}
	bounds, _, err := f.bounds.compare(ctx, time.Now(), id)
	found := Inspection{Bounds: bounds.Bounds}
	if err != nil || id < max(bounds.First, 1) || id > bounds.Last {
		return found, err
	}
	page, err := f.log.Read(ctx, id-1, id)
	if err != nil || len(page.Messages) == 0 {
		return found, err
	}
	m := page.Messages[0]
	if f.contradictsCache(m) {
		return found, ErrUnavailable
	}
	found.NATSSubject, found.Stored = m.NATSSubject, m.Stored
	if topic, subject := f.bridge.catalog.Route(f.name, m); topic != nil {
		event, err := f.bridge.catalog.Decode(topic, subject, m)
		if found.Topic, found.Subject, found.Rejection = topic.Name, subject, err; err == nil {
			found.Event = &event
		} else if found.Mark = topic.Mark(subject, m); found.Mark == nil {
			_, found.Loss = topic.Loss(subject, m)
		}
	}
	return found, nil
}

// contradictsCache reports whether the cache has another event under the message's id. The
// stream was then rolled back, and the follower has yet to notice.
func (f *Feed) contradictsCache(m event.Message) (differs bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c := f.cursorAtPosition(); m.ID <= c.id {
		c.id = m.ID - 1
		c.read(m.ID, &loan{}, oneByOne(func(e *entry) bool {
			differs = differs || e.kind == eventEntry && e.ID == m.ID && !e.Stored.Equal(m.Stored)
			return true
		}))
	}
	return differs
}
