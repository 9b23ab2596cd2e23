package bridge

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// This file keeps the records of connections, from which /admin/connections and /admin/explain answer.

const (
	// maxEnded is how many ended or refused subscriptions a connection's record keeps.
	maxEnded = 16
	// maxText limits what is kept of a client's text.
	maxText = 512
)

// Peer is the other end of a connection.
type Peer struct {
	Transport, RemoteAddress string
	// ForwardedFor is the request's X-Forwarded-For, which a client can forge.
	ForwardedFor string
	// Observer is true for an operator's tool that reads as an identity. It does not make
	// the identity present, and is no evidence of what the identity received.
	Observer bool
}

// Answers reports whether the peer answers pings, so that [SubscriptionRecord.Confirmed] can move.
func (p Peer) Answers() bool { return p.Transport == "websocket" }

// Connection describes an open connection, a closed one or a refusal. It is a snapshot, and never changes.
type Connection struct {
	Peer
	Identity, Stream string
	Operator         bool
	// Opened differs between any two connections of a bridge.
	Opened        time.Time
	Subscriptions []SubscriptionRecord
	// Closed is zero and Why is nil while the connection is open.
	Closed time.Time
	Why    *refusal.Error
	// Refused is true if the connection, or the one subscription that is listed, never began.
	Refused bool
}

// SubscriptionRecord describes a subscription, open or ended, and how far it was written.
type SubscriptionRecord struct {
	subject.Filter
	// Generation is the number of the generation that the ids belong to; see [Bridge.Generation].
	Generation int
	// Each event of the subscription above BeganAfter and up to Cursor has been written,
	// unless it was removed first. Those above Cursor and up to InWrite may have been.
	BeganAfter, Cursor, InWrite uint64
	// The client has answered a ping that followed its events up to Confirmed.
	Confirmed uint64
	// Resumed is true if BeganAfter is a cursor that the client gave.
	Resumed   bool
	Truncated Cause
	Began     time.Time
	// Ended is zero while the subscription lasts. Why is nil unless it ended before its connection.
	Ended time.Time
	Why   *refusal.Error
}

// These reasons for an end appear only in records and logs. No client is told them.
var (
	// ErrClientClosed is the reason recorded for a connection that its client closed.
	ErrClientClosed   = refusal.New("client_closed", "the client closed the connection")
	errConnectionLost = refusal.New("connection_lost", "the connection broke, or the client left without closing it")
	errWriteTimeout   = refusal.New("write_timeout", "the client took no bytes for limits.write_timeout")
	errUnsubscribed   = refusal.New("unsubscribed", "the client unsubscribed")
)

// Broken returns the reason to record for a connection on which a read or a write failed.
func Broken(err error) *refusal.Error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return errWriteTimeout
	}
	return errConnectionLost
}

// NoteEnd records why the connection is ending, unless a reason is known already. It does not end the session.
func (s *Session) NoteEnd(why *refusal.Error) {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	s.whyClosed = cmp.Or(s.whyClosed, why)
}

// keepEnded remembers a subscription that is being dropped. why is nil if the whole session ends.
func (s *Session) keepEnded(sub *Subscription, why *refusal.Error) {
	sub.ending = &ending{at: time.Now(), why: why, taken: sub.taken()}
	if why == nil {
		s.past = append(s.past, sub)
		return
	}
	s.logUnsubscribed(sub, why)
	// A copy without the name, which can be as large as a frame.
	kept := *sub
	kept.Name, kept.Filter, kept.group = "", subject.Filter{}, &group{session: s}
	if s.past = append(s.past, &kept); len(s.past) > maxEnded {
		s.feed.bridge.closed.noteForgotten(s.describe(), s.past[0].ending.at)
		s.past = slices.Delete(s.past, 0, 1)
	}
}

// describe returns the connection without its subscriptions.
func (s *Session) describe() *Connection {
	return &Connection{Peer: s.peer, Identity: s.viewer.Identity, Operator: s.viewer.SeesAll, Stream: s.feed.name, Opened: time.Unix(0, s.opened)}
}

// records lists the open subscriptions, and then those that have ended. The caller holds the lock.
func (s *Session) records() []SubscriptionRecord {
	records := make([]SubscriptionRecord, 0, s.subCount+len(s.past))
	for _, sub := range append(s.subscriptions(), s.past...) {
		p := &sub.progress
		r := SubscriptionRecord{
			Filter: sub.permit.Filter, Generation: p.generation, BeganAfter: p.beganAfter, Truncated: p.truncated,
			Began: time.Unix(0, p.began), Resumed: p.resumed, Confirmed: s.confirmed(p),
		}
		r.Cursor, r.InWrite = sub.written()
		if sub.ending != nil {
			r.Ended, r.Why = sub.ending.at, sub.ending.why
		}
		records = append(records, r)
	}
	return records
}

// describeClosed describes a session that has closed. The caller holds the lock.
func (s *Session) describeClosed() *Connection {
	c := s.describe()
	c.Closed, c.Why, c.Subscriptions = time.Now(), s.whyClosed, append(s.records(), s.refused...)
	c.Refused = s.refused != nil
	return c
}

// remember logs a close or a refusal, and adds it to the list if keep is true.
func (b *Bridge) remember(c *Connection, keep bool) {
	b.logClosed(c)
	if keep {
		b.closed.add(c)
	} else {
		b.closed.noteForgotten(c, c.Closed)
	}
}

// noteRefused remembers the refusal of one subscription. The caller holds the lock.
func (s *Session) noteRefused(sub *Subscription, why *refusal.Error) {
	b := s.feed.bridge
	s.feed.countRefusal(sub.Topic)
	c := s.describe()
	c.Opened = time.Unix(0, b.uniqueNow())
	c.Closed, c.Why, c.Refused, c.Subscriptions = c.Opened, why, true, []SubscriptionRecord{refusedRecord(sub)}
	b.remember(c, !s.forgotten)
}

// noteRefusedTogether records the subscriptions of a request that was refused as a whole, which ends the connection.
func (s *Session) noteRefusedTogether(subs []*Subscription) {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	for _, sub := range subs[:min(len(subs), maxEnded)] {
		s.feed.countRefusal(sub.Topic)
		s.refused = append(s.refused, refusedRecord(sub))
	}
}

// refusedRecord describes a subscription that never began. Its filter has not been validated.
func refusedRecord(sub *Subscription) SubscriptionRecord {
	return SubscriptionRecord{Filter: subject.Filter{Topic: clip(sub.Topic), Subject: clip(sub.Subject), Pattern: subject.HasWildcard(sub.Subject)}}
}

// clip returns a short copy, so that no request is kept alive.
func clip(text string) string { return strings.Clone(text[:min(len(text), maxText)]) }

// NoteRefusal remembers a connection that was refused before it had a session.
func (b *Bridge) NoteRefusal(peer Peer, err error) {
	now := time.Unix(0, b.uniqueNow())
	b.remember(&Connection{Peer: peer, Identity: access.RefusedIdentity(err), Opened: now, Closed: now, Why: refusal.From(err), Refused: true}, true)
}

// uniqueNow returns the time in nanoseconds, and never the same twice.
func (b *Bridge) uniqueNow() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lastUniqueNow = max(b.lastUniqueNow+1, time.Now().UnixNano())
	return b.lastUniqueNow
}
