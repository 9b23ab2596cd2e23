package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/jetbridge/jetbridge/internal/wait"
)

// Subscription says what to follow.
type Subscription struct {
	// Targets must be of one stream. Their events come merged in id order, each once.
	Targets []string
	// Since is the cursor to start after. The default is now.
	Since Cursor
	// Save, unless nil, is given each new cursor once the loop has handled all before it. The
	// cursor also moves while the targets are quiet, so that retention does not overtake it.
	// An error ends the subscription.
	Save func(Cursor) error
}

// Subscribe yields each event after Since, once and in order, until ctx ends. It reconnects
// and resumes by itself. A slow loop falls behind, and loses nothing that the stream retains.
//
// Where a target has missed events, it yields [ErrTruncated] and goes on. The Event then has
// that target's Topic and Subject, and an ID up to which events may be missing. Any other
// error, that of ctx included, is the last thing that it yields.
func (c *Client) Subscribe(ctx context.Context, s Subscription) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		f := follower{client: c, Subscription: s, yield: yield, retries: c.newRetries()}
		if err := f.run(ctx); !errors.Is(err, errLoopEnded) {
			yield(Event{}, err)
		}
	}
}

var (
	errLoopEnded = errors.New("the loop has ended")
	errRenewed   = errors.New("there is a new token")
)

// follower is one loop over a subscription. It reads Server-Sent Events, for which the
// bridge works out the safe cursor, so Since only ever moves to an id that it was sent.
type follower struct {
	Subscription
	client  *Client
	yield   func(Event, error) bool
	retries retries
	// accepted is true once the bridge has accepted the targets on this connection.
	accepted bool
}

// saveError keeps an error of Save from being retried, whatever it wraps.
type saveError struct{ err error }

func (e saveError) Error() string { return e.err.Error() }

func (f *follower) run(ctx context.Context) error {
	if len(f.Targets) == 0 {
		return errors.New("the subscription has no targets")
	}
	for {
		t, err := f.client.credential.get(ctx)
		if err == nil {
			err = f.follow(ctx, t)
		}
		if failed, ok := errors.AsType[saveError](err); ok {
			return fmt.Errorf("saving the cursor: %w", failed.err)
		}
		switch {
		case errors.Is(err, errLoopEnded):
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errRenewed):
			continue
		case !f.retries.worthwhile(err, t):
			return err
		}
		f.client.opts.Logger.Warn("reconnecting", "cause", err)
		if err := f.retries.wait(ctx); err != nil {
			return err
		}
	}
}

// follow reads one connection to its end, and returns the reason for that.
func (f *follower) follow(ctx context.Context, t *token) (err error) {
	r, err := f.request()
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	defer func() {
		if _, interrupted := errors.AsType[interruption](err); interrupted && ctx.Err() != nil {
			err = interruption{context.Cause(ctx)}
		}
	}()
	silence := time.AfterFunc(maxSilence, func() { end(errSilence) })
	defer silence.Stop()
	res, err := f.client.send(ctx, r, t)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if kind := res.Header.Get("Content-Type"); !strings.HasPrefix(kind, "text/event-stream") {
		return notABridge(fmt.Sprintf("its type is %.80q", kind))
	}
	if !t.renewAt.IsZero() {
		go f.client.renewAhead(ctx, t, func() { end(errRenewed) })
	}
	f.accepted = false
	for blocks := newBlockReader(watchedReader{res.Body, silence}); ; {
		b, err := blocks.next()
		if err == nil && ctx.Err() != nil {
			err = interruption{ctx.Err()} // What is buffered waits for the next connection.
		}
		if err == nil {
			err = f.handle(b)
		}
		if err != nil {
			return err
		}
	}
}

func (f *follower) request() (request, error) {
	params := url.Values{"subscription": f.Targets, "renew": {"1"}, "ping": {fmt.Sprint(pingEvery.Seconds())}}
	if f.client.opts.Observer {
		params.Set("observer", "1")
	}
	header := http.Header{"Accept": {"text/event-stream"}}
	if f.Since != "" {
		epoch, id, proof, err := f.Since.parts()
		if err != nil {
			return request{}, err
		}
		header.Set("Last-Event-ID", string(cursorOf(epoch, id, proof)))
	}
	return request{path: "events", params: params, header: header}, nil
}

// renewAhead calls renewed once the client has a newer token than the connection's, which is before that one expires.
func (c *Client) renewAhead(ctx context.Context, sent *token, renewed func()) {
	for at := sent.renewAt; wait.Sleep(ctx, time.Until(at)) == nil; {
		t, err := c.credential.get(ctx)
		if err == nil && t.text != sent.text {
			renewed()
			return
		}
		// NewToken failed, or gave the same token again.
		if at = time.Now().Add(maxPause); err == nil && t.renewAt.After(time.Now()) {
			at = t.renewAt
		}
	}
}

func (f *follower) handle(b block) error {
	var m message
	if b.data != nil {
		if err := json.Unmarshal(b.data, &m); err != nil {
			return notABridge(err)
		}
	} else if b.comment != nil {
		_ = json.Unmarshal(b.comment, &m) // A proxy may add comments of its own.
	}
	cursor := cmp.Or(b.id, f.Since)
	switch {
	case m.Type == "welcome":
		return f.client.credential.checkWho(m.Who)
	case m.Type == "disconnect":
		return &Error{Code: m.Reason, Detail: m.Detail}
	case m.Type == "unsubscribed":
		return &Error{Code: "forbidden", Detail: "access to " + m.Topic + " was withdrawn"}
	case m.Type == "subscribed":
		if !f.accepted && b.id != "" {
			f.accepted, f.retries = true, f.client.newRetries()
			f.client.opts.Logger.Info("following", "targets", f.Targets, "since", cursor.ID())
		}
		if m.Truncated && !f.yield(Event{ID: m.Head, Topic: m.Topic, Subject: m.Subject, Cursor: cursor, JSON: b.data}, ErrTruncated) {
			return errLoopEnded
		}
	case m.Type == "" && b.data != nil:
		e, err := m.event(b.data)
		if err != nil {
			return notABridge(err)
		}
		if e.Cursor = cursor; !f.yield(e, nil) {
			return errLoopEnded
		}
	}
	return f.moveTo(cursor)
}

func (f *follower) moveTo(cursor Cursor) error {
	if cursor == f.Since {
		return nil
	}
	if f.Since = cursor; f.Save != nil {
		if err := f.Save(cursor); err != nil {
			return saveError{err}
		}
	}
	return nil
}
