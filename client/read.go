package client

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// Query filters, sorts and pages a state. The zero value reads all of it, in id order.
type Query struct {
	// Where is encoded as JSON, as in map[string]any{"status": "open"}. Use a [json.RawMessage] for JSON text.
	Where any
	// Order lists fields. A leading - sorts one descending.
	Order []string
	Limit int
	// Type picks one entity type.
	Type string
	// After is the Next of the previous page.
	After string
}

// State holds the latest event of each entity, exactly as of a cursor.
type State struct {
	Events []Event
	// Cursor is where a subscription goes on from.
	Cursor Cursor
	// Complete is false if the state may have missed events.
	Complete bool
	// Total counts the entities that match, on all pages.
	Total int
	// Next is the After of the next page, or empty on the last.
	Next string
}

// State reads the entities of a target, whose topic must keep state.
func (c *Client) State(ctx context.Context, target string, q Query) (State, error) {
	r, err := readRequest("state", target)
	if err != nil {
		return State{}, err
	}
	if err := q.addTo(r.params); err != nil {
		return State{}, err
	}
	var a struct {
		provenance
		Events   []Event
		Cursor   uint64
		Complete bool
		Total    int
		Next     string
	}
	if err := c.read(ctx, r, &a, &a.provenance); err != nil {
		return State{}, err
	}
	// The bridge gives a total only for a query.
	return State{a.Events, a.cursorAt(a.Cursor), a.Complete, max(a.Total, len(a.Events)), a.Next}, nil
}

func (q Query) addTo(params url.Values) error {
	where, err := marshal(q.Where)
	if err != nil {
		return fmt.Errorf("the query's Where: %w", err)
	}
	if string(where) != "null" {
		params.Set("where", string(where))
	}
	if q.Limit != 0 {
		params.Set("limit", strconv.Itoa(q.Limit))
	}
	for name, value := range map[string]string{"order": strings.Join(q.Order, ","), "type": q.Type, "after": q.After} {
		if value != "" {
			params.Set(name, value)
		}
	}
	return nil
}

// Range picks a page of history. The zero value is the newest 100 events.
type Range struct {
	// Since asks for the first events after a cursor, and Before for the last ones before it. Give at most one.
	Since, Before Cursor
	// Limit is at most 1,000.
	Limit int
}

// History is a page of retained events, in id order.
type History struct {
	Events []Event
	// More is true if further events lie in that direction. Ask again with the last
	// event's cursor as Since, or the first one's as Before.
	More bool
	// Truncated is true if events are missing from the range that the page covers.
	Truncated bool
	// Head is the stream's newest position. After the newest page, a subscription goes on from there.
	Head Cursor
}

// History reads a page of a target's retained events.
func (c *Client) History(ctx context.Context, target string, page Range) (History, error) {
	r, err := readRequest("history", target)
	if err != nil {
		return History{}, err
	}
	if err := errors.Join(page.Since.addTo(r.params, "since"), page.Before.addTo(r.params, "before")); err != nil {
		return History{}, err
	}
	if page.Limit != 0 {
		r.params.Set("limit", strconv.Itoa(page.Limit))
	}
	var a struct {
		provenance
		Events          []Event
		Head            uint64
		More, Truncated bool
	}
	if err := c.read(ctx, r, &a, &a.provenance); err != nil {
		return History{}, err
	}
	for i := range a.Events {
		// The head's proof vouches for every event before it.
		a.Events[i].Cursor = a.cursorAt(a.Events[i].ID)
	}
	return History{a.Events, a.More, a.Truncated, a.cursorAt(a.Head)}, nil
}

// Head returns the newest position of a topic's stream. Call it before you read your database, and subscribe from there.
func (c *Client) Head(ctx context.Context, topic string) (Cursor, error) {
	var a struct {
		provenance
		Head uint64
	}
	// An empty proof asks for the head's.
	if err := c.call(ctx, request{path: "head", params: url.Values{"topic": {topic}, "proof": {""}}}, &a); err != nil {
		return "", err
	}
	if a.Epoch == "" {
		return "", errNoEpoch
	}
	return a.cursorAt(a.Head), nil
}

// provenance says which stream an answer is from (Epoch, Proof), and which identity it is for (Who).
type provenance struct{ Epoch, Proof, Who string }

var errNoEpoch = notABridge("it has no epoch")

func (p provenance) cursorAt(id uint64) Cursor { return cursorOf(p.Epoch, id, p.Proof) }

// readRequest returns a request that also asks for the answer's whole provenance: renew=1 for Who, and an empty proof for Proof.
func readRequest(route, target string) (request, error) {
	r, err := requestFor(route, target)
	if err == nil {
		r.params.Set("renew", "1")
		r.params.Set("proof", "")
	}
	return r, err
}

// read makes a call, and checks the answer's epoch and identity. from must point to the provenance within answer.
func (c *Client) read(ctx context.Context, r request, answer any, from *provenance) error {
	if err := c.call(ctx, r, answer); err != nil {
		return err
	}
	if from.Epoch == "" {
		return errNoEpoch
	}
	return c.credential.checkWho(from.Who)
}
