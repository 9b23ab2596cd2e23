package jetstream

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

// movedKey, in a stream's metadata, lists the topics whose NATS subjects have changed, until
// their subscribers have been told.
const movedKey = "jetbridge.moved"

// claim records this app's subjects in cfg (see [natsio.Claim]), or refuses a stream that serves another
// app. If a topic's subjects have changed, it removes the old ones from cfg, so that a producer who
// still uses them gets an error.
func (l *Stream) claim(cfg *jetstream.StreamConfig, topics []string) error {
	claim := natsio.Claim{Prefix: natsio.PrefixFilter(l.opts.SubjectPrefix), Roots: map[string]string{}, Previous: l.opts.PreviousSubjects}
	for _, topic := range topics {
		claim.Roots[topic] = l.natsSubject(topic, "")
	}
	claim.Infer(cfg)
	moved, err := claim.Take(cfg)
	if err != nil {
		return setupError{err}
	}
	for _, topic := range slices.Sorted(maps.Keys(moved)) {
		cfg.Subjects = slices.DeleteFunc(cfg.Subjects, func(s string) bool { return s == moved[topic] || s == moved[topic]+".>" })
		cfg.Metadata[movedKey] = strings.TrimSpace(cfg.Metadata[movedKey] + " " + topic)
	}
	return nil
}

// declareMoves declares a loss on each topic whose subjects have changed, because a resume
// no longer finds its earlier events.
func (l *Stream) declareMoves(ctx context.Context, info *jetstream.StreamInfo) (*jetstream.StreamInfo, error) {
	topics := strings.Fields(info.Config.Metadata[movedKey])
	if len(topics) == 0 {
		return info, nil
	}
	for _, topic := range topics {
		mark := &nats.Msg{Subject: l.natsSubject(topic, ""), Header: nats.Header{event.LostHeader: {"the topic's NATS subjects were changed"}}}
		// NATS deduplicates by this id, so bridges that start together store the mark only once.
		id := fmt.Sprintf("moved %s %d", mark.Subject, natsio.Head(info))
		if _, err := l.js.PublishMsg(ctx, mark, jetstream.WithMsgID(id)); err != nil {
			return nil, fmt.Errorf("publish to %s, to tell subscribers that the topic's subjects have changed: %w", mark.Subject, err)
		}
	}
	return l.stream.Update(ctx, func(cfg *jetstream.StreamConfig) error {
		delete(cfg.Metadata, movedKey)
		return nil
	})
}
