package relay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/internal/outbox"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// subjectError says that a row has no valid subject.
type subjectError struct{ error }

// subjectOf returns a row's subject, which is empty for the topic itself.
func (t *Topic) subjectOf(row outbox.Row) (string, error) {
	if row.Kind == outbox.Message || row.Kind == outbox.Control {
		return validSubject(strings.Join(row.Subject, "."))
	}
	return t.subjectOfColumns(row.Subject)
}

func (t *Topic) subjectOfColumns(values []string) (string, error) {
	tokens := make([]string, len(values))
	for i, value := range values {
		switch {
		case value == "" && t.Table != nil && len(t.Table.Subject) == len(values):
			return "", subjectError{fmt.Errorf("the subject column %s is null or empty", t.Table.Subject[i])}
		case value == "":
			return "", subjectError{errors.New("a subject column is null or empty")}
		case t.OwnedBySubject:
			tokens[i] = value
		default:
			tokens[i] = subject.EscapeToken(value)
		}
	}
	return validSubject(strings.Join(tokens, "."))
}

func validSubject(subj string) (string, error) {
	if err := subject.Check(subj); subj != "" && err != nil {
		return "", subjectError{err}
	}
	return subj, nil
}

func (t *Topic) message(subj string, row outbox.Row) *nats.Msg {
	msg := &nats.Msg{Subject: t.NATSSubject, Header: nats.Header{}, Data: row.Body}
	if subj != "" {
		msg.Subject += "." + subj
	}
	// Postgres writes a space after each colon and comma.
	if compact := bytes.NewBuffer(make([]byte, 0, len(row.Body))); json.Compact(compact, row.Body) == nil {
		msg.Data = compact.Bytes()
	}
	if row.Audience != nil {
		identities := make([]string, len(row.Audience))
		for i, identity := range row.Audience {
			identities[i] = subject.EscapeToken(identity)
		}
		msg.Header.Set("Jetbridge-Audience", strings.Join(identities, ","))
	}
	return msg
}

// validMessage returns a row's message, or why it can never be published.
func (l *lane) validMessage(row outbox.Row) (*nats.Msg, error) {
	topic := l.byName[row.Topic]
	subject, err := topic.subjectOf(row)
	if err != nil {
		return nil, err
	}
	if row.Size > l.opts.MaxEventBytes {
		return nil, fmt.Errorf("the message is %d bytes, over limits.max_event_bytes (%d)", row.Size, l.opts.MaxEventBytes)
	}
	msg := topic.message(subject, row)
	if size := l.sender.sizeAsSent(msg); size > l.opts.MaxEventBytes {
		return nil, fmt.Errorf("the message is %d bytes with its headers, over limits.max_event_bytes (%d)", size, l.opts.MaxEventBytes)
	}
	if err := l.sender.checkSize(msg); err != nil {
		return nil, err
	}
	return msg, l.stream.Check(topic.Name, subject, msg.Header, msg.Data)
}

// mayBeControl is true for every reset and snapshot marker from jetbridge.publish, and for few other
// rows. Postgres has parsed the message as jsonb, so the name has no other spelling.
func (t *Topic) mayBeControl(row outbox.Row) bool {
	return t.KeepsState && row.Kind == outbox.Message && bytes.Contains(row.Body, []byte(`"control":`))
}

// lossOf returns the reason to park a row with, or nothing if no subscriber misses the
// row: nothing was ever published to a subject that is not valid, so there is nothing to remove.
func lossOf(row outbox.Row, err error) string {
	if _, noSubject := errors.AsType[subjectError](err); noSubject && row.Kind == outbox.Delete || row.Kind == outbox.Control {
		return ""
	}
	return err.Error()
}
