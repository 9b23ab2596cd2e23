package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"time"

	"github.com/jetbridge/jetbridge/internal/wait"
)

// Subscription says what to follow.
type Subscription struct {
	// Targets must be of one stream. Their events come merged in id order, each once.
	Targets []string
	// Since is the cursor to start after. The default is now.
	Since Cursor
	// Save, unless nil, is given each new cursor once the caller's loop has handled every event up to it. The
	// cursor also moves while the targets are quiet, so that retention does not overtake it.
	// An error ends the subscription.
	Save func(Cursor) error
	// FailFast ends the subscription if the first attempt to connect fails. It is for a command-line tool, whose user may mistype the address.
	FailFast bool
}

// Subscribe yields each event after Since, once and in order, until ctx ends. It reconnects
// and resumes by itself. A slow loop falls behind, and loses nothing that the stream retains.
//
// Where a target may have missed events, it yields [ErrTruncated] and goes on. The Event then has
// that target's Topic and Subject, and an ID up to which events may be missing. Any other
// error, that of ctx included, is the last thing that it yields.
func (c *Client) Subscribe(ctx context.Context, s Subscription) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		l := subscriptionLoop{ctx: ctx, client: c, Subscription: s, yield: yield, retries: c.newRetries()}
		if err := l.run(); !errors.Is(err, errLoopEnded) {
			yield(Event{}, err)
		}
	}
}

var (
	errLoopEnded = errors.New("the loop has ended")
	errRenewed   = errors.New("there is a new token")
)

// subscriptionLoop runs one range loop over [Client.Subscribe], through any number of sockets. It keeps its cursor in Since.
type subscriptionLoop struct {
	Subscription
	ctx     context.Context
	client  *Client
	yield   func(Event, error) bool
	retries retries
}

// saveError keeps an error of Save from being retried, whatever it wraps.
type saveError struct{ err error }

func (e saveError) Error() string { return e.err.Error() }

func (l *subscriptionLoop) run() error {
	if len(l.Targets) == 0 {
		return errors.New("the subscription has no targets")
	}
	for {
		t, err := l.client.credential.get(l.ctx)
		if err == nil {
			err = l.readSocket(t)
		}
		if failed, ok := errors.AsType[saveError](err); ok {
			return fmt.Errorf("saving the cursor: %w", failed.err)
		}
		switch {
		case errors.Is(err, errLoopEnded):
			return err
		case l.ctx.Err() != nil:
			return l.ctx.Err()
		case errors.Is(err, errRenewed):
			continue
		case l.FailFast || !l.retries.worthwhile(err, t):
			return err
		}
		l.client.opts.Logger.Warn("reconnecting", "cause", err)
		if err := l.retries.wait(l.ctx); err != nil {
			return err
		}
	}
}

// readSocket opens one socket, reads it until it ends, and returns why it ended.
func (l *subscriptionLoop) readSocket(t *token) error {
	// An empty epoch asks for the stream's epoch in the welcome, and renew asks for "who". A cursor overwrites the epoch below.
	params := url.Values{
		"subscription": l.Targets, "epoch": {""}, "commits": {"1"}, "renew": {"1"}, "ping": {fmt.Sprint(pingEvery.Seconds())},
	}
	if l.client.opts.Observer {
		params.Set("observer", "1")
	}
	if err := l.Since.addTo(params, "since"); err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(l.ctx)
	defer end(nil)
	conn, err := l.client.dial(ctx, request{path: "events", params: params}, t)
	if err != nil {
		return err
	}
	l.FailFast = false // It applies only until a socket has opened.
	if !t.renewAt.IsZero() {
		go l.client.renewBeforeExpiry(ctx, t, func() { end(errRenewed) })
	}
	for s := (socketReader{subscriptionLoop: l}); ; {
		_, data, err := conn.ReadMessage()
		if err := cmp.Or(context.Cause(ctx), err); err != nil {
			return interruption{err}
		}
		if err := s.handle(data); err != nil {
			return t.blameExpiry(err)
		}
	}
}

// renewBeforeExpiry tries to replace the connection's token, sent, before it expires. It calls renewed once the client has a different token.
func (c *Client) renewBeforeExpiry(ctx context.Context, sent *token, renewed func()) {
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

// deliver yields d to the caller's loop, and then moves the cursor to d's.
func (l *subscriptionLoop) deliver(d delivery) error {
	if err := l.ctx.Err(); err != nil {
		return err
	}
	if !l.yield(d.Event, d.err) {
		return errLoopEnded
	}
	return l.moveTo(d.Cursor)
}

func (l *subscriptionLoop) moveTo(cursor Cursor) error {
	if cursor == l.Since {
		return nil
	}
	if l.Since = cursor; l.Save != nil {
		if err := l.Save(cursor); err != nil {
			return saveError{err}
		}
	}
	return nil
}
