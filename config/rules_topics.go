package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/catalog/schema"
)

// BridgeTopics returns the topics of valid settings as a bridge takes them, with their schemas compiled.
func (c *Config) BridgeTopics() []bridge.Topic {
	topics := make([]bridge.Topic, len(c.Topics))
	for i, t := range c.Topics {
		topics[i] = c.bridgeTopic(t)
	}
	return topics
}

func (c *Config) bridgeTopic(t Topic) bridge.Topic {
	var rows *catalog.Rows
	if t.Table != nil && t.Owner != "subject" { // With owner: subject, the subject is an identity, which is not percent-encoded.
		rows = &catalog.Rows{SubjectColumns: t.Table.Subject}
	}
	return bridge.Topic{
		Name:           t.Name,
		Description:    t.Description,
		Stream:         c.StreamOf(t),
		NATSSubject:    t.NATSSubject,
		Reach:          bridge.Reach(t.Reach),
		OwnedBySubject: t.Owner == "subject",
		Roles:          t.Roles,
		Types:          t.Types,
		PayloadSchema:  t.PayloadSchema,
		Wildcards:      t.Wildcards,
		Lenient:        t.Lenient,
		IgnoreFormats:  t.Formats != nil && !*t.Formats,
		State:          t.State,
		Presence:       t.Presence,
		Rows:           rows,
		Compiled:       c.compiled[t.Name],
	}
}

// StreamOf returns the name of a topic's stream.
func (c *Config) StreamOf(t Topic) string { return cmp.Or(t.Stream, c.Stream.Name) }

func (l *loader) checkTopics() {
	a := l.cfg.Auth
	onlyAnonymous := a.Anonymous && cmp.Or(a.JWT.Secret, a.JWT.PublicKeyFile, a.JWT.JWKSURL, a.Callback.URL) == ""
	l.cfg.Topics = slices.Clone(l.cfg.Topics)
	declared := map[string]bool{}
	for i := range l.cfg.Topics {
		t, key := &l.cfg.Topics[i], fmt.Sprintf("topics[%d]", i)
		l.require(t.Name != "", key, "needs a name")
		l.require(!declared[t.Name], key+".name", "declares %s a second time; keep one", t.Name)
		declared[t.Name] = true

		l.checkTopic(t, key)
		if onlyAnonymous && t.Presence {
			l.warn(key, "(%s) has presence, but anonymous callers only watch; add auth.jwt or auth.callback", t.Name)
		}
		if onlyAnonymous && t.Reach != "published" {
			l.warn(key, "(%s) has no possible reader: its reach is %s, and all callers are anonymous; set reach: published, or add auth.jwt or auth.callback", t.Name, t.Reach)
		}
	}
	l.compileSchemas()
}

func (l *loader) checkTopic(t *Topic, key string) {
	if t.Reach = cmp.Or(t.Reach, "principal"); t.Reach == "principal" {
		t.Owner = cmp.Or(t.Owner, "header")
		l.require(t.Owner == "header" || t.Owner == "subject", key+".owner", "must be header or subject")
	} else {
		l.require(t.Owner == "", key+".owner", "goes only with reach: principal; remove one of them")
	}
	l.require(!t.Presence || t.Table == nil, key+".presence", "does not go with table, as the bridge writes the topic's messages; remove one of them")
	// Empty but not nil may mean that a program failed to load its schemas. It must not then accept every message.
	l.require(t.Types == nil || len(t.Types) > 0, key+".types", noTypes)
	l.require(t.PayloadSchema == nil || len(t.PayloadSchema) > 0, key+".payload_schema", "has no schema; {} accepts anything")
	for _, name := range slices.Sorted(maps.Keys(t.Types)) {
		l.require(name != "", key+".types", "has a type with no name")
		l.require(len(t.Types[name]) > 0, key+".types."+name, "has no schema; {} accepts anything")
	}
	topic := l.cfg.bridgeTopic(*t)
	for field, problem := range topic.Problems {
		l.require(false, key+"."+field, "%s", problem)
	}
}

func (l *loader) compileSchemas() {
	compiled := map[string]catalog.Compiled{}
	for i, t := range l.cfg.BridgeTopics() {
		if l.err != nil {
			return
		}
		if err := t.Compile(); err != nil {
			key := fmt.Sprintf("topics[%d]", i)
			l.blameSchema(t, key)
			// Only the first error is kept, so this one shows if no single schema is to blame.
			l.require(false, key, "(%s) cannot use its schemas: %v", t.Name, err)
		}
		compiled[t.Name] = t.Compiled
	}
	l.cfg.compiled = compiled
}

// blameSchema finds the schema that keeps a topic from compiling, so that the error has its line.
func (l *loader) blameSchema(t bridge.Topic, key string) {
	schemas := map[string][]byte{}
	for name, doc := range t.Types {
		schemas[key+".types."+name] = doc
	}
	if len(t.PayloadSchema) > 0 {
		schemas[key+".payload_schema"] = t.PayloadSchema
	}
	for _, key := range slices.Sorted(maps.Keys(schemas)) {
		err := schema.CheckSchema(schemas[key])
		l.require(err == nil, key, "(topic %s) cannot use its schema: %v", t.Name, err)
	}
}
