package jetstream

import (
	"fmt"

	"github.com/jetbridge/jetbridge/internal/port"
)

// mapSubjects sets the roots of the topics. It refuses roots that overlap.
func (l *log) mapSubjects(spec port.Spec) error {
	subjects, taken := port.NewSubjectMap(l.opts.SubjectPrefix, spec.Roots), port.Roots{}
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
func (l *log) natsSubject(topic, subject string) string {
	return l.subjects.Load().ToNATS(topic, subject)
}
