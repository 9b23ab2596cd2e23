package natsio

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// directTimeout is how long [Stream.Batch] waits for a silent replica.
const directTimeout = time.Second

// Message is a stored message.
type Message struct {
	Checkpoint
	Subject string
	Header  nats.Header
	// BadHeader is true if the message has a header block that cannot be parsed.
	BadHeader bool
	Body      []byte
}

// getRequest is the body of both kinds of read.
type getRequest struct {
	Seq      uint64 `json:"seq,omitzero"`
	NextFor  string `json:"next_by_subj,omitzero"`
	LastFor  string `json:"last_by_subj,omitzero"`
	Batch    int    `json:"batch,omitzero"`
	MaxBytes int    `json:"max_bytes,omitzero"`
}

func (r getRequest) encode() []byte {
	body, _ := json.Marshal(r) // It holds only numbers and strings.
	return body
}

// Next asks the leader for the first message at or after a sequence. A filter, unless
// empty, is a subject or a pattern that the message must match.
//
// A deposed leader may answer too. Before relying on "not found", check with
// [Stream.Info] that the leader is trusted.
func (s *Stream) Next(ctx context.Context, seq uint64, filter string) (_ Message, found bool, err error) {
	return s.askLeader(ctx, getRequest{Seq: seq, NextFor: cmp.Or(filter, ">")})
}

// Last is like [Stream.Next], but asks for the newest message that matches filter.
func (s *Stream) Last(ctx context.Context, filter string) (_ Message, found bool, err error) {
	return s.askLeader(ctx, getRequest{LastFor: filter})
}

// askLeader does not use the client library, which would send the request to any replica.
func (s *Stream) askLeader(ctx context.Context, request getRequest) (_ Message, found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	var answer struct {
		Error   *jetstream.APIError
		Message struct {
			Subject    string
			Seq        uint64
			Hdrs, Data []byte
			Time       time.Time
		}
	}
	reply, err := s.js.Conn().RequestWithContext(ctx, s.API("STREAM.MSG.GET"), request.encode())
	if err == nil {
		err = json.Unmarshal(reply.Data, &answer)
	}
	if answer.Error != nil {
		err = answer.Error
	}
	if ErrorCode(err) == jetstream.JSErrCodeMessageNotFound {
		return Message{}, false, nil
	}
	if err != nil {
		return Message{}, false, fmt.Errorf("read from the leader of stream %s: %w", s.name, err)
	}
	stored := answer.Message
	m := Message{Checkpoint: Checkpoint{stored.Seq, stored.Time}, Subject: stored.Subject, Body: stored.Data}
	if len(stored.Hdrs) > 0 {
		m.Header, err = nats.DecodeHeadersMsg(stored.Hdrs)
		m.BadHeader = err != nil
	}
	return m, true, nil
}

// Query selects the messages of a [Stream.Batch].
type Query struct {
	// From is the first sequence to consider.
	From uint64
	// Filter, unless empty, is a subject or a pattern that the messages must match.
	Filter string
	// The batch ends after Count messages, or with the message that reaches MaxBytes.
	Count, MaxBytes int
}

// Batch reads by Direct Get, which any replica may answer. That replica may be behind
// or silent, so a short or empty batch does not show that no more messages follow.
func (s *Stream) Batch(ctx context.Context, q Query) ([]Message, error) {
	// A synchronous subscription would take a stored Status header for the server's.
	nc, replies := s.js.Conn(), make(chan *nats.Msg, q.Count+1)
	sub, err := nc.ChanSubscribe(nc.NewInbox(), replies)
	if err != nil {
		return nil, err
	}
	defer sub.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	request := getRequest{Seq: q.From, NextFor: q.Filter, Batch: q.Count, MaxBytes: q.MaxBytes}
	if err := nc.PublishRequest(s.API("DIRECT.GET"), sub.Subject, request.encode()); err != nil {
		return nil, err
	}
	silence := time.NewTimer(directTimeout)
	defer silence.Stop()
	var messages []Message
	for len(messages) < q.Count {
		select {
		case reply := <-replies:
			m, ok := directMessage(reply)
			if !ok {
				return messages, nil
			}
			messages = append(messages, m)
			silence.Reset(directTimeout)
		case <-silence.C:
			return messages, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return messages, nil
}

// directMessage recovers the stored message from a reply, unless the reply is a status.
// The server appends its headers to the producer's, who may have used the same names,
// so the last value of each is the server's.
func directMessage(reply *nats.Msg) (_ Message, ok bool) {
	take := func(name string) string {
		values := reply.Header[name]
		if len(values) == 0 {
			return ""
		}
		if reply.Header[name] = values[:len(values)-1]; len(values) == 1 {
			delete(reply.Header, name)
		}
		return values[len(values)-1]
	}
	take("Nats-Stream")
	take("Nats-Num-Pending")
	take("Nats-Last-Sequence")
	subject := strings.Clone(take("Nats-Subject"))
	seq, errSeq := strconv.ParseUint(take("Nats-Sequence"), 10, 64)
	stored, errTime := time.Parse(time.RFC3339Nano, take("Nats-Time-Stamp"))
	return Message{Checkpoint: Checkpoint{seq, stored}, Subject: subject, Header: reply.Header, Body: reply.Data}, errSeq == nil && errTime == nil
}
