package postgres

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/internal/catalog/schema"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
)

const (
	// emptyKey stands for a primary key that is empty, which no message can name.
	emptyKey = "(empty)"
	// A key longer than shortKeyBytes is checked with canName. maxNameBytes is a little below what the state keeps of a lost entity's type and key.
	shortKeyBytes, maxNameBytes = 64, 4000
	// parkedReason is the only reason that the stream is given for a parked row, as the real one may quote the row's data.
	parkedReason = "a row was parked; see jetbridge.parked"
)

var hashSeed = maphash.MakeSeed()

// entity names a value in a topic's state. kind is its type in the State Protocol.
type entity struct{ subject, kind, key string }

// row is a row of a table, as its topic should have it.
type row struct {
	// kind is the entity's type.
	kind, key string
	// subjects is sorted. It is empty if table.where leaves the row out, or if no subject can be made.
	subjects []string
	// subjectValues holds the values that the subjects were made from.
	subjectValues []string
	value         []byte
	// hash is that of value, or lostHash if the row was unfit before its message was checked.
	hash uint64
	// large is the mirror's copy of a value of largeValueBytes or more, which all the row's subjects share.
	large string
	// asInsert and asUpdate are made when they are first needed.
	asInsert, asUpdate []byte
	// unfit, unless nil, is why the row cannot be published.
	unfit error
}

func (r *row) entityAt(subject string) entity { return entity{subject, r.kind, r.key} }

func (s *session) rowOf(t *Topic, table *table, in rendered) *row {
	r := &row{kind: table.Name, key: in.key, subjectValues: in.subject, value: compact(in.value)}
	if r.key == "" {
		r.key, in.err = emptyKey, errors.New("the primary key is empty")
	} else if len(r.key) > shortKeyBytes && !s.canName(t, r.entityAt("")) {
		r.key, in.err = fmt.Sprintf("(long %.16x)", sha256.Sum256([]byte(r.key))), errors.New("the primary key is too long for a message")
	}
	if !in.matches {
		return r
	}
	if r.subjects, r.unfit = t.subjectsOf(in.subject); len(r.subjects) > 0 {
		r.unfit = in.err
	}
	if r.hash = maphash.Bytes(hashSeed, r.value); r.unfit != nil {
		r.hash = lostHash
	}
	return r
}

// canName reports whether an entity's type and key are short enough for its delete and its loss to fit in a message, and for the state to keep them whole.
func (s *session) canName(t *Topic, e entity) bool {
	limit := s.relay.opts.MaxEventBytes
	return len(e.kind)+len(e.key) <= maxNameBytes && s.writer.checkSize(t.entityLossMark(e, parkedReason), limit) == nil &&
		s.writer.checkSize(message{body: changeBody(e, nil, schema.OpDelete, math.MaxUint64)}, limit) == nil
}

// compact removes the space that Postgres writes after each colon and comma of a jsonb. The topic's check validates the result.
func compact(text []byte) []byte {
	out := make([]byte, 0, len(text))
	inString, escaped := false, false
	for _, c := range text {
		switch {
		case escaped:
			escaped = false
		case c == '\\':
			escaped = true
		case c == '"':
			inString = !inString
		case c == ' ' && !inString:
			continue
		}
		out = append(out, c)
	}
	return out
}

// subjectsOf returns a row's subject, or one for each of its readers.
func (t *Topic) subjectsOf(values []string) (subjects []string, err error) {
	token := subject.EscapeToken
	if t.OwnedBySubject {
		token = func(identity string) string { return identity }
	}
	if t.Table != nil && len(t.Table.Readers) > 0 {
		for _, identity := range values {
			if subj := token(identity); subject.Check(subj) == nil { // Nobody can subscribe to an invalid subject.
				subjects = append(subjects, subj)
			}
		}
		slices.Sort(subjects)
		return slices.Compact(subjects), nil
	}
	if len(values) == 0 {
		return []string{""}, nil
	}
	if i := slices.Index(values, ""); i >= 0 {
		if t.Table != nil && len(t.Table.Subject) == len(values) {
			return nil, fmt.Errorf("the subject column %s is null or empty", t.Table.Subject[i])
		}
		return nil, errors.New("a subject column is null or empty")
	}
	subj := joinEach(values, ".", token)
	if err := subject.Check(subj); err != nil {
		return nil, err
	}
	return []string{subj}, nil
}

// changeBody is a State Protocol change. value is nil for a delete.
func changeBody(e entity, value []byte, operation string, txid uint64) []byte {
	b := append(make([]byte, 0, len(e.kind)+len(e.key)+len(value)+96), `{"type":`...)
	b, _ = jsontext.AppendQuote(b, e.kind) // It fails only on bad UTF-8, which Postgres does not send.
	b, _ = jsontext.AppendQuote(append(b, `,"key":`...), e.key)
	if value != nil {
		b = append(append(b, `,"value":`...), value...)
	}
	b = append(append(append(b, `,"headers":{"operation":"`...), operation...), `","txid":"`...)
	return append(strconv.AppendUint(b, txid, 10), `"}}`...)
}

func (t *Topic) message(subj string, header nats.Header, body []byte) message {
	if subj == "" {
		return message{subject: t.NATSSubject, header: header, body: body}
	}
	return message{subject: t.NATSSubject + "." + subj, header: header, body: body}
}

// lossMark returns the mark for a loss on a subject, or on the whole topic if subj is empty.
func (t *Topic) lossMark(subj, reason string) message {
	return t.message(subj, nats.Header{event.LostHeader: {printable(reason)}}, nil)
}

func (t *Topic) entityLossMark(e entity, reason string) message {
	mark := t.lossMark(e.subject, reason)
	mark.header.Set(event.EntityHeader, event.EntityValue(e.kind, e.key))
	return mark
}

// printable returns text that fits in a header, and in a database of any encoding.
func printable(text string) string {
	const maxBytes = 1000
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, text[:min(len(text), maxBytes)])
}

// check returns why a message can never be published, if so.
func (s *session) check(t *Topic, subj string, m message) error {
	if err := s.writer.checkSize(m, s.relay.opts.MaxEventBytes); err != nil {
		return err
	}
	return s.relay.opts.Check(t.Name, subj, m.header, m.body)
}

// flagIfUnfit sets a row's unfit if the topic would refuse it.
func (s *session) flagIfUnfit(t *Topic, r *row, txid uint64) {
	if r.unfit == nil && len(r.subjects) > 0 {
		r.unfit = s.check(t, r.subjects[0], message{body: r.body(false, txid)})
	}
}

// put returns the message for one of a row's subjects: the row, or its loss if it is unfit. It updates the mirror too. Call flagIfUnfit first.
// exists says that the topic already has the entity, which makes the message an update.
func (s *session) put(t *followedTopic, r *row, subj string, exists bool, txid uint64) message {
	e := r.entityAt(subj)
	t.touch(e)
	if r.unfit != nil {
		t.mirror.set(e, lostHash, "")
		return t.entityLossMark(e, parkedReason)
	}
	if t.mirror != nil && r.large == "" && len(r.value) >= largeValueBytes {
		r.large = string(r.value)
	}
	t.mirror.set(e, r.hash, r.large)
	return t.message(subj, nil, r.body(exists, txid))
}

// body returns the row as an insert or an update, which all its subjects share.
func (r *row) body(isUpdate bool, txid uint64) []byte {
	body, operation := &r.asInsert, schema.OpInsert
	if isUpdate {
		body, operation = &r.asUpdate, schema.OpUpdate
	}
	if *body == nil {
		*body = changeBody(r.entityAt(""), r.value, operation, txid)
	}
	return *body
}

func (t *followedTopic) delete(e entity, txid uint64) message {
	t.touch(e)
	t.mirror.remove(e)
	return t.message(e.subject, nil, changeBody(e, nil, schema.OpDelete, txid))
}
