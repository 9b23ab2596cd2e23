package cli

import (
	"fmt"
	"strings"

	"github.com/jetbridge/jetbridge/internal/port"
)

// parseTarget checks a topic with an optional subject after a dot or a colon, and
// returns it with a dot, as both NATS and the bridge take it.
func parseTarget(text string) (string, error) {
	i := strings.IndexAny(text, ".:")
	if i < 0 {
		return text, port.CheckTopic(text)
	}
	topic, subject := text[:i], text[i+1:]
	if err := port.CheckTopic(topic); err != nil {
		return "", err
	}
	if err := port.CheckSubject(subject); err != nil {
		return "", fmt.Errorf("%.80q: %w", text, err)
	}
	return topic + "." + subject, nil
}
