package jetstream

import (
	"fmt"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// mapSubjects sets the root of each topic, which is the NATS subject that the topic's subjects
// lie below. It refuses roots that overlap.
func (l *Stream) mapSubjects(spec bridge.Spec) error {
	subjects, taken := subject.NewMap(l.opts.SubjectPrefix, spec.Roots), subject.Roots{}
	for _, topic := range spec.Topics {
		if err := taken.Add(topic, subjects.ToNATS(topic, "")); err != nil {
			return fmt.Errorf("each topic needs NATS subjects of its own, but %w", err)
		}
	}
	l.subjects.Store(subjects)
	return nil
}

// natsSubject returns the NATS subject of a topic's subject, which may be a pattern.
// For an empty subject it returns the topic's root: a whole topic is the root and root.>.
func (l *Stream) natsSubject(topic, subject string) string {
	return l.subjects.Load().ToNATS(topic, subject)
}
