package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// Check describes the stream for an operator, or says why it cannot serve the topics. subjects maps
// the topics to NATS subjects. Check changes nothing in NATS. Do not call it on a Stream that is being followed.
func (l *Stream) Check(ctx context.Context, topics []string, subjects *subject.Map) (string, error) {
	l.subjects.Store(subjects)
	if err := l.refuseMovedTopics(ctx, bridge.Spec{Topics: topics}); err != nil {
		return "", err
	}
	info, err := l.stream.Info(ctx)
	switch missing := errors.Is(err, jetstream.ErrStreamNotFound); {
	case missing && l.opts.Adopt:
		return "", l.errNothingToAdopt()
	case missing:
		return "does not exist yet; the bridge will create it", nil
	case err != nil:
		return "", err
	}
	cfg := info.Config
	if l.opts.Adopt {
		err = cmp.Or(checkVersion(cfg), checkAdopted(cfg), l.checkCaptures(cfg, topics))
	} else {
		err = l.checkManaged(&cfg, topics)
	}
	return fmt.Sprintf("holds %d messages, on nats-server %s", info.State.Msgs, natsio.VersionOf(cfg)), err
}

// checkCaptures fails if a topic of an adopted stream could never have an event.
func (l *Stream) checkCaptures(cfg jetstream.StreamConfig, topics []string) error {
	if topics = l.uncaptured(cfg, topics); len(topics) == 0 || hasOtherSubjects(cfg) {
		return nil
	}
	return fmt.Errorf("it captures %s, and nothing of topic %s, which needs %s; correct stream.subject_prefix, or the topic's stream or nats_subject",
		strings.Join(cfg.Subjects, " "), topics[0], l.natsSubject(topics[0], ">"))
}

// hasOtherSubjects reports whether a stream may store subjects that its configuration does not list.
func hasOtherSubjects(cfg jetstream.StreamConfig) bool {
	return cfg.Mirror != nil || len(cfg.Sources) > 0 || cfg.SubjectTransform != nil
}

func (l *Stream) errNothingToAdopt() error {
	return fmt.Errorf("stream %s does not exist; create it, or set stream.manage to true", l.opts.Name)
}

// checkManaged refuses a stream that the bridge may not change, and otherwise claims it in cfg.
func (l *Stream) checkManaged(cfg *jetstream.StreamConfig, topics []string) error {
	if err := checkVersion(*cfg); err != nil {
		return err
	}
	if cfg.Metadata[ownerKey] != ownerValue {
		return setupErrorf("stream %s was not made by jetbridge; set stream.manage to false to use it as it is, or choose another stream.name", l.opts.Name)
	}
	return l.claim(cfg, topics)
}
