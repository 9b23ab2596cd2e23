package catalog

import (
	"fmt"
	"slices"

	"github.com/jetbridge/jetbridge/internal/subject"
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

// Topic declares a topic. By default its messages' NATS subjects are the stream's prefix, if there
// is one, then the topic's name, and then the event's subject.
type Topic struct {
	// Name matches ^[a-z][a-z0-9_]*$.
	Name        string
	Description string
	// NATSSubject, if set, stands for the stream's prefix and the topic's name. With
	// "ORDERS", a message on ORDERS.eu.42 has this topic and the subject eu.42.
	NATSSubject string
	// Stream names the stream that holds the topic's messages. Empty means the default one.
	Stream string
	// Reach says who may read. The default is [Principal].
	Reach Reach
	// OwnedBySubject gives each event of a [Principal] topic to the identity that
	// equals its subject, instead of those in its Jetbridge-Audience header.
	OwnedBySubject bool
	// Roles lists the roles that may read a [Role] topic.
	Roles []string
	// Types, unless empty, lists the entity types that State Protocol changes may
	// have, each with the JSON Schema of its value.
	Types map[string][]byte
	// PayloadSchema, if set, is a JSON Schema that replaces the State Protocol.
	PayloadSchema []byte
	// Lenient also accepts the operation upsert, and further members in the "headers" object of a body.
	// The helpers of the npm package @durable-streams/state produce both. Lenient does not go with PayloadSchema.
	Lenient bool
	// IgnoreFormats turns off the validation of "format" in Types and PayloadSchema.
	IgnoreFormats bool
	// Wildcards lets a subject that is read, granted or revoked be a NATS pattern: * is one token,
	// and a final > is one or more. The bridge.Authorizer is then asked about the pattern, and
	// must allow it only if the caller may read all that it can match. Wildcards does not go
	// with OwnedBySubject.
	Wildcards bool
	// State is true if the sidecar keeps the topic's state.
	State bool
	// Presence is true if the sidecar writes who is subscribed. [New] then sets State and Types.
	Presence bool
	// Rows is set if the sidecar publishes a table's rows, under subjects that it encodes.
	Rows *Rows

	// Compiled may be left zero. If it holds the result of an earlier [Topic.Compile], [New] does not compile the same schemas again.
	Compiled
}

// NeedsAudience reports whether only the identities that an event names may read it.
func (t *Topic) NeedsAudience() bool { return t.Reach == Principal && !t.OwnedBySubject }

// Filter returns the filter that a subject stands for on this topic. It is a pattern only
// if the topic allows wildcards, and the subject is a valid pattern.
func (t *Topic) Filter(subj string) subject.Filter {
	pattern := t.Wildcards && subject.HasWildcard(subj) && subject.CheckPattern(subj) == nil
	return subject.Filter{Topic: t.Name, Subject: subj, Pattern: pattern}
}

// Problems is an iterator over the rules that the declaration breaks. It yields the key of the
// setting at fault, such as "roles", and the rest of a sentence that begins with that key.
func (t *Topic) Problems(yield func(key, problem string) bool) {
	const replaces = "does not go with payload_schema, which replaces the State Protocol; remove one of them"
	nameErr, rootErr := subject.CheckTopic(t.Name), subject.CheckRoot(t.NATSSubject)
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
