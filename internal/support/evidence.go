package support

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// rank orders findings by how much they say about an event. Bridges exchange these numbers.
type rank int

const (
	otherSubjects   rank = 10 // the connection reads something else
	turnedAway      rank = 20 // the connection was refused before it named a subscription
	otherGeneration rank = 30 // the subscription read a stream that has been replaced or rolled back
	endedBefore     rank = 40
	refusedFilter   rank = 40
	beganAfter      rank = 50
	otherView       rank = 60 // to that bridge, the message is not an event for the identity
	lastWrite       rank = 70 // the event was in a write that may not have been completed
	waiting         rank = 80
	written         rank = 90
)

// finding is what one connection shows about an event. The zero finding shows nothing.
type finding struct {
	Rank rank `json:"rank"`
	// Opened is when the connection was opened. Among equal ranks the newest counts.
	Opened time.Time `json:"opened"`
	Detail string    `json:"detail"`
}

func stronger(a, b finding) finding {
	if cmp.Or(cmp.Compare(b.Rank, a.Rank), b.Opened.Compare(a.Opened)) > 0 {
		return b
	}
	return a
}

// evidence compares connections with an event that the stream holds, and that their identity may see.
type evidence struct {
	bridge     string
	event      *event.Event
	generation int
}

func (e evidence) of(c *bridge.Connection) finding {
	var best finding
	var others []string
	for _, r := range c.Subscriptions {
		if r.Matches(e.event.Topic, e.event.Subject) {
			rank, detail := e.ofSubscription(c, r)
			best = stronger(best, finding{rank, c.Opened, detail})
		} else {
			others = append(others, r.Target())
		}
	}
	switch {
	case best.Rank != 0:
		return best
	case c.Refused && len(others) == 0:
		return finding{turnedAway, c.Opened, fmt.Sprintf("A connection to bridge %s was refused at %s.", e.bridge, when(c.Closed, c.Why))}
	}
	return finding{otherSubjects, c.Opened, fmt.Sprintf("No known subscription covers %q. The identity's latest connection asked for %s.",
		subject.Filter{Topic: e.event.Topic, Subject: e.event.Subject}.Target(), cmp.Or(quoteSome(others), "nothing"))}
}

func (e evidence) ofSubscription(c *bridge.Connection, r bridge.Reading) (rank, string) {
	id := e.event.ID
	sub := fmt.Sprintf("subscription to %q on bridge %s", r.Target(), e.bridge)
	switch why := cmp.Or(r.Why, c.Why); {
	case c.Refused:
		return refusedFilter, fmt.Sprintf("The %s was refused at %s.", sub, when(c.Closed, c.Why))
	case r.Generation != e.generation:
		return otherGeneration, fmt.Sprintf("The %s ended before the stream was replaced or rolled back, so its ids are not this event's.", sub)
	case id <= r.BeganAfter && r.Truncated != "":
		return beganAfter, fmt.Sprintf("The %s began after id %d, and was told truncated (%s).", sub, r.BeganAfter, r.Truncated)
	case id <= r.BeganAfter:
		return beganAfter, fmt.Sprintf("The %s began after id %d, so it did not ask for this event.", sub, r.BeganAfter)
	case id <= r.Cursor:
		return written, fmt.Sprintf("The event was written to the connection from %s, for the %s.", c.RemoteAddress, sub)
	case r.Ended.IsZero() || id <= r.InWrite && c.Closed.IsZero():
		return waiting, fmt.Sprintf("The %s has been written up to id %d. The client is catching up, or is not reading.", sub, r.Cursor)
	case id <= r.InWrite:
		return lastWrite, fmt.Sprintf("The event was in the last write for the %s, which may not have been completed. The connection closed at %s.", sub, when(c.Closed, c.Why))
	default:
		return endedBefore, fmt.Sprintf("The %s had been written up to id %d when it ended at %s.", sub, r.Cursor, when(r.Ended, why))
	}
}

// when gives a time, and the cause if there is one.
func when(at time.Time, why *refusal.Error) string {
	text := at.UTC().Format(time.RFC3339)
	if why != nil {
		text += fmt.Sprintf(" (%s: %s)", why.Code, why.Reason)
	}
	return text
}

// quoteSome lists the first few texts.
func quoteSome(texts []string) string {
	const most = 5
	var quoted []string
	for _, text := range texts[:min(len(texts), most)] {
		quoted = append(quoted, strconv.Quote(text))
	}
	if len(texts) > most {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(texts)-most))
	}
	return strings.Join(quoted, ", ")
}
