package subject

import (
	"errors"
	"fmt"
	"strings"
)

// Map translates between the topics of one stream and its NATS subjects.
// A topic's root is the NATS subject of an event that has no subject of its own.
type Map struct {
	prefix string            // with its dot
	roots  Roots             // of the topics that declare their own
	topics map[string]string // the inverse of roots
}

// NewMap returns the map of a stream. A topic's root is the one in roots, or else
// its name after the prefix. No root may equal another or be a prefix of it.
func NewMap(prefix string, roots Roots) *Map {
	m := &Map{roots: roots, topics: map[string]string{}}
	if prefix != "" {
		m.prefix = prefix + "."
	}
	for topic, root := range roots {
		m.topics[root] = topic
	}
	return m
}

// ToNATS returns the NATS subject of a topic's subject, which may be a pattern.
// For an empty subject it returns the topic's root.
func (m *Map) ToNATS(topic, subject string) string {
	root, ok := m.roots[topic]
	if !ok {
		root = m.prefix + topic
	}
	if subject == "" {
		return root
	}
	return root + "." + subject
}

// FromNATS returns a NATS subject as "topic" or "topic.subject". The topic may be an
// undeclared one. The result is empty if the NATS subject cannot belong to any topic.
func (m *Map) FromNATS(natsSubject string) string {
	for end := 0; len(m.topics) > 0 && end <= len(natsSubject); end++ {
		if end == len(natsSubject) || natsSubject[end] == '.' {
			if topic, ok := m.topics[natsSubject[:end]]; ok {
				return topic + natsSubject[end:]
			}
		}
	}
	rest, ok := strings.CutPrefix(natsSubject, m.prefix)
	topic, _, _ := strings.Cut(rest, ".")
	if _, hasOwnRoot := m.roots[topic]; !ok || hasOwnRoot { // A topic with its own root has nothing under the prefix.
		return ""
	}
	return rest
}

// CheckRoot reports why a topic cannot declare root as its NATS subject.
func CheckRoot(root string) error {
	for _, reserved := range []string{"$", "_INBOX", "_JETBRIDGE"} {
		if strings.HasPrefix(root, reserved) {
			return errors.New("it starts with " + reserved + ", which NATS or the bridge keeps for itself")
		}
	}
	return Check(root)
}

// Roots holds the roots of topics, by topic.
type Roots map[string]string

// Add adds a topic's root. It refuses a root that equals another, or where one of the
// two lies below the other, because a message would then belong to two topics.
func (r Roots) Add(topic, root string) error {
	for other, taken := range r {
		if strings.HasPrefix(root+".", taken+".") || strings.HasPrefix(taken+".", root+".") {
			return fmt.Errorf("%s (topic %s) overlaps %s (topic %s)", root, topic, taken, other)
		}
	}
	r[topic] = root
	return nil
}
