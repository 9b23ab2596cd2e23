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
		f := follower{ctx: ctx, client: c, Subscription: s, yield: yield, retries: c.newRetries()}
		if err := f.run(); !errors.Is(err, errLoopEnded) {
			yield(Event{}, err)
		}
	}
}

var (
	errLoopEnded = errors.New("the loop has ended")
	errRenewed   = errors.New("there is a new token")
)

// follower runs one range loop over [Client.Subscribe], through any number of sockets. It keeps its cursor in Since.
type follower struct {
	Subscription
	ctx     context.Context
	client  *Client
	yield   func(Event, error) bool
	retries retries
}

// saveError keeps an error of Save from being retried, whatever it wraps.
type saveError struct{ err error }

func (e saveError) Error() string { return e.err.Error() }

func (f *follower) run() error {
	if len(f.Targets) == 0 {
		return errors.New("the subscription has no targets")
	}
	for {
		t, err := f.client.credential.get(f.ctx)
		if err == nil {
			err = f.follow(t)
		}
		if failed, ok := errors.AsType[saveError](err); ok {
			return fmt.Errorf("saving the cursor: %w", failed.err)
		}
		switch {
		case errors.Is(err, errLoopEnded):
			return err
		case f.ctx.Err() != nil:
			return f.ctx.Err()
		case errors.Is(err, errRenewed):
			continue
		case f.FailFast || !f.retries.worthwhile(err, t):
			return err
		}
		f.client.opts.Logger.Warn("reconnecting", "cause", err)
		if err := f.retries.wait(f.ctx); err != nil {
			return err
		}
	}
}

// follow opens one socket, reads it until it ends, and returns why it ended.
func (f *follower) follow(t *token) error {
	params := url.Values{
		"subscription": f.Targets, "epoch": {""}, "commits": {"1"}, "renew": {"1"}, "ping": {fmt.Sprint(pingEvery.Seconds())},
	}
	if f.client.opts.Observer {
		params.Set("observer", "1")
	}
	if err := f.Since.addTo(params, "since"); err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(f.ctx)
	defer end(nil)
	conn, err := f.client.dial(ctx, request{path: "events", params: params}, t)
	if err != nil {
		return err
	}
	f.FailFast = false
	if !t.renewAt.IsZero() {
		go f.client.renewAhead(ctx, t, func() { end(errRenewed) })
	}
	for s := (socketReader{follower: f}); ; {
		_, data, err := conn.ReadMessage()
		if err := cmp.Or(context.Cause(ctx), err); err != nil {
			return interruption{err}
		}
		if err := s.handle(data); err != nil {
			return t.explain(err)
		}
	}
}

// renewAhead tries to replace the connection's token, sent, before it expires. It calls renewed once the client has a different token.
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

func (f *follower) deliver(d delivery) error {
	if err := f.ctx.Err(); err != nil {
		return err
	}
	if !f.yield(d.Event, d.err) {
		return errLoopEnded
	}
	return f.moveTo(d.Cursor)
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
