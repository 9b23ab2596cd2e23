// Package catalog holds the declared topics, and turns their messages into events.
package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jetbridge/jetbridge/internal/catalog/schema"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// Catalog is the set of a bridge's topics. It does not change once it is made, so it is safe for concurrent use.
type Catalog struct {
	topics   map[string]*Topic
	limits   Limits
	document []byte
}

// Limits bound one message, and say whether its event may be compressed.
type Limits struct {
	MaxEventBytes, MaxEventDepth int
	// Compression lets each event keep a compressed copy of its JSON, and lets sockets use permessage-deflate.
	Compression bool
}

// New validates the topics and compiles their schemas.
func New(topics []Topic, limits Limits) (_ *Catalog, err error) {
	if len(topics) == 0 {
		return nil, errors.New("a bridge needs at least one topic")
	}
	c := &Catalog{topics: map[string]*Topic{}, limits: limits}
	for _, t := range topics {
		if c.topics[t.Name] != nil {
			return nil, fmt.Errorf("topic %s is declared twice", t.Name)
		}
		for key, problem := range t.Problems {
			return nil, fmt.Errorf("topic %s: %s %s", t.Name, key, problem)
		}
		if err := t.Compile(); err != nil {
			return nil, fmt.Errorf("topic %s: %w", t.Name, err)
		}
		c.topics[t.Name] = &t
	}
	c.document, err = c.Describe(nil)
	return c, err
}

// Compression returns [Limits.Compression].
func (c *Catalog) Compression() bool { return c.limits.Compression }

// OnStream returns the topics that a stream holds, sorted by name.
func (c *Catalog) OnStream(stream string) (topics []*Topic) {
	for _, name := range slices.Sorted(maps.Keys(c.topics)) {
		if t := c.topics[name]; t.Stream == stream {
			topics = append(topics, t)
		}
	}
	return topics
}

// Find returns the topic of a filter that a client or a producer wrote. It refuses
// an unknown topic and an invalid subject. [Topic.Filter] then tells a pattern from a subject.
func (c *Catalog) Find(f subject.Filter) (*Topic, error) {
	t := c.topics[f.Topic]
	if t == nil {
		hint := ""
		if i := strings.IndexAny(f.Topic, ".:/"); i > 0 && c.topics[f.Topic[:i]] != nil {
			hint = "; a subject follows / in a path and : in ?topic="
		}
		return nil, refusal.New(refusal.UnknownTopic, "there is no topic %.60q%s", f.Topic, hint)
	}
	if f.WholeTopic() {
		return t, nil
	}
	if !t.Wildcards && subject.HasWildcard(f.Subject) {
		return nil, refusal.New(refusal.Invalid, "the subject holds a wildcard, but the topic does not have wildcards: true")
	}
	if t.Rows != nil {
		if err := t.Rows.check(t.Name, f.Subject); err != nil {
			return nil, err
		}
	}
	if err := subject.CheckPattern(f.Subject); err != nil {
		return nil, refusal.New(refusal.Invalid, "%s", err)
	}
	return t, nil
}

// Document returns what [Catalog.Describe] gives with no tables. It is the JSON of GET /schema.
func (c *Catalog) Document() []byte { return c.document }

// Describe renders the catalog as the Kiosk protocol's schema document. tables holds JSON Schemas of
// Postgres rows, by topic and then by entity type. They are shown for a topic that declares no types
// of its own, and are never used to validate a message.
func (c *Catalog) Describe(tables map[string]map[string][]byte) ([]byte, error) {
	type described struct {
		Name          string          `json:"name"`
		Description   *string         `json:"description"`
		Reach         Reach           `json:"reach"`
		PayloadSchema json.RawMessage `json:"payload_schema"`
	}
	doc := struct {
		// The protocol also has queries and actions. A bridge offers none.
		Queries [0]any      `json:"queries"`
		Actions [0]any      `json:"actions"`
		Events  []described `json:"events"`
	}{}
	for _, name := range slices.Sorted(maps.Keys(c.topics)) {
		t := c.topics[name]
		d := described{Name: name, Reach: t.Reach, PayloadSchema: t.rule.Document()}
		if types := tables[name]; types != nil && len(t.Types) == 0 {
			rule, err := schema.Compile(types, nil, schema.Options{Lenient: t.Lenient})
			if err != nil {
				return nil, fmt.Errorf("topic %s: %w", name, err)
			}
			d.PayloadSchema = rule.Document()
		}
		if t.Description != "" {
			d.Description = &t.Description
		}
		doc.Events = append(doc.Events, d)
	}
	return json.Marshal(doc)
}
