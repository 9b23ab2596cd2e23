package cli

import (
	"fmt"

	"github.com/jetbridge/jetbridge/internal/port"
)

// parseTarget validates "topic", "topic.subject" or "topic:subject".
func parseTarget(text string, checkSubject func(string) error) (f port.Filter, _ error) {
	topic, subject, hasSubject := port.CutTarget(text)
	if err := port.CheckTopic(topic); err != nil {
		return f, fmt.Errorf("%w; name a topic such as orders, or a subject of it such as orders.42", err)
	}
	if err := checkSubject(subject); hasSubject && err != nil {
		return f, fmt.Errorf("%.80q: %w", text, err)
	}
	return port.Filter{Topic: topic, Subject: subject}, nil
}
