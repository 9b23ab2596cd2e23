// Package wire is the part of the protocol that the socket and Server-Sent Events
// share: the URL's parameters, Kiosk's identifiers, the JSON of each message, and the
// pace at which connections are closed.
package wire

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

const (
	defaultPing = 30 * time.Second
	// SpareSubscriptions is how many subscriptions a request may have beyond limits.max_subscriptions, for the Kiosk
	// framing to reject one by one. Each may cost a call to the app, so a request with more is refused whole.
	SpareSubscriptions = 100
)

// Query is what a connection's URL asks for.
type Query struct {
	Client
	Ping time.Duration
	// Epoch, unless empty, is the epoch that the client's cursors belong to.
	Epoch string

	stream    string
	targets   []target
	since     *uint64
	proof     event.Proof
	badResume *refusal.Error // why since or proof is invalid, or nil
}

// Client is what the URL says about the client, and all that a connection keeps of it.
// A frame gets a field beyond those of Kiosk only for a client that has asked for a feature that needs it.
type Client struct {
	keepsEpoch bool // its URL has epoch, even an empty one: welcome names the epoch, and a new one ends the connection
	renews     bool // it can renew its credential
	commits    bool // it asked for commits, and so also gets a rejection's code
}

// Commits reports whether the client asked for commits. Only the Kiosk framing has them.
func (c Client) Commits() bool { return c.commits }

// target is what one subscription asks for.
type target struct {
	topic, subject string
	hasSubject     bool
}

// ParseQuery reads a connection's URL. It fails only for a fault that refuses the whole connection in both
// framings. An invalid since, proof or subscription is reported later, by PlainRequest or KioskRequest.
func ParseQuery(raw string, maxSubscriptions int) (Query, *refusal.Error) {
	q := Query{Ping: defaultPing}
	values, err := ParseParams(raw)
	if err := cmp.Or(err, CheckOnce(values, "stream", "since", "epoch", "proof", "ping")); err != nil {
		return q, refusal.From(err)
	}
	q.Epoch, q.keepsEpoch = strings.Clone(values.Get("epoch")), values.Has("epoch")
	q.renews, q.commits = values.Get("renew") == "1", values.Get("commits") == "1"
	q.stream = values.Get("stream")
	q.since, q.badResume = ParseID("since", values.Get("since"))
	if q.badResume == nil {
		q.proof, q.badResume = ParseProof(values.Get("proof"))
	}
	if values.Has("ping") {
		seconds, err := strconv.ParseUint(values.Get("ping"), 10, 8)
		if err != nil || seconds < 1 || seconds > 60 {
			return q, refusal.New(refusal.Invalid, "ping must be a number of seconds from 1 to 60")
		}
		q.Ping = time.Duration(seconds) * time.Second
	}
	targetTexts := values["subscription"]
	if lists := values["topic"]; lists != nil { // Unlike subscription, topic is split at commas.
		targetTexts = append(strings.Split(strings.Join(lists, ","), ","), targetTexts...)
	}
	seen := map[target]bool{}
	for _, text := range targetTexts {
		var t target
		// Without a copy, a subscription would keep the whole request line alive.
		t.topic, t.subject, t.hasSubject = subject.CutTarget(strings.Clone(text))
		if !seen[t] {
			seen[t] = true
			q.targets = append(q.targets, t)
		}
		if len(q.targets)-SpareSubscriptions > maxSubscriptions {
			return q, refusal.New(refusal.TooLarge, "the URL has more subscriptions than limits.max_subscriptions (%d)", maxSubscriptions)
		}
	}
	return q, nil
}

// Stream returns the name of the stream that the connection serves, or "" for the default one.
func (q *Query) Stream(b *bridge.Bridge) string {
	if q.stream == "" && len(q.targets) > 0 {
		return b.StreamOf(q.targets[0].topic)
	}
	return q.stream
}

func (t target) filter() subject.Filter { return subject.Filter{Topic: t.topic, Subject: t.subject} }

// check refuses an empty topic, and an empty subject, which in a filter would mean the
// whole topic. The catalog validates the rest.
func (t target) check() *refusal.Error {
	switch {
	case t.topic == "":
		return refusal.New(refusal.Invalid, "the topic is empty")
	case t.hasSubject && t.subject == "":
		return refusal.New(refusal.Invalid, "the subject is empty; leave it out to read the whole topic")
	}
	return nil
}

// Resume replaces the URL's since, epoch and proof.
func (q *Query) Resume(from event.Position) {
	q.since, q.badResume, q.Epoch, q.proof = &from.ID, nil, from.Epoch, from.Proof
}

// PlainRequest gathers the URL's subscriptions, which share one cursor. One that is invalid refuses them all.
func (q *Query) PlainRequest(requestedAt time.Time) (bridge.Request, error) {
	r := bridge.Request{Resume: bridge.Resume{Since: q.since, Epoch: q.Epoch, Proof: q.proof, Asked: requestedAt}, AllOrNone: true}
	if len(q.targets) == 0 {
		return r, refusal.New(refusal.Invalid, "name a subscription in the URL, as in ?topic=orders")
	}
	for _, t := range q.targets {
		if why := cmp.Or(q.badResume, t.check()); why != nil {
			return r, why
		}
		r.Subs = append(r.Subs, &bridge.Subscription{Filter: t.filter()})
	}
	return r, nil
}

// KioskRequest is like PlainRequest, but names the subscriptions. It has s refuse those that are
// invalid, and send commits if the URL asks for them.
func (q *Query) KioskRequest(s *bridge.Session, requestedAt time.Time) bridge.Request {
	if q.commits {
		s.SendCommits()
	}
	r := bridge.Request{Resume: bridge.Resume{Since: q.since, Epoch: q.Epoch, Proof: q.proof, Asked: requestedAt}}
	for _, t := range q.targets {
		sub := &bridge.Subscription{Filter: t.filter(), Name: NameOf(q.identifier(t))}
		if why := cmp.Or(q.badResume, t.check()); why != nil {
			s.Refuse(sub, why)
		} else {
			r.Subs = append(r.Subs, sub)
		}
	}
	return r
}
