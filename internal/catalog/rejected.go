package catalog

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"math"

	"github.com/jetbridge/jetbridge/internal/charset"

	"github.com/jetbridge/jetbridge/internal/catalog/schema"
	"github.com/jetbridge/jetbridge/internal/event"
)

// The widest rules that any settings can give a topic with state.
var (
	widestRule, _ = schema.Compile(nil, nil, schema.Options{Lenient: true}) // With no schemas, it cannot fail.
	widest        = Catalog{limits: Limits{MaxEventBytes: math.MaxInt, MaxEventDepth: 10_000}}
)

// RejectedChange returns the change that a rejected message would make under other
// settings. It returns nil if the topic keeps no state, or if no schema or limit could make the message valid.
func (t *Topic) RejectedChange(subject string, m event.Message) *event.Change {
	if !t.State {
		return nil
	}
	e, _ := widest.Decode(&Topic{Name: t.Name, Reach: Published, State: true, Compiled: Compiled{rule: widestRule}}, subject, m)
	return e.Change
}

// Fingerprint digests the settings that decide whether a message of a state topic is valid.
// The state stores it, so a new setting must leave it unchanged while that has its default.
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
