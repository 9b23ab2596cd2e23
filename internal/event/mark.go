package event

import (
	"net/url"
	"strings"
)

// The headers that the bridge knows. A message is rejected if it has any other for which [IsForBridge] is true.
const (
	// AudienceHeader lists the only identities that may read the event.
	AudienceHeader = "Jetbridge-Audience"
	// OccurredAtHeader is the producer's time for the event.
	OccurredAtHeader = "Jetbridge-Occurred-At"
	// LostHeader declares a loss, and gives the reason. The message has no body.
	LostHeader = "Jetbridge-Lost"
	// EntityHeader limits a declared loss to one entity. [EntityValue] makes its value.
	EntityHeader = "Jetbridge-Entity"
	// CompleteHeader ends a topic's losses; see [Complete]. Its value is "true", and the message has no subject and no body.
	CompleteHeader = "Jetbridge-Complete"
	// SourceHeader is the producer's own note of where a message came from. A message
	// that has it and no body is a mark of the kind [Note], which is neither an event nor rejected.
	SourceHeader = "Jetbridge-Source"
	// DigestHeader lets /publish tell a retry from another request with the same key.
	DigestHeader = "Jetbridge-Digest"
)

// IsForBridge reports whether a header's name begins with "Jetbridge" or "X-Jetbridge", in upper or lower case.
func IsForBridge(name string) bool {
	const prefix = "Jetbridge"
	if len(name) > 2 && strings.EqualFold(name[:2], "X-") {
		name = name[2:]
	}
	return len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
}

// EntityValue returns the value of [EntityHeader] that names an entity.
func EntityValue(entityType, key string) string {
	return url.PathEscape(entityType) + "," + url.PathEscape(key)
}

// MarkKind says what a [Mark] declares.
type MarkKind uint8

// The kinds of mark.
const (
	// Lost says that a change could not be published.
	Lost MarkKind = iota + 1
	// Complete ends the topic's losses, except those that name an entity.
	Complete
	// Note is a producer's note to itself, in [SourceHeader]. Subscribers are not told of it.
	Note
)

// Mark is a message without a body, by which a producer says something about a topic.
type Mark struct {
	ID    uint64
	Kind  MarkKind
	Topic string
	// Subject is empty if the mark concerns the whole topic. One that names an entity
	// and no subject concerns that entity among the events that have no subject.
	Subject string
	// Change, unless nil, has the Type and Key of the entity that was lost.
	Change *Change
	// Audience, unless nil, lists the only identities that are told of the loss. It is sorted.
	Audience []string
	Reason   string
}

// WholeTopic reports whether the mark concerns every subject of its topic.
func (m *Mark) WholeTopic() bool { return m.Subject == "" && m.Change == nil }
