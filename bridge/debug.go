package bridge

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

// maxDebugLines may wait to be written. Further ones are dropped and counted.
const maxDebugLines = 4096

// debugLog writes the lines about connections from a goroutine of its own. Most arise under
// a feed's lock, where a slow log would hold up delivery.
type debugLog struct {
	logger  *slog.Logger
	lines   chan *slog.Record
	dropped atomic.Int64
}

func (l *debugLog) enabled() bool { return l.logger.Enabled(context.Background(), slog.LevelDebug) }

// add queues a line about a connection. It does not block.
func (l *debugLog) add(message string, c *Connection, args ...any) {
	line := slog.NewRecord(time.Now(), slog.LevelDebug, message, 0)
	line.Add("identity", c.Identity, "transport", c.Transport, "remote_address", c.RemoteAddress)
	line.Add(args...)
	select {
	case l.lines <- &line:
	default:
		l.dropped.Add(1)
	}
}

// run writes the lines until ctx ends, and then those that are waiting.
func (l *debugLog) run(ctx context.Context) {
	for ctx.Err() == nil || len(l.lines) > 0 {
		select {
		case line := <-l.lines:
			_ = l.logger.Handler().Handle(ctx, *line) // There is nowhere to report a log that fails.
			if len(l.lines) == 0 && l.dropped.Load() > 0 {
				l.logger.Warn("dropped debug lines, as the log was too slow", "lines", l.dropped.Swap(0))
			}
		case <-ctx.Done():
		}
	}
}

func (s *Session) logConnected() {
	if l := &s.feed.bridge.debug; l.enabled() {
		l.add("connected", s.describe(), "stream", s.feed.name, "forwarded_for", s.peer.ForwardedFor)
	}
}

func (s *Session) logSubscribed(sub *Subscription, head uint64) {
	if l := &s.feed.bridge.debug; l.enabled() {
		f := sub.permit.Filter
		l.add("subscribed", s.describe(), "topic", f.Topic, "subject", f.Subject, "after", sub.progress.beganAfter, "head", head)
	}
}

func (s *Session) logTruncated(sub *Subscription, head uint64, cause Cause) {
	if l := &s.feed.bridge.debug; l.enabled() {
		f := sub.permit.Filter
		l.add("truncated", s.describe(), "topic", f.Topic, "subject", f.Subject, "head", head, "cause", cause)
	}
}

func (s *Session) logUnsubscribed(sub *Subscription, why *refusal.Error) {
	if l := &s.feed.bridge.debug; l.enabled() {
		f := sub.permit.Filter
		l.add("unsubscribed", s.describe(), "topic", f.Topic, "subject", f.Subject, "reason", why.Code, "detail", why.Reason)
	}
}

func (b *Bridge) logClosed(c *Connection) {
	switch l := &b.debug; {
	case !l.enabled():
	case !c.Refused:
		l.add("closed", c, "reason", c.Why.Code, "detail", c.Why.Reason, "open_for", c.Closed.Sub(c.Opened).Round(time.Millisecond))
	case len(c.Subscriptions) == 1:
		l.add("refused", c, "topic", c.Subscriptions[0].Topic, "subject", c.Subscriptions[0].Subject, "reason", c.Why.Code, "detail", c.Why.Reason)
	default:
		l.add("refused", c, "reason", c.Why.Code, "detail", c.Why.Reason)
	}
}
