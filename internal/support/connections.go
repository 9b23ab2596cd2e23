package support

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/nats/peers"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

const (
	// maxAnswerBytes limits the size of the connections in one bridge's answer. If half of NATS's
	// max_payload is less, that is the limit.
	maxAnswerBytes = 256 << 10
	// maxListed is the most subscriptions that are listed for one connection.
	maxListed = 100
)

// Page is the answer of GET /admin/connections.
type Page struct {
	Connections []Connection `json:"connections"`
	Closed      []Connection `json:"closed"`
	Next        string       `json:"next,omitzero"`
	// Bridges are those that answered.
	Bridges []peers.Bridge  `json:"bridges"`
	Missing []peers.Missing `json:"missing"`
}

// Connection is an open connection, a closed one or a refusal.
type Connection struct {
	Identity          string         `json:"identity"`
	Operator          bool           `json:"operator,omitzero"`
	Observer          bool           `json:"observer,omitzero"`
	Bridge            string         `json:"bridge"`
	Transport         string         `json:"transport"`
	Stream            string         `json:"stream,omitzero"`
	RemoteAddress     string         `json:"remote_address"`
	ForwardedFor      string         `json:"forwarded_for,omitzero"`
	OpenedAt          time.Time      `json:"opened_at"`
	Subscriptions     []Subscription `json:"subscriptions"`
	MoreSubscriptions int            `json:"more_subscriptions,omitzero"`
	ClosedAt          time.Time      `json:"closed_at,omitzero"`
	Refused           bool           `json:"refused,omitzero"`
	Cause
}

// Subscription is one of a connection's subscriptions.
type Subscription struct {
	Topic      string    `json:"topic"`
	Subject    *string   `json:"subject"`
	BeganAfter uint64    `json:"began_after"`
	Cursor     uint64    `json:"cursor"`
	Truncated  string    `json:"truncated,omitzero"`
	EndedAt    time.Time `json:"ended_at,omitzero"`
	Cause
}

// Cause says why something ended.
type Cause struct {
	Reason string `json:"reason,omitzero"`
	Detail string `json:"detail,omitzero"`
}

func causeOf(why *refusal.Error) Cause {
	if why == nil {
		return Cause{}
	}
	if why.Detail != "" {
		return Cause{string(why.Code), why.Reason + "; " + why.Detail}
	}
	return Cause{string(why.Code), why.Reason}
}

// selection says which connections to list. An empty field selects all.
type selection struct {
	Identity string `json:"identity,omitzero"`
	Topic    string `json:"topic,omitzero"`
	Subject  string `json:"subject,omitzero"`
	After    place  `json:"after,omitzero"`
	Limit    int    `json:"limit"`
}

// place orders connections, newest first. A connection keeps its place when it closes, so paging lists it once.
type place struct {
	OpenedAt time.Time `json:"opened_at"`
	Bridge   string    `json:"bridge"`
}

func (c Connection) place() place { return place{c.OpenedAt, c.Bridge} }

func (p place) compare(other place) int {
	return cmp.Or(other.OpenedAt.Compare(p.OpenedAt), cmp.Compare(p.Bridge, other.Bridge))
}

func (p place) String() string { return fmt.Sprintf("%d.%s", p.OpenedAt.UnixNano(), p.Bridge) }

func parsePlace(text string) (place, error) {
	if text == "" {
		return place{}, nil
	}
	digits, bridge, _ := strings.Cut(text, ".")
	nanos, err := strconv.ParseUint(digits, 10, 63)
	if err != nil || bridge == "" || len(bridge) > 300 { // No bridge has so long a name.
		return place{}, errBadAfter
	}
	return place{time.Unix(0, int64(nanos)).UTC(), bridge}, nil
}

// Connections answers GET /admin/connections.
func (s *Service) Connections(ctx context.Context, query url.Values) (any, error) {
	sel, err := s.parseSelection(query)
	if err != nil {
		return nil, err
	}
	all, err := s.exchange.Ask(ctx, question{List: &sel})
	return mergePages(all, sel.Limit), err
}

func (s *Service) parseSelection(query url.Values) (sel selection, err error) {
	if err := checkParameters(query, "identity", "topic", "subject", "limit", "after"); err != nil {
		return sel, err
	}
	if query.Get("identity") != "" {
		if sel.Identity, err = s.parseIdentity(query); err != nil {
			return sel, err
		}
	}
	sel.Topic, sel.Subject = query.Get("topic"), query.Get("subject")
	if sel.Topic != "" {
		if _, err := s.bridge.Catalog().Find(subject.Filter{Topic: sel.Topic, Subject: sel.Subject}); err != nil {
			return sel, err
		}
	} else if sel.Subject != "" {
		return sel, refusal.New(refusal.Invalid, "subject needs topic")
	}
	if sel.Limit, err = wire.ParseLimit(query.Get("limit")); err != nil {
		return sel, err
	}
	sel.After, err = parsePlace(query.Get("after"))
	return sel, err
}

// selects reports whether a subscription reads any event of the selection's topic and subject.
func (sel selection) selects(r bridge.SubscriptionRecord) bool {
	_, overlaps := r.Overlap(subject.Filter{Topic: sel.Topic, Subject: sel.Subject, Pattern: subject.HasWildcard(sel.Subject)})
	return sel.Topic == "" || overlaps
}

// list returns a page of this bridge's connections, which fits into one NATS message.
func (s *Service) list(sel selection) (page []Connection, more bool) {
	room := maxAnswerBytes
	if payload := int(s.nc.MaxPayload()); payload > 0 {
		room = min(room, payload/2)
	}
	for found := range s.bridge.Connections(sel.Identity, sel.After.OpenedAt) {
		if !sel.After.OpenedAt.IsZero() && sel.After.compare(place{found.Opened, s.exchange.Self().Name}) >= 0 ||
			sel.Topic != "" && !slices.ContainsFunc(found.Subscriptions, sel.selects) {
			continue
		}
		c := s.describe(found, sel)
		encoded, _ := json.Marshal(c) // It holds nothing that could fail.
		if room -= len(encoded); len(page) >= min(sel.Limit, wire.MaxLimit) || room < 0 && len(page) > 0 {
			return page, true
		}
		page = append(page, c)
	}
	return page, false
}

func (s *Service) describe(found *bridge.Connection, sel selection) Connection {
	c := Connection{
		Identity: found.Identity, Operator: found.Operator, Observer: found.Observer, Bridge: s.exchange.Self().Name, Transport: found.Transport, Stream: found.Stream,
		RemoteAddress: found.RemoteAddress, ForwardedFor: found.ForwardedFor, OpenedAt: found.Opened.UTC(),
		ClosedAt: found.Closed.UTC(), Refused: found.Refused, Cause: causeOf(found.Why), Subscriptions: []Subscription{},
	}
	// Those that were asked about come first, in case there are too many to list.
	for _, selected := range []bool{true, false} {
		for _, r := range found.Subscriptions {
			if sel.selects(r) == selected && len(c.Subscriptions) < maxListed {
				c.Subscriptions = append(c.Subscriptions, Subscription{
					Topic: r.Topic, Subject: orNull(r.Subject), BeganAfter: r.BeganAfter, Cursor: r.Cursor,
					Truncated: string(r.Truncated), EndedAt: r.Ended.UTC(), Cause: causeOf(r.Why),
				})
			}
		}
	}
	c.MoreSubscriptions = len(found.Subscriptions) - len(c.Subscriptions)
	return c
}

// mergePages joins the bridges' pages in order. It stops at the last connection of a bridge that has more
// to list, as that bridge's next connections are not known.
func mergePages(answers peers.Answers[answer], limit int) Page {
	page := Page{Connections: []Connection{}, Closed: []Connection{}, Bridges: []peers.Bridge{}, Missing: recentlyMissing(answers.Missing)}
	var all []Connection
	cutAt := map[string]bool{}
	for _, from := range answers.Answered {
		a := from.Body
		page.Bridges = append(page.Bridges, from.Bridge)
		all = append(all, a.Connections...)
		if a.More && len(a.Connections) > 0 {
			cutAt[a.Connections[len(a.Connections)-1].place().String()] = true
		}
	}
	slices.SortFunc(all, func(a, b Connection) int { return a.place().compare(b.place()) })
	for i, c := range all {
		if c.ClosedAt.IsZero() {
			page.Connections = append(page.Connections, c)
		} else {
			page.Closed = append(page.Closed, c)
		}
		if at := c.place().String(); cutAt[at] || i+1 == limit && len(all) > limit {
			page.Next = at
			break
		}
	}
	return page
}
