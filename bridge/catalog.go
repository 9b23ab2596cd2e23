package bridge

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jetbridge/jetbridge/internal/port"
	"github.com/jetbridge/jetbridge/internal/schema"
)

// catalog holds the declared topics and the rules for their messages.
type catalog struct {
	topics             map[string]*topic
	document           []byte
	maxBytes, maxDepth int
}

type topic struct {
	Topic
	rule       *schema.Rule
	keepsState bool
}

// needsAudience reports whether only the identities that an event names may read it.
func (t *topic) needsAudience() bool { return t.Reach == Principal && !t.OwnedBySubject }

func newCatalog(opts Options) (*catalog, error) {
	if len(opts.Topics) == 0 {
		return nil, errors.New("a bridge needs at least one topic")
	}
	c := &catalog{topics: map[string]*topic{}, maxBytes: opts.MaxEventBytes, maxDepth: opts.MaxEventDepth}
	for _, declared := range opts.Topics {
		if err := port.CheckTopic(declared.Name); err != nil {
			return nil, err
		}
		if c.topics[declared.Name] != nil {
			return nil, fmt.Errorf("topic %s is declared twice", declared.Name)
		}
		t, err := newTopic(declared)
		if err != nil {
			return nil, fmt.Errorf("topic %s: %w", declared.Name, err)
		}
		c.topics[t.Name] = t
	}
	var err error
	c.document, err = c.describe()
	return c, err
}

func newTopic(t Topic) (*topic, error) {
	t.Reach = cmp.Or(t.Reach, Principal)
	t.Roles = slices.Clone(t.Roles)
	switch {
	case !slices.Contains([]Reach{Principal, Published, Consented, Role}, t.Reach):
		return nil, fmt.Errorf("the reach %q is not principal, published, consented or role", t.Reach)
	case t.OwnedBySubject && t.Reach != Principal:
		return nil, errors.New("only a principal topic can be owned by subject")
	case (t.Reach == Role) != (len(t.Roles) > 0):
		return nil, errors.New("a role topic needs roles, and no other topic has them")
	case slices.Contains(t.Roles, ""):
		return nil, errors.New("a role cannot be empty")
	}
	rule, err := schema.Compile(t.Types, t.PayloadSchema)
	return &topic{Topic: t, rule: rule}, err
}

func (c *catalog) names() []string { return slices.Sorted(maps.Keys(c.topics)) }

// find returns the topic that a client or producer named, with its subject if not empty.
func (c *catalog) find(name, subject string) (*topic, error) {
	t := c.topics[name]
	if t == nil {
		hint := ""
		if i := strings.IndexAny(name, ".:/"); i > 0 && c.topics[name[:i]] != nil {
			hint = "; a subject follows / in a path and : in ?topic="
		}
		return nil, port.Refuse(port.UnknownTopic, "there is no topic %.60q%s", name, hint)
	}
	if subject != "" {
		if err := port.CheckSubject(subject); err != nil {
			return nil, port.Refuse(port.Invalid, "%s", err)
		}
	}
	return t, nil
}

// describe renders the catalog in the form that the Kiosk protocol gives it.
func (c *catalog) describe() ([]byte, error) {
	type described struct {
		Name          string          `json:"name"`
		Description   *string         `json:"description"`
		Reach         Reach           `json:"reach"`
		PayloadSchema json.RawMessage `json:"payload_schema"`
	}
	doc := struct {
		Queries [0]any      `json:"queries"`
		Actions [0]any      `json:"actions"`
		Events  []described `json:"events"`
	}{}
	for _, name := range c.names() {
		t := c.topics[name]
		d := described{Name: name, Reach: t.Reach, PayloadSchema: t.rule.Document()}
		if t.Description != "" {
			d.Description = &t.Description
		}
		doc.Events = append(doc.Events, d)
	}
	return json.Marshal(doc)
}
