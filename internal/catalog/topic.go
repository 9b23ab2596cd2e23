package catalog

import (
	"fmt"
	"slices"

	"github.com/jetbridge/jetbridge/internal/port"
	"github.com/jetbridge/jetbridge/internal/schema"
)

// Reach says who may read a topic. Package access applies it.
type Reach string

// The reaches. Package bridge describes them.
const (
	Principal Reach = "principal"
	Published Reach = "published"
	Consented Reach = "consented"
	Role      Reach = "role"
)

// Topic is a declared topic. Package bridge describes the fields that its own Topic shares.
type Topic struct {
	Name, Description string
	// Stream names the stream that holds the topic's messages.
	Stream         string
	NATSSubject    string
	Reach          Reach
	OwnedBySubject bool
	Roles          []string
	Types          map[string][]byte
	PayloadSchema  []byte
	Lenient        bool
	IgnoreFormats  bool
	// State is true if the bridge keeps the topic's state.
	State bool
	// Presence is true if the bridges write who is subscribed. [New] then sets State and Types.
	Presence bool
	// Wildcards is true if a subject that is read, granted or revoked may be a pattern.
	Wildcards bool

	rule *schema.Rule
}

// NeedsAudience reports whether only the identities that an event names may read it.
func (t *Topic) NeedsAudience() bool { return t.Reach == Principal && !t.OwnedBySubject }

// Filter returns the filter that a subject stands for on this topic. It is a pattern only
// if the topic allows wildcards, and the subject is a valid pattern.
func (t *Topic) Filter(subject string) port.Filter {
	pattern := t.Wildcards && port.HasWildcard(subject) && port.CheckPattern(subject) == nil
	return port.Filter{Topic: t.Name, Subject: subject, Pattern: pattern}
}

// Problems ranges over the rules that the declaration breaks. Each comes as the key
// of the setting at fault, and the rest of a sentence about that key.
func (t *Topic) Problems(yield func(key, problem string) bool) {
	const replaces = "does not go with payload_schema, which replaces the State Protocol; remove one of them"
	nameErr, rootErr := port.CheckTopic(t.Name), port.CheckRoot(t.NATSSubject)
	for _, rule := range []struct {
		broken       bool
		key, problem string
	}{
		{nameErr != nil, "name", fmt.Sprintf("is not valid: %v", nameErr)},
		{t.NATSSubject != "" && rootErr != nil, "nats_subject", fmt.Sprintf("must be a literal NATS subject such as ORDERS or shop.orders, but %v", rootErr)},
		{
			!slices.Contains([]Reach{Principal, Published, Consented, Role}, t.Reach), "reach",
			fmt.Sprintf("must be principal, published, consented or role, not %.60q", t.Reach),
		},
		{t.OwnedBySubject && t.Reach != Principal, "owner", "goes only with reach: principal; remove one of them, as no other topic is owned by subject"},
		{t.OwnedBySubject && t.Wildcards, "wildcards", "does not go with owner: subject, where each identity reads only its own subject; remove one of them"},
		{t.Reach == Role && len(t.Roles) == 0, "reach", "is role, which needs roles, such as [staff]"},
		{t.Reach != Role && len(t.Roles) > 0, "roles", "goes only with reach: role; set that, or remove roles"},
		{slices.Contains(t.Roles, ""), "roles", "has an empty role; remove it"},
		{len(t.PayloadSchema) > 0 && len(t.Types) > 0, "types", replaces},
		{len(t.PayloadSchema) > 0 && t.State, "state", replaces},
		{len(t.PayloadSchema) > 0 && t.Lenient, "lenient", replaces},
		{
			t.Presence && (len(t.Types) > 0 || len(t.PayloadSchema) > 0 || t.Lenient), "presence",
			"does not go with types, payload_schema or lenient, as the bridge writes the topic's messages; remove them",
		},
		{
			t.Presence && t.NeedsAudience(), "presence",
			"does not go with owner: header (the default), as all readers of a subject see who is present; set owner: subject, or another reach",
		},
		{
			t.State && t.NeedsAudience(), "state",
			"does not go with owner: header (the default), as all readers of a subject share its state; set owner: subject, or another reach",
		},
	} {
		if rule.broken && !yield(rule.key, rule.problem) {
			return
		}
	}
}
