package catalog

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/jetbridge/jetbridge/internal/charset"
)

// Fingerprint digests the settings that decide whether a message of a state topic is valid.
// When a change to an entity is rejected, the state stores the digest, and validates that message again if the digest
// changes. So a setting that is added here must leave the digest unchanged while it has its default value.
func (c *Catalog) Fingerprint(topic string) string {
	t := c.topics[topic]
	types := map[string]json.RawMessage{}
	for name, document := range t.Types {
		types[name] = charset.ToUTF8(document)
	}
	settings, _ := json.Marshal(struct { // The schemas have compiled, so they are JSON.
		Types                                  map[string]json.RawMessage
		Bytes, Depth                           int
		OwnedBySubject, Lenient, IgnoreFormats bool `json:",omitempty"`
	}{types, c.limits.MaxEventBytes, c.limits.MaxEventDepth, t.OwnedBySubject, t.Lenient, t.IgnoreFormats})
	digest := sha256.Sum256(settings)
	return hex.EncodeToString(digest[:8])
}
