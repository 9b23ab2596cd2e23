package natsio

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Message is a stored message.
type Message struct {
	Checkpoint
	Subject string
	Header  nats.Header
	// BadHeader is true if the message has a header block that cannot be parsed.
	BadHeader bool
	Body      []byte
}

// getRequest is the body of a Direct Get, and of a read from the leader.
type getRequest struct {
	Seq      uint64 `json:"seq,omitzero"`
	NextFor  string `json:"next_by_subj,omitzero"`
	LastFor  string `json:"last_by_subj,omitzero"`
	Batch    int    `json:"batch,omitzero"`
	MaxBytes int    `json:"max_bytes,omitzero"`
}

func (r getRequest) encode() []byte {
	body, _ := json.Marshal(r, jsontext.AllowInvalidUTF8(true)) // It holds only numbers and strings.
	return body
}

// Next asks the leader for the first message at or after a sequence. A filter, unless
// empty, is a subject or a pattern that the message must match.
//
// A deposed leader may answer too. Before relying on "not found", check with
// [Stream.Info] that the leader is trusted.
func (s *Stream) Next(ctx context.Context, seq uint64, filter string) (_ Message, found bool, err error) {
	info, err := s.RecentInfo(ctx)
	if err != nil {
		return Message{}, false, err
	}
	request := getRequest{Seq: seq, NextFor: cmp.Or(filter, ">")}
	if info.Config.AllowDirect && s.isRemote(info) && s.largestReply(info) > s.js.Conn().MaxPayload() {
		return s.nextOverLeaf(ctx, request)
	}
	return s.askLeader(ctx, request)
}

// Last is like [Stream.Next], but asks for the newest message that matches filter.
// It is only for messages below three quarters of max_payload; leaf.go says why.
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
		err = json.Unmarshal(reply.Data, &answer, json.MatchCaseInsensitiveNames(true), jsontext.AllowInvalidUTF8(true))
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
