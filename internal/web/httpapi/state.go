package httpapi

import (
	"context"
	"fmt"
	"net/http"

	"github.com/jetbridge/jetbridge/internal/access"

	"github.com/jetbridge/jetbridge/internal/access/apikey"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// StateView is a state as of a cursor.
type StateView interface {
	Cursor() event.Position
	Complete() bool
	// Events ranges over the events, as JSON, in id order.
	Events(yield func(string) bool)
	Close()
}

// State is the fold behind the routes.
type State struct {
	// Keeps refuses a topic that keeps no state.
	Keeps        func(topic string) error
	Read         func(context.Context, subject.Filter) (StateView, error)
	MarkComplete func(ctx context.Context, topic string) error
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
		var view StateView
		err = rt.bridge.Guard().WithPermit(r.Context(), caller, subject.Filter{Topic: topic, Subject: subj}, func(p *access.Permit) error {
			read, err := state.Read(r.Context(), p.Filter)
			if err == nil {
				view = read
			}
			return err
		})
		if view != nil {
			defer view.Close()
		}
		if err != nil {
			return err
		}
		at := view.Cursor()
		rt.writeEvents(w, r, fmt.Sprintf(`"cursor":%d,"epoch":%q,"complete":%t`, at.ID, at.Epoch, view.Complete()), view.Events)
		return nil
	}
	rt.Reader("GET /state/{topic}", read)
	rt.Reader("GET /state/{topic}/{subject...}", read)

	rt.Keyed("POST /admin/state/{topic}/complete", apikey.Publish, func(w http.ResponseWriter, r *http.Request) error {
		return noContent(w, state.MarkComplete(r.Context(), r.PathValue("topic")))
	})
}
