package cli

import (
	"fmt"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// parseTarget parses and validates a target, which is a filter as the user writes it:
// "topic", "topic.subject" or "topic:subject".
func parseTarget(text string, checkSubject func(string) error) (f subject.Filter, _ error) {
	topic, subj, hasSubject := subject.CutTarget(text)
	if err := subject.CheckTopic(topic); err != nil {
		return f, fmt.Errorf("%w; name a topic such as orders, or a subject of it such as orders.42", err)
	}
	if err := checkSubject(subj); hasSubject && err != nil {
		return f, fmt.Errorf("%.80q: %w", text, err)
	}
	return subject.Filter{Topic: topic, Subject: subj}, nil
}
