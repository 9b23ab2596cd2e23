package httpapi

import (
	"context"
	"fmt"
	"iter"
	"net/http"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/access/apikey"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/query"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// StateView is a state as of a cursor.
type StateView interface {
	Cursor() event.Position
	Complete() bool
	// JSON ranges over the events in id order. Each is valid only until the next.
	JSON(yield func([]byte) bool)
	query.Rows
}

// State is what /state and /admin/state need.
type State struct {
	// Keeps returns an error for a topic that keeps no state.
	Keeps        func(topic string) error
	Read         func(context.Context, subject.Filter) (StateView, error)
	MarkComplete func(ctx context.Context, topic string) error
	// Queries runs the reads that have a query.
	Queries *query.Runner
}

// MountState mounts /state and /admin/state.
func (rt *Router) MountState(state State) {
	read := func(w http.ResponseWriter, r *http.Request, caller access.Caller) error {
		topic := r.PathValue("topic")
		if err := state.Keeps(topic); err != nil {
			return err
		}
		subj, err := subjectOf(r)
		if err != nil {
			return err
		}
		params, err := wire.ParseParams(r.URL.RawQuery)
		if err != nil {
			return err
		}
		q, err := query.Parse(params)
		if err != nil {
			return err
		}
		var answer stateAnswer
		err = rt.bridge.Guard().WithPermit(r.Context(), caller, subject.Filter{Topic: topic, Subject: subj}, func(p *access.Permit) (err error) {
			answer, err = state.answer(r.Context(), p.Filter, q)
			return err
		})
		if answer.close != nil {
			defer answer.close()
		}
		if err != nil {
			return err
		}
		fields := fmt.Sprintf(`"cursor":%d,"epoch":%q,"complete":%t`, answer.at.ID, answer.at.Epoch, answer.complete)
		if params.Has("proof") {
			fields += fmt.Sprintf(`,"proof":%q`, answer.at.Proof)
		}
		rt.writeEvents(w, r, fields+whoField(r, caller)+answer.pageFields, answer.events)
		return nil
	}
	rt.Reader("GET /state/{topic}", read)
	rt.Reader("GET /state/{topic}/{subject...}", read)

	rt.Keyed("POST /admin/state/{topic}/complete", apikey.Publish, func(w http.ResponseWriter, r *http.Request) error {
		return noContent(w, state.MarkComplete(r.Context(), r.PathValue("topic")))
	})
}

// stateAnswer is a whole state or a page of it. It holds memory until it is closed.
type stateAnswer struct {
	at       event.Position
	complete bool
	// pageFields are the JSON members that only a query's answer has.
	pageFields string
	events     iter.Seq[[]byte]
	close      func() // unless nil, it must be called, even after an error
}

// answer reads what a filter selects. q is nil for all of it.
func (s State) answer(ctx context.Context, f subject.Filter, q *query.Query) (a stateAnswer, err error) {
	read := func(ctx context.Context) (StateView, error) {
		view, err := s.Read(ctx, f)
		if err == nil {
			a.at, a.complete = view.Cursor(), view.Complete()
		}
		return view, err
	}
	if q == nil {
		view, err := read(ctx)
		if err == nil {
			a.events, a.close = view.JSON, view.Close
		}
		return a, err
	}
	page, release, err := s.Queries.Run(ctx, q, f, func(ctx context.Context) (query.Rows, error) { return read(ctx) })
	a.events, a.close = page.JSON, release
	a.pageFields = fmt.Sprintf(`,"examined":%d,"total":%d,"more":%t`, page.Examined, page.Total, page.Next != "")
	if page.Next != "" {
		a.pageFields += fmt.Sprintf(`,"next":%q`, page.Next)
	}
	return a, err
}
