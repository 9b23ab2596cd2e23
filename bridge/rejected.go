package bridge

import (
	"bytes"
	"log/slog"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/event"
)

const (
	maxRejected     = 1000
	maxRejectedBody = 16 << 10
)

// RejectedMessage is a message that broke a rule.
type RejectedMessage struct {
	ID          uint64
	NATSSubject string
	Stored      time.Time
	Reason      string
	Body        []byte // in a list, at most the first 16 KiB
	BodyBytes   int    // the size of the whole body
}

// rejectedList remembers and logs the latest messages that broke a rule. Only the
// follower adds to it, so each is listed once however often it is replayed.
type rejectedList struct {
	logger  *slog.Logger
	logRate *rate.Limiter
	// searching holds a value while the stream is searched for older rejected messages.
	searching chan struct{}

	mu         sync.Mutex
	list       []RejectedMessage
	overflowed bool // whether messages were ever dropped to make room
	unlogged   int  // messages that logRate kept out of the log since the last line; only the follower uses it
}

func newRejectedList(logger *slog.Logger) *rejectedList {
	return &rejectedList{logger: logger, logRate: rate.NewLimiter(1, 50), searching: make(chan struct{}, 1)}
}

// describeRejected keeps only the start of the message's body.
func describeRejected(m event.Message, why error) RejectedMessage {
	end := min(len(m.Body), maxRejectedBody)
	for end < len(m.Body) && end > maxRejectedBody-utf8.UTFMax && !utf8.RuneStart(m.Body[end]) {
		end-- // so that no character is cut in half
	}
	return RejectedMessage{ID: m.ID, NATSSubject: m.NATSSubject, Stored: m.Stored, Reason: why.Error(), Body: bytes.Clone(m.Body[:end]), BodyBytes: len(m.Body)}
}

func (r *rejectedList) add(m event.Message, why error) {
	rejected := describeRejected(m, why)

	r.mu.Lock()
	if len(r.list) == maxRejected {
		r.list[0] = RejectedMessage{}
		r.list, r.overflowed = r.list[1:], true
	}
	r.list = append(r.list, rejected)
	r.mu.Unlock()

	if !r.logRate.Allow() {
		r.unlogged++
		return
	}
	args := []any{"id", m.ID, "nats_subject", m.NATSSubject, "reason", rejected.Reason}
	if r.unlogged > 0 {
		args = append(args, "others_not_logged", r.unlogged)
		r.unlogged = 0
	}
	r.logger.Warn("rejected a message", args...)
}

// forget drops the messages with certain ids.
func (r *rejectedList) forget(drop func(id uint64) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list = slices.DeleteFunc(r.list, func(m RejectedMessage) bool { return drop(m.ID) })
}

func (r *rejectedList) reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list, r.overflowed = nil, false
}

func (r *rejectedList) newestFirst() []RejectedMessage {
	r.mu.Lock()
	defer r.mu.Unlock()
	list := slices.Clone(r.list)
	slices.Reverse(list)
	return list
}

// completeFrom returns the id from which the list lacks nothing, given the first id that the follower read.
func (r *rejectedList) completeFrom(firstRead uint64) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.list) > 0 && r.overflowed {
		return r.list[0].ID
	}
	return firstRead
}
