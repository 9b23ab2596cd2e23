package session

import (
	"errors"
	"fmt"

	"github.com/jetbridge/jetbridge/internal/port"
)

// Streams returns the names of the streams. The first is the default.
func (h *Hub) Streams() []string {
	names := make([]string, len(h.streams))
	for i, st := range h.streams {
		names[i] = st.name
	}
	return names
}

// StreamOf returns the name of a topic's stream. For an unknown topic it returns that
// of the default stream, where a request for the topic is refused as usual.
func (h *Hub) StreamOf(topic string) string {
	if t, err := h.opts.Catalog.Find(port.Filter{Topic: topic}); err == nil {
		return t.Stream
	}
	return h.streams[0].name
}

// Ready returns nil if every stream has been reached once, and at least one is being
// followed now. So a rolling deploy waits for them all, but the loss of one stream
// does not take the others out of service.
func (h *Hub) Ready() error {
	if len(h.streams) == 1 {
		return h.streams[0].feed.Ready()
	}
	started, anyFollowed := true, false
	for _, st := range h.streams {
		st.feed.Lock()
		started = started && st.feed.Position().Epoch != ""
		anyFollowed = anyFollowed || st.feed.Following()
		st.feed.Unlock()
	}
	if started && anyFollowed {
		return nil
	}
	return h.Unfollowed()
}

// Unfollowed returns an error with one line for each stream that is not being followed, or nil.
func (h *Hub) Unfollowed() error {
	var causes []error
	for _, st := range h.streams {
		if err := st.feed.Ready(); err != nil {
			causes = append(causes, fmt.Errorf("stream %s is not being followed: %w", st.name, err))
		}
	}
	return errors.Join(causes...)
}

// checkTopic refuses a topic of another stream, whose ids this stream's cursors cannot count.
func (st *stream) checkTopic(topic string) error {
	t, err := st.hub.opts.Catalog.Find(port.Filter{Topic: topic})
	if err != nil || t.Stream == st.name {
		return nil //nolint:nilerr // The access rule refuses an unknown topic.
	}
	why := port.Refuse(port.Invalid, "topic %s is on stream %s, not %s; open a connection for each stream", topic, t.Stream, st.name)
	why.Stream = t.Stream
	return why
}
