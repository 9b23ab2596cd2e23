package grants

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// The versions of the stored format, which docs/internals/formats.md describes. Every later release
// must go on reading them. A record has the lowest version that can hold it.
const (
	// literalVersion is for a record with no pattern, and for tombstones and watermarks.
	literalVersion = 1
	// patternVersion is for a record with a pattern. An older bridge, which would take the
	// pattern for a subject, stops at this version.
	patternVersion = 2
)

// The kinds of stored message: the two kinds of record, a tombstone and a watermark.
const (
	opGrant    = "grant"
	opRevoke   = "revoke"
	opErase    = "erase"
	opAccepted = "accepted"
)

// record is the body of one stored message.
type record struct {
	Version  int       `json:"v"`
	Op       string    `json:"op"`
	Identity string    `json:"identity"`
	Topic    string    `json:"topic,omitzero"`
	Subject  string    `json:"subject,omitzero"`
	At       time.Time `json:"at"`
	// Restored is described at [access.Record].
	Restored bool `json:"restored,omitzero"`
}

// encode returns the body of a record's message.
func encode(r access.Record) ([]byte, error) {
	version := literalVersion
	if r.Filter.Pattern {
		version = patternVersion
	}
	return json.Marshal(record{
		Version: version, Op: opOf(r), Identity: r.Identity, Topic: r.Filter.Topic, Subject: r.Filter.Subject, At: r.At, Restored: r.Restored,
	})
}

func opOf(r access.Record) string {
	if r.Revokes {
		return opRevoke
	}
	return opGrant
}

// subjectTokenOf returns the last token of the NATS subject that holds the key's latest record.
// Neither a topic nor a subject can hold a line feed, so no two keys share their text.
func subjectTokenOf(k access.Key) string {
	return digest(k.Filter.Topic + "\n" + k.Filter.Subject + "\n" + k.Identity)
}

// digest turns any text into a single literal token of a NATS subject.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

var errNewerFormat = errors.New("it was written by a newer jetbridge; upgrade this one")

// decode reads the body of a record's message.
func decode(body []byte) (access.Record, error) {
	// The version is read alone, as a later one may change any other field.
	var head struct {
		Version int `json:"v"`
	}
	if json.Unmarshal(body, &head) == nil && head.Version > patternVersion {
		return access.Record{}, errNewerFormat
	}
	var r record
	switch err := json.Unmarshal(body, &r); {
	case err != nil:
		return access.Record{}, errors.New("it is not a JSON record")
	case r.Version < literalVersion || r.At.IsZero() || r.Op != opRevoke && (r.Op != opGrant || r.Topic == ""):
		return access.Record{}, errors.New("it is not a grant or a revocation")
	case subject.HasWildcard(r.Subject) && (r.Version < patternVersion || subject.CheckPattern(r.Subject) != nil):
		return access.Record{}, errors.New("its subject has a wildcard, but is not a valid pattern of version 2")
	}
	k := access.Key{Identity: r.Identity, Filter: subject.Filter{Topic: r.Topic, Subject: r.Subject, Pattern: subject.HasWildcard(r.Subject)}}
	return access.Record{Key: k, Revokes: r.Op == opRevoke, At: r.At, Restored: r.Restored}, nil
}
