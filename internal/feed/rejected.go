package feed

import (
	"bytes"
	"log/slog"
	"slices"
	"sync"
	"unicode/utf8"

	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/port"
)

const (
	maxRejected     = 1000
	maxRejectedBody = 16 << 10
)

// rejectedList remembers and logs the latest messages that broke a rule. Only the
// follower adds to it, so each is listed once however often it is replayed.
type rejectedList struct {
	logger  *slog.Logger
	logRate *rate.Limiter

	mu       sync.Mutex
	list     []port.Rejected
	unlogged int
}

func newRejectedList(logger *slog.Logger) *rejectedList {
	return &rejectedList{logger: logger, logRate: rate.NewLimiter(1, 50)}
}

func (r *rejectedList) add(m port.Message, why error) {
	end := min(len(m.Body), maxRejectedBody)
	for end < len(m.Body) && end > maxRejectedBody-utf8.UTFMax && !utf8.RuneStart(m.Body[end]) {
		end-- // so that no character is cut in half
	}
	rejected := port.Rejected{ID: m.ID, NATSSubject: m.NATSSubject, Reason: why.Error(), Body: bytes.Clone(m.Body[:end])}

	r.mu.Lock()
	if len(r.list) == maxRejected {
		r.list[0] = port.Rejected{}
		r.list = r.list[1:]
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
func (r *rejectedList) forget(has func(id uint64) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list = slices.DeleteFunc(r.list, func(m port.Rejected) bool { return has(m.ID) })
}

func (r *rejectedList) newestFirst() []port.Rejected {
	r.mu.Lock()
	defer r.mu.Unlock()
	list := slices.Clone(r.list)
	slices.Reverse(list)
	return list
}
