// Package faults harms real bridges and NATS servers under load, records what
// producers and subscribers saw, and judges that history against the promise.
//
// The package itself is the history and its checker, which know nothing of the
// bridge's code. Its tests are the cluster, the clients and the faults.
package faults

import (
	"strings"
	"time"
)

// History is everything that one run recorded. Its times count from any one moment.
type History struct {
	// Log is indexed by id, and ends at the stream's head. An entry is nil if the
	// message was never acknowledged and was removed before anyone could look it up.
	Log           []*Message
	Removals      []Removal
	Subscriptions []*Subscription
	States        []State
	Pages         []Page
	Members       []Member
	Erasures      []Erasure
}

// Message is what a producer stored.
type Message struct {
	Topic, Subject string
	// Op is a State Protocol operation or control, or empty if the bridge must reject the message.
	Op, Key string
	// Lost is true for a rejected message that could have been an event, so its readers must be told.
	Lost   bool
	Digest uint32 // of the body
	// Sent is the first attempt to publish. Acked is zero if no attempt was answered.
	Sent, Acked time.Duration
}

// Removal is an attempt to remove messages. One that got no answer may have worked.
type Removal struct {
	Began         time.Duration
	From, Through uint64
	// Only, unless zero, narrows the removal.
	Only Filter
}

// Filter is a topic, or one subject of it.
type Filter struct{ Topic, Subject string }

// String is the filter as a URL names it.
func (f Filter) String() string { return strings.TrimSuffix(f.Topic+":"+f.Subject, ":") }

// Matches reports whether the message is on the filter's topic and subject.
func (f Filter) Matches(m *Message) bool {
	return f.Topic == m.Topic && (f.Subject == "" || f.Subject == m.Subject)
}

// selects reports whether the message is known, valid and matched by the filter.
func (f Filter) selects(m *Message) bool { return m != nil && m.Op != "" && f.Matches(m) }

// misses reports whether the message is known, lost and matched by the filter.
func (f Filter) misses(m *Message) bool { return m != nil && m.Lost && f.Matches(m) }

// mayMiss is misses that also holds for a message that nobody recorded.
func (f Filter) mayMiss(m *Message) bool { return m == nil || f.misses(m) }

// Subscription is what one cursor received on one socket: all the filters of a URL,
// or the one of a subscribe command. A resume is another Subscription.
type Subscription struct {
	Name    string
	Filters []Filter
	Since   *uint64
	Asked   time.Duration
	Steps   []Step
	// Final is true if the faults had stopped, and the subscriber was given time to catch up.
	Final bool
}

// Step is one frame.
type Step struct {
	Kind      Kind
	Truncated bool   // of a Notice
	Last      bool   // of a Ping: it is the cursor of a `disconnect` frame
	Filter    uint16 // of a Notice: its index in Filters
	Digest    uint32 // of an Event's data
	// ID is an Event's id, a Notice's head or a Ping's cursor.
	ID       uint64
	Received time.Duration
}

// Kind is a kind of Step.
type Kind uint8

// The kinds of Step. A Notice is a `subscribed` frame.
const (
	Event Kind = iota
	Notice
	Ping
)

// State is one answer of GET /state.
type State struct {
	Name            string
	Filter          Filter
	Asked, Received time.Duration
	Cursor          uint64
	Complete        bool
	Events          []Step
}
