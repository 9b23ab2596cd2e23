package memlog

import (
	"context"
	"errors"
	"strings"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/wait"
)

var errChanged = errors.New("the stream is not the one being followed")

// Choice is how one request is served.
type Choice struct {
	// PageIDs is the most ids that a page has. It must not be 0.
	PageIDs uint64
	// Stale has a replica answer that has yet to remove the messages in the stream's holes.
	Stale bool
	// Err, unless nil, fails the request. For the follower it is an outage.
	Err error
}

// Log is one bridge's view of a [Stream]. Set its fields before use.
type Log struct {
	Stream *Stream
	// Managed is false for an adopted stream.
	Managed bool
	// MaxListed is the most holes that the log lists.
	MaxListed uint64
	// Warm is how many ids before the head following begins.
	Warm uint64
	// Network is called when a request leaves, and again when its reply does. It may block, until
	// ctx ends. Of the second Choice only Err counts.
	Network func(ctx context.Context, request string) Choice
	// Attached, if set, is called right before the bridge is told of a history.
	Attached func(*History, bridge.Attachment)

	followed *History // The stream's lock guards it.
}

// serve carries a request to the stream and its reply back. The stream must have reached an id.
func (l *Log) serve(ctx context.Context, request string, id uint64, answer func(*History, Choice)) error {
	choice := l.Network(ctx, request)
	if choice.Err != nil {
		return choice.Err
	}
	l.Stream.mu.Lock()
	h := l.Stream.history
	followed := h == l.followed && id <= h.Last()
	if followed {
		answer(h, choice)
	}
	l.Stream.mu.Unlock()
	if !followed {
		return errChanged
	}
	return l.Network(ctx, request+" reply").Err
}

// Bounds implements [bridge.Log].
func (l *Log) Bounds(ctx context.Context) (b bridge.Bounds, err error) {
	err = l.serve(ctx, "bounds", 0, func(h *History, _ Choice) { b, _ = h.bounds() })
	return b, err
}

// ListHoles implements [bridge.Log].
func (l *Log) ListHoles(ctx context.Context) (b bridge.Bounds, holes []uint64, err error) {
	err = l.serve(ctx, "holes", 0, func(h *History, _ Choice) {
		if b, holes = h.bounds(); b.Holes > l.MaxListed {
			holes = nil
		}
	})
	return b, holes, err
}

// Read implements [bridge.Log].
func (l *Log) Read(ctx context.Context, after, through uint64) (p bridge.Page, err error) {
	err = l.serve(ctx, "read", through, func(h *History, c Choice) { p = l.page(h, c, nil, after, through) })
	return p, err
}

// ReadMatching implements [bridge.Log].
func (l *Log) ReadMatching(ctx context.Context, f subject.Filter, after, through uint64, _ int) (p bridge.Page, err error) {
	err = l.serve(ctx, "read "+f.Target(), through, func(h *History, c Choice) { p = l.page(h, c, &f, after, through) })
	return p, err
}

func (l *Log) page(h *History, c Choice, f *subject.Filter, after, through uint64) bridge.Page {
	b, _ := h.bounds()
	p := bridge.Page{Through: min(through, after+c.PageIDs), First: b.First, Last: b.Last, Holes: b.Holes, Newest: b.Newest}
	// JetStream reads from the leader while a stale answer could not be recognised.
	stale := c.Stale && b.Holes <= l.MaxListed
	for id := max(after+1, b.First); id <= p.Through; id++ {
		r := h.At(id)
		topic, subj, _ := strings.Cut(r.Subject, ".")
		if (!r.Removed || stale) && (f == nil || f.Matches(topic, subj)) {
			p.Messages = append(p.Messages, r.Message)
		}
	}
	return p
}

// Follow implements [bridge.Log].
func (l *Log) Follow(ctx context.Context, _ bridge.Spec, f bridge.Follower) error {
	var at uint64
	for ctx.Err() == nil {
		err := l.Network(ctx, "attach").Err
		if err == nil {
			at, err = l.attach(ctx, f, at)
		}
		for err == nil {
			at, err = l.followPage(ctx, f, at)
		}
		f.Detach(err)
	}
	return nil
}

func (l *Log) attach(ctx context.Context, f bridge.Follower, at uint64) (from uint64, err error) {
	l.Stream.mu.Lock()
	h, was := l.Stream.history, l.followed
	a := bridge.Attachment{From: at, Managed: l.Managed}
	a.Bounds, _ = h.bounds()
	l.Stream.mu.Unlock()
	switch {
	case was == nil:
		a.From = a.Last - min(l.Warm, a.Last+1-a.First)
	case was.Epoch != h.Epoch:
		a.Break, a.From = bridge.StreamReplaced, a.First-1
	case was != h:
		a.Break, a.From = bridge.StreamRolledBack, a.Last
	}
	if l.Attached != nil && was != h {
		l.Attached(h, a)
	}
	err = f.Attach(ctx, a)
	l.Stream.mu.Lock()
	l.followed = h
	l.Stream.mu.Unlock()
	return a.From, err
}

// followPage waits for the stream to pass an id, and appends one page.
func (l *Log) followPage(ctx context.Context, f bridge.Follower, at uint64) (through uint64, err error) {
	l.Stream.mu.Lock()
	idle, changed := l.Stream.history == l.followed && l.followed.Last() == at, l.Stream.changed
	l.Stream.mu.Unlock()
	if idle {
		return at, wait.For(ctx, changed)
	}
	var p bridge.Page
	if err := l.serve(ctx, "follow", at, func(h *History, c Choice) { p = l.page(h, Choice{PageIDs: c.PageIDs}, nil, at, h.Last()) }); err != nil {
		return at, err
	}
	ended := p.Through == p.Last
	if uint64(len(p.Messages)) == p.Through-at {
		p = bridge.Page{Messages: p.Messages, Through: p.Through} // A consumer says nothing of the bounds.
	}
	if f.Append(p); ended {
		f.Append(bridge.Page{Through: p.Through})
	}
	return p.Through, nil
}
