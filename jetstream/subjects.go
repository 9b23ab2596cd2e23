package jetstream

import "github.com/jetbridge/jetbridge/internal/port"

// mapSubjects sets the roots of the topics that have their own.
func (l *log) mapSubjects(roots map[string]string) {
	l.subjects.Store(port.NewSubjectMap(l.opts.SubjectPrefix, roots))
}

// natsSubject returns the NATS subject of a topic's subject, which may be a pattern.
// For an empty subject it returns the topic's root: a whole topic is the root and root.>.
func (l *log) natsSubject(topic, subject string) string {
	return l.subjects.Load().ToNATS(topic, subject)
}

// topicSubject returns the value of port.Message.Subject for a NATS subject.
func (l *log) topicSubject(natsSubject string) string {
	return l.subjects.Load().FromNATS(natsSubject)
}
