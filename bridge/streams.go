package bridge

import (
	"errors"
	"fmt"

	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// Streams returns the names of the streams. The first is the default.
func (b *Bridge) Streams() []string {
	names := make([]string, len(b.feeds))
	for i, f := range b.feeds {
		names[i] = f.name
	}
	return names
}

// StreamOf returns the name of a topic's stream. For an unknown topic it returns that
// of the default stream, where a request for the topic is refused as usual.
func (b *Bridge) StreamOf(topic string) string {
	if t, err := b.catalog.Find(subject.Filter{Topic: topic}); err == nil {
		return t.Stream
	}
	return b.feeds[0].name
}

// Ready returns nil if every stream has been reached once, and at least one is being
// followed now. So a rolling deploy waits for them all, but the loss of one stream
// does not take the others out of service.
func (b *Bridge) Ready() error {
	if len(b.feeds) == 1 {
		return b.feeds[0].Ready()
	}
	allReached, anyFollowed := true, false
	for _, f := range b.feeds {
		f.mu.Lock()
		allReached = allReached && f.position().Epoch != "" // The first Attach sets the epoch.
		anyFollowed = anyFollowed || f.following()
		f.mu.Unlock()
	}
	if allReached && anyFollowed {
		return nil
	}
	return b.Unfollowed()
}

// Unfollowed returns an error with one line for each stream that is not being followed, or nil.
func (b *Bridge) Unfollowed() error {
	var causes []error
	for _, f := range b.feeds {
		if err := f.Ready(); err != nil {
			causes = append(causes, fmt.Errorf("stream %s is not being followed: %w", f.name, err))
		}
	}
	return errors.Join(causes...)
}

// checkTopic refuses a topic of another stream, because a cursor has the ids of only one stream.
func (f *Feed) checkTopic(topic string) error {
	t, err := f.bridge.catalog.Find(subject.Filter{Topic: topic})
	if err != nil || t.Stream == f.name {
		return nil //nolint:nilerr // The access rule refuses an unknown topic.
	}
	why := refusal.New(refusal.Invalid, "topic %s is on stream %s, not %s; open a connection for each stream", topic, t.Stream, f.name)
	why.Stream = t.Stream
	return why
}
