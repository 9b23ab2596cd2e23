package state

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

const (
	// catchUpTimeout is how long a request waits for the fold to reach the head.
	catchUpTimeout = 10 * time.Second
	// askAgainAfter is how often a waiting request reads the stream's head again, in case the stream has restarted.
	askAgainAfter = 500 * time.Millisecond
)

// errNotYet tells ask to read the stream's head again, and to resubmit the request.
var errNotYet = errors.New("not yet")

type requestKind uint8

const (
	// readRequest asks for a view of what filter selects.
	readRequest requestKind = iota
	// inspectRequest has look called on the topic's goroutine.
	inspectRequest
	// appendRequest has entry appended to the journal.
	appendRequest
)

// request is served once the topic has every event that was acknowledged before it. For a read,
// those may be in the backlog. For the other kinds they must be in the journal.
type request struct {
	kind   requestKind
	filter subject.Filter
	look   func(*topic)
	entry  entry

	// target is the oldest cursor at which the request may be served. head is the newest id known to exist.
	target event.Position
	head   uint64
	// arrived is when the request was last submitted.
	arrived time.Time
	// synced is true once the journal has been read since the request arrived.
	synced bool
	// view is set while a scan fills its result set.
	view *View
	// reply is unbuffered, so a view always has one owner. gone is closed once the caller has given up.
	reply chan response
	gone  <-chan struct{}
}

type response struct {
	view *View
	err  error
}

// inspect returns what look finds, once the topic's journal has every event acknowledged before the call.
func inspect[T any](ctx context.Context, k *Keeper, name string, look func(*topic) T) (none T, _ error) {
	var found T
	if _, err := k.ask(ctx, name, request{kind: inspectRequest, look: func(t *topic) { found = look(t) }}); err != nil {
		return none, err
	}
	return found, nil
}

func (k *Keeper) ask(ctx context.Context, name string, r request) (*View, error) {
	if err := k.Keeps(name); err != nil {
		return nil, err
	}
	errLate := refusal.New(refusal.Unavailable, "the state of %s has not caught up with the stream; try again, or see the bridge's log", name)
	ctx, cancel := context.WithTimeoutCause(ctx, catchUpTimeout, errLate)
	defer cancel()
	for {
		head, err := k.source.Head(ctx)
		if err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		// Chasing the head of a busy stream would never end, so the target changes only if the stream restarted.
		if head.Epoch != r.target.Epoch || head.ID <= r.target.ID {
			r.target = head
		}
		r.head = head.ID
		if a := k.topics[name].submit(ctx, r); !errors.Is(a.err, errNotYet) {
			return a.view, a.err
		}
	}
}

func (t *topic) submit(ctx context.Context, r request) response {
	r.arrived, r.reply, r.gone = time.Now(), make(chan response), ctx.Done()
	select {
	case t.newRequests <- &r:
	case <-ctx.Done():
	}
	select {
	case a := <-r.reply:
		return a
	case <-ctx.Done():
		return response{err: context.Cause(ctx)}
	}
}

// respond answers the reads and inspections that are ready. Requests that have waited too long get errNotYet.
func (t *topic) respond() {
	t.requests = slices.DeleteFunc(t.requests, func(r *request) bool {
		var err error
		if r.kind == readRequest && r.view == nil {
			r.view, err = t.read(r)
		}
		switch {
		case err != nil:
			r.finish(err)
		case r.view != nil && !t.fold.scanning(r.view.result):
			r.finish(nil)
		case r.kind == inspectRequest && t.journalCovers(r):
			r.look(t)
			r.finish(nil)
		case r.view == nil && time.Since(r.arrived) >= askAgainAfter:
			r.finish(errNotYet)
		default:
			return false
		}
		return true
	})
}

// finish hands the caller err, or the request's view if err is nil.
func (r *request) finish(err error) {
	if err != nil && r.view != nil {
		r.view.Close()
		r.view = nil
	}
	select {
	case r.reply <- response{r.view, err}:
	case <-r.gone:
		if r.view != nil {
			r.view.Close()
		}
	}
}

// covers reports whether a request may be served at a position of the fold.
func (t *topic) covers(r *request, at event.Position) bool {
	if !r.synced || t.condition != sound || t.backlog.hasRestart() || at.Epoch != r.target.Epoch || at.ID < r.target.ID {
		return false
	}
	// The tail may not have reported a rollback yet. The position is then beyond every id
	// that the bridge knows, or its proof has the same id as the target's proof but another time.
	exists := at.ID <= r.head || at.ID <= t.keeper.source.Stats().Position.ID
	return exists && (at.Proof.ID != r.target.Proof.ID || at.Proof == r.target.Proof)
}

// journalCovers reports whether the fold alone, without the backlog, is recent enough for a request.
func (t *topic) journalCovers(r *request) bool {
	return t.fold.unchecked == 0 && t.covers(r, t.journal.last.position())
}
