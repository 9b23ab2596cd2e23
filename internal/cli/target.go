package cli

import (
	"fmt"
	"strings"

	"github.com/jetbridge/jetbridge/internal/port"
)

// parseTarget validates "topic", "topic.subject" or "topic:subject". It returns the form
// with a dot, which both NATS and the bridge accept.
func parseTarget(text string, checkSubject func(string) error) (string, error) {
	topic := text
	if i := strings.IndexAny(text, ".:"); i >= 0 {
		topic = text[:i]
	}
	if err := port.CheckTopic(topic); err != nil {
		return "", fmt.Errorf("%w; name a topic such as orders, or a subject of it such as orders.42", err)
	}
	if topic == text {
		return topic, nil
	}
	subject := text[len(topic)+1:]
	if err := checkSubject(subject); err != nil {
		return "", fmt.Errorf("%.80q: %w", text, err)
	}
	return topic + "." + subject, nil
}
