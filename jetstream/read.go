package jetstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/port"
)

const (
	pageMessages = 1024
	pageBytes    = 256 << 10
	// pageQuestions bounds the questions to the leader for one page.
	pageQuestions = 64
	// directPatience is how long a silent replica is waited for, before the leader is asked.
	directPatience = time.Second
)

// Read takes messages from any replica, as contiguous ids prove themselves. That an
// id is absent only the leader can say: a replica's 404 or end of batch may be lag.
func (l *log) Read(ctx context.Context, after, through uint64) (port.Page, error) {
	offered, err := l.directGet(ctx, after+1, int(min(through-after, pageMessages)))
	if err != nil {
		return port.Page{}, err
	}
	page := port.Page{Through: after}
	for asked := 0; page.Through < through; {
		if len(offered) > 0 && offered[0].ID == page.Through+1 {
			page.Messages = append(page.Messages, offered[0])
			page.Through++
			offered = offered[1:]
			continue
		}
		if page.Through > after && (len(offered) == 0 || asked == pageQuestions) {
			break
		}
		asked++
		next, err := l.confirmedNext(ctx, page.Through+1, through)
		if err != nil {
			return port.Page{}, err
		}
		switch {
		case len(offered) > 0 && offered[0].ID > page.Through && next.ID >= offered[0].ID:
			page.Through = min(offered[0].ID-1, through)
		case next.ID > through:
			page.Through = through
		case strings.ContainsRune(next.NATSSubject, utf8.RuneError) && !next.BadHeader:
			// The leader answers in JSON, which has hidden whether the subject is UTF-8.
			return port.Page{}, errors.New("the replica that answered is behind")
		default:
			page.Messages = append(page.Messages, next)
			page.Through, offered = next.ID, nil
		}
	}
	// The same ids in a stream that replaced this one would be other messages.
	bounds, err := l.Bounds(ctx)
	page.First, page.Last = bounds.First, bounds.Last
	return page, err
}

// confirmedNext returns the first message at or after an id. If there is none up to
// through, the message has only an ID, which is above it.
func (l *log) confirmedNext(ctx context.Context, id, through uint64) (port.Message, error) {
	m, found, err := l.leaderNext(ctx, id)
	if found || err != nil {
		return m, err
	}
	// "Nothing" is also what a deposed leader says of messages that it never got.
	before, err := l.Bounds(ctx)
	if err != nil {
		return m, err
	}
	if m, found, err = l.leaderNext(ctx, id); found || err != nil {
		return m, err
	}
	after, err := l.Bounds(ctx)
	if err == nil && (before.Last < through || after.Term != before.Term) {
		err = errNoLeader
	}
	return port.Message{ID: through + 1}, err
}

// leaderNext asks the leader for the first message at or after an id. The client
// library's GetMsg would use Direct Get, which any replica answers.
func (l *log) leaderNext(ctx context.Context, id uint64) (_ port.Message, found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply, err := l.nc.RequestWithContext(ctx, l.api+"STREAM.MSG.GET."+l.opts.Name, fmt.Appendf(nil, `{"seq":%d,"next_by_subj":">"}`, id))
	if err != nil {
		return port.Message{}, false, fmt.Errorf("ask the leader for message %d: %w", id, err)
	}
	var answer struct {
		Error   *jetstream.APIError
		Message struct {
			Subject    string
			Seq        uint64
			Hdrs, Data []byte
			Time       time.Time
		}
	}
	if err := json.Unmarshal(reply.Data, &answer); err != nil {
		return port.Message{}, false, fmt.Errorf("read the leader's message %d: %w", id, err)
	}
	if answer.Error != nil {
		if answer.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound {
			return port.Message{}, false, nil
		}
		return port.Message{}, false, fmt.Errorf("ask the leader for message %d: %w", id, answer.Error)
	}
	stored := answer.Message
	m := l.message(stored.Seq, stored.Subject, stored.Time, nil, stored.Data)
	if len(stored.Hdrs) > 0 {
		m.Header, err = nats.DecodeHeadersMsg(stored.Hdrs)
		m.BadHeader = err != nil
	}
	return m, true, nil
}

// directGet returns what some replica has from an id on, which may be nothing.
func (l *log) directGet(ctx context.Context, id uint64, count int) ([]port.Message, error) {
	// A channel, as a synchronous subscription takes a stored Status header for the server's.
	replies := make(chan *nats.Msg, count+1)
	inbox := l.nc.NewInbox()
	sub, err := l.nc.ChanSubscribe(inbox, replies)
	if err != nil {
		return nil, err
	}
	defer sub.Unsubscribe() //nolint:errcheck // it fails only on a closed connection
	request := fmt.Appendf(nil, `{"seq":%d,"batch":%d,"max_bytes":%d}`, id, count, pageBytes)
	if err := l.nc.PublishRequest(l.api+"DIRECT.GET."+l.opts.Name, inbox, request); err != nil {
		return nil, err
	}
	silence := time.NewTimer(directPatience)
	defer silence.Stop()
	var messages []port.Message
	for len(messages) < count {
		select {
		case reply := <-replies:
			m, ok := l.directMessage(reply)
			if !ok {
				return messages, nil
			}
			messages = append(messages, m)
			silence.Reset(directPatience)
		case <-silence.C:
			return messages, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return messages, nil
}

// directMessage recovers the stored message from a reply, unless that is a status.
// The server appends its headers to the producer's, who may have used the same
// names, so the last value of each is the server's.
func (l *log) directMessage(reply *nats.Msg) (_ port.Message, ok bool) {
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
	id, errID := strconv.ParseUint(take("Nats-Sequence"), 10, 64)
	stored, errTime := time.Parse(time.RFC3339Nano, take("Nats-Time-Stamp"))
	return l.message(id, subject, stored, reply.Header, reply.Data), errID == nil && errTime == nil
}

func (l *log) message(id uint64, subject string, stored time.Time, header nats.Header, body []byte) port.Message {
	m := port.Message{ID: id, NATSSubject: subject, Stored: stored, Header: header, Body: body}
	if rest, ok := strings.CutPrefix(subject, l.prefix); ok {
		m.Subject = rest
	}
	return m
}
