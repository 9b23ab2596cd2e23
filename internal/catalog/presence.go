package catalog

// PresenceType is the entity type of a presence topic.
const PresenceType = "presence"

// presenceTypes stands in for the types of a presence topic, so that /schema describes its entities.
var presenceTypes = map[string][]byte{PresenceType: []byte(
	`{"type":"object","properties":{"identity":{"type":"string"},"info":{}},"required":["identity","info"]}`,
)}

// CheckPresence validates a message that the bridge itself writes to one of its presence topics.
func (c *Catalog) CheckPresence(topic, subject string, header map[string][]string, body []byte) error {
	_, _, err := c.validate(c.topics[topic], subject, header, body)
	return err
}
