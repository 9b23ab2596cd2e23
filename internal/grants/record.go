package grants

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
)

// version is that of the stored format, which docs/formats.md describes. Every
// later release must go on reading it.
const version = 1

// The kinds of record.
const (
	opGrant  = "grant"
	opRevoke = "revoke"
)

// record is the body of one stored message.
type record struct {
	Version  int       `json:"v"`
	Op       string    `json:"op"`
	Identity string    `json:"identity"`
	Topic    string    `json:"topic,omitzero"`
	Subject  string    `json:"subject,omitzero"`
	At       time.Time `json:"at"`
	// Restored marks a revocation that vanished and was written back, so that grants
	// made after it may be stored before it.
	Restored bool `json:"restored,omitzero"`
}

// scope is an identity's access to one topic, or with no topic the identity itself.
type scope struct{ identity, topic string }

// key is what a record is about. The store holds the latest record of each key.
type key struct {
	scope
	subject string
}

func (r record) key() key { return key{scope{r.Identity, r.Topic}, r.Subject} }

func (k key) record(op string, at time.Time) record {
	return record{Version: version, Op: op, Identity: k.identity, Topic: k.topic, Subject: k.subject, At: at}
}

// token names the key in a NATS subject. Neither a topic nor a subject can hold a
// line feed, so no two keys share their text.
func (k key) token() string { return digest(k.topic + "\n" + k.subject + "\n" + k.identity) }

// digest turns any text into a single literal token of a NATS subject.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

var errNewerFormat = errors.New("it was written by a newer jetbridge; upgrade this one")

// decode reads the record stored under a subject's last token.
func decode(token string, body []byte) (record, error) {
	// The version is read alone, as a later one may change any other member.
	var head struct {
		Version int `json:"v"`
	}
	if json.Unmarshal(body, &head) == nil && head.Version > version {
		return record{}, errNewerFormat
	}
	var r record
	switch err := json.Unmarshal(body, &r); {
	case err != nil:
		return record{}, errors.New("it is not a JSON record")
	case r.Version != version || r.At.IsZero() || r.Op != opRevoke && (r.Op != opGrant || r.Topic == ""):
		return record{}, fmt.Errorf("it is not a grant or a revocation of version %d", version)
	case r.key().token() != token:
		return record{}, errors.New("it is stored under another record's subject")
	}
	return r, nil
}
