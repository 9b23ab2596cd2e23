package jetstream

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// Sibling is another event stream that the process declares, on the same NATS connection.
type Sibling struct {
	Name     string
	Managed  bool
	Subjects *subject.Map
	// InUse says that the stream holds a topic.
	InUse bool
	// ReservesFirst says that a new stream should wait for this sibling to reserve its storage.
	ReservesFirst bool
	// DefaultSize says that no setting gives this sibling its max_bytes.
	DefaultSize bool
	// Followed reports whether the process is following the stream now.
	Followed func() bool
}

// SetSiblings describes the other streams. Call it before Follow.
func (l *Stream) SetSiblings(siblings []Sibling) { l.siblings = siblings }

// refuseMovedTopics fails if another stream of the process was set up for one of this
// stream's topics. The topic's events, state and cursors would all stay behind there.
func (l *Stream) refuseMovedTopics(ctx context.Context, spec bridge.Spec) error {
	if !slices.ContainsFunc(l.siblings, func(p Sibling) bool { return p.Managed }) {
		return nil
	}
	topics, err := l.possiblyNewTopics(ctx, spec)
	if err != nil || len(topics) == 0 {
		return err
	}
	for _, sibling := range l.siblings {
		if !sibling.Managed {
			continue
		}
		info, err := natsio.NewStream(l.js, sibling.Name, requestTimeout).Info(ctx)
		switch {
		case errors.Is(err, jetstream.ErrStreamNotFound):
		case err != nil && l.opts.Adopt:
			// This check runs at every start of an adopted stream, which must not depend on its siblings.
			l.opts.Logger.Warn("cannot check whether a topic was moved here from another stream", "from", sibling.Name, "error", err)
		case err != nil:
			return fmt.Errorf("check whether topic %s was moved from stream %s: %w", topics[0], sibling.Name, err)
		case info.Config.Metadata[ownerKey] == ownerValue:
			if err := l.checkNotInSibling(sibling, info.Config.Subjects, topics); err != nil {
				return err
			}
		}
	}
	return nil
}

// possiblyNewTopics returns the topics that may not have been served from this stream before.
// For a managed stream, those are the topics whose subjects it lacks. An adopted stream keeps
// no such record, so all of its topics count.
func (l *Stream) possiblyNewTopics(ctx context.Context, spec bridge.Spec) ([]string, error) {
	info, err := l.stream.Info(ctx)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound), err == nil && l.opts.Adopt:
		return spec.Topics, nil
	case err != nil:
		return nil, err
	}
	return l.uncaptured(info.Config, spec.Topics), nil
}

// checkNotInSibling fails if a sibling's subjects include the root that one of the topics has
// in this stream, or the root that the topic would have in the sibling.
func (l *Stream) checkNotInSibling(sibling Sibling, subjects, topics []string) error {
	for _, topic := range topics {
		here, there := l.natsSubject(topic, ""), sibling.Subjects.ToNATS(topic, "")
		for _, root := range []string{here, there} {
			// Another topic of the sibling may have declared that root as its own.
			if !slices.Contains(subjects, root) || root != here && sibling.Subjects.FromNATS(root) != topic {
				continue
			}
			return setupErrorf("topic %[1]s is stored in stream %[2]s, and its events, state and cursors cannot move to %[3]s. "+
				"Leave it there, and declare a topic with a new name on %[3]s. Or move it by hand: "+
				"1. stop its producers and all bridges; "+
				"2. remove %[4]s and %[4]s.> from the subjects of %[2]s with `nats stream edit %[2]s -i`; "+
				"3. if it keeps state, run `nats stream purge %[2]s_STATE --subject _JETBRIDGE.%[2]s.state.%[1]s`; "+
				"4. start the bridges, and publish the topic's state again",
				topic, sibling.Name, l.opts.Name, root)
		}
	}
	return nil
}

// anySiblingFollowed reports whether the connection reaches another stream. If so, the connected server
// is not why this stream is out of reach, and a reconnect would only interrupt the other streams.
func (l *Stream) anySiblingFollowed() bool {
	return slices.ContainsFunc(l.siblings, func(p Sibling) bool { return p.Followed() })
}
