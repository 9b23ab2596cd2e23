package support

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// evidence turns what one bridge remembers of an identity into facts about a message that the stream holds.
type evidence struct {
	finding
	bridgeName string
	message    bridge.Inspection
	id         uint64 // the message's
	generation int    // the feed's current one, to which id belongs
	// records are the identity's grants and revocations. None from after recordsFrom is missing.
	records     []access.Record
	recordsFrom time.Time
	// unanswered is true if the event was written to a connection that is still open, and has yet to confirm it.
	unanswered bool
}

func (e *evidence) covers(f subject.Filter) bool {
	return f.Matches(e.message.Topic, e.message.Subject)
}

// precedesMessage reports whether a time is set, and is not after the time at which the message was stored.
func (e *evidence) precedesMessage(at time.Time) bool {
	return !at.IsZero() && !at.After(e.message.Stored)
}

// addEarlier adds a fact unless it is from after the message was stored.
func (e *evidence) addEarlier(k kind, at time.Time, format string, args ...any) {
	if e.precedesMessage(at) {
		e.Facts.add(k, at, fmt.Sprintf(format, args...))
	}
}

func (e *evidence) addRecords() {
	for _, r := range e.records {
		switch {
		case r.Filter == subject.Filter{}:
			e.addEarlier(identityRevoked, r.At, "The identity was revoked at %s, and had not connected with a newer credential.", when(r.At, nil))
		case !e.covers(r.Filter):
		case r.Revokes:
			e.addEarlier(subjectRevoked, r.At, "Access to %q was revoked at %s, and no stored grant or known subscription had followed.", r.Filter.Target(), when(r.At, nil))
		default:
			e.addEarlier(subjectGranted, r.At, "")
		}
	}
}

func (e *evidence) addConnection(c *bridge.Connection) {
	if c.Observer {
		return
	}
	if c.Stream != "" { // A connection that was refused before it had a session has no stream.
		e.addEarlier(admitted, c.Opened, "")
	}
	if c.Refused {
		e.addRefusal(c)
		return
	}
	if e.precedesMessage(c.Closed) {
		e.addEarlier(left, c.Closed, "Its last connection had closed at %s.", when(c.Closed, c.Why))
		if c.Why.Code == refusal.Revoked {
			e.addEarlier(identityRevoked, c.Closed, "Its connection was closed at %s.", when(c.Closed, c.Why))
		}
	} else {
		e.addEarlier(connected, c.Opened, "")
	}
	for _, r := range c.Subscriptions {
		openWhenStored := e.precedesMessage(r.Began) && !e.precedesMessage(r.Ended)
		if e.covers(r.Filter) {
			e.addPast(r)
			e.addDelivery(c, r, openWhenStored)
		} else if openWhenStored {
			e.addFollowing(r.Target())
		}
	}
}

// addRefusal adds the refusal of a connection, or of a subscription that covers the message.
func (e *evidence) addRefusal(c *bridge.Connection) {
	k, what := connectionRefused, "A connection"
	if i := slices.IndexFunc(c.Subscriptions, func(r bridge.SubscriptionRecord) bool { return e.covers(r.Filter) }); i >= 0 {
		k, what = subscribeRefused, fmt.Sprintf("The subscription to %q", c.Subscriptions[i].Target())
	} else if len(c.Subscriptions) > 0 {
		return
	}
	if !e.precedesMessage(c.Closed) {
		k = refusedLater
	} else if c.Why.Code == refusal.Revoked {
		k = identityRevoked
	}
	e.Facts.add(k, c.Closed, fmt.Sprintf("%s was refused by bridge %s at %s.", what, e.bridgeName, when(c.Closed, c.Why)))
}

// addPast adds the start and the end of a subscription that covers the message, if they came before the message was stored.
func (e *evidence) addPast(r bridge.SubscriptionRecord) {
	e.addEarlier(subscribed, r.Began, "")
	if r.Why == nil {
		return // It is open, or ended with its connection.
	}
	const ended = "Its subscription to %q had ended at %s."
	e.addEarlier(left, r.Ended, ended, r.Target(), when(r.Ended, r.Why))
	grantedAgain := slices.ContainsFunc(e.records, func(g access.Record) bool {
		_, overlaps := g.Filter.Overlap(r.Filter)
		return !g.Revokes && overlaps && g.At.After(r.Ended) && e.precedesMessage(g.At)
	})
	// Before recordsFrom, a grant that gave the access back may be missing from the records.
	if r.Why.Code == refusal.Forbidden && !grantedAgain && r.Ended.After(e.recordsFrom) {
		e.addEarlier(withdrawn, r.Ended, ended, r.Target(), when(r.Ended, r.Why))
	}
}

// addDelivery adds what a subscription that covers the message did with it. openWhenStored is true if
// the subscription was open when the message was stored.
func (e *evidence) addDelivery(c *bridge.Connection, r bridge.SubscriptionRecord, openWhenStored bool) {
	sub := fmt.Sprintf("subscription to %q on bridge %s", r.Target(), e.bridgeName)
	wrote := fmt.Sprintf("The event was written to the connection from %s, for the %s", c.RemoteAddress, sub)
	add := func(k kind, format string, args ...any) { e.Facts.add(k, r.Began, fmt.Sprintf(format, args...)) }
	switch why := cmp.Or(r.Why, c.Why); {
	case r.Generation != e.generation:
		if openWhenStored {
			add(cutOff, "The %s was still reading the stream from before it was replaced or rolled back.", sub)
		}
	case e.id <= r.BeganAfter && r.Resumed:
		add(resumedPast, "The %s came with the cursor %d, so its client had the event, or had read newer state.", sub, r.BeganAfter)
	case e.id <= r.BeganAfter && openWhenStored && r.Truncated != "":
		add(cutOff, "The %s was told truncated (%s), and went on after id %d.", sub, r.Truncated, r.BeganAfter)
	case e.id <= r.BeganAfter:
		add(subscribedLater, "The %s began after id %d, and did not replay this event.", sub, r.BeganAfter)
	case e.message.Event == nil:
		if e.id <= r.Cursor || r.Ended.IsZero() {
			add(rejectedThere, "Bridge %s, which served the subscription to %q, rejects the message: %v.", e.bridgeName, r.Target(), e.message.Rejection)
		}
	case e.id <= r.Confirmed:
		add(confirmed, "%s, and the client has answered a ping since.", wrote)
	case e.id <= r.Cursor && !c.Answers():
		add(confirmed, "%s. Its transport, %s, cannot confirm that the event arrived.", wrote, c.Transport)
	case e.id <= r.Cursor && c.Closed.IsZero():
		e.unanswered = true
		add(written, "%s, but the client has not answered since.", wrote)
	case e.id <= r.InWrite && !c.Closed.IsZero():
		add(written, "%s, but it closed without confirming that at %s.", wrote, when(c.Closed, c.Why))
	case r.Ended.IsZero() || e.id <= r.InWrite:
		add(waiting, "The %s is caught up to id %d. The client is catching up, or is not reading.", sub, r.Cursor)
	case openWhenStored:
		k := cutOff
		if why.Code == refusal.Forbidden || why.Code == refusal.Revoked {
			k = takenAway
		}
		add(k, "The %s was caught up to id %d when it ended at %s.", sub, r.Cursor, when(r.Ended, why))
	}
}

// when gives a time, and the cause if there is one.
func when(at time.Time, why *refusal.Error) string {
	text := at.UTC().Format(time.DateTime) + " UTC"
	if why != nil {
		cause := causeOf(why)
		text += fmt.Sprintf(" (%s: %s)", cause.Reason, cause.Detail)
	}
	return text
}
