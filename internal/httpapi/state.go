package httpapi

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/apikey"
	"github.com/jetbridge/jetbridge/internal/port"
)

// StateView is a state as of a cursor.
type StateView interface {
	Cursor() port.Position
	Complete() bool
	// Events ranges over the events, as JSON, in id order.
	Events(yield func(string) bool)
	Close()
}

// State is the fold behind the routes.
type State struct {
	// Keeps refuses a topic that keeps no state.
	Keeps        func(topic string) error
	Read         func(context.Context, port.Filter) (StateView, error)
	MarkComplete func(ctx context.Context, topic string) error
}

// MountState mounts /state and /admin/state.
func (rt *Router) MountState(readers Readers, state State) {
	read := func(w http.ResponseWriter, r *http.Request, caller access.Caller) error {
		topic := r.PathValue("topic")
		if err := state.Keeps(topic); err != nil {
			return err
		}
		subject, err := pathSubject(r)
		if err != nil {
			return err
		}
		var view StateView
		err = rt.hub.Guard().WithPermit(r.Context(), caller, port.Filter{Topic: topic, Subject: subject}, func(p *access.Permit) error {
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
		writeState(w, view)
		return nil
	}
	rt.Reader("GET /state/{topic}", readers, read)
	rt.Reader("GET /state/{topic}/{subject...}", readers, read)

	rt.Keyed("POST /admin/state/{topic}/complete", apikey.Publish, func(w http.ResponseWriter, r *http.Request) error {
		if err := state.MarkComplete(r.Context(), r.PathValue("topic")); err != nil {
			return err
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	})
}

// pathSubject is empty if the route has no subject. A slash with nothing after it is
// refused: most likely a variable was empty, and the whole topic is not what was meant.
func pathSubject(r *http.Request) (string, error) {
	subject := r.PathValue("subject")
	if !strings.HasSuffix(r.Pattern, "{subject...}") {
		return "", nil
	}
	if err := port.CheckPattern(subject); err != nil {
		return "", port.Refuse(port.Invalid, "%v", err)
	}
	return subject, nil
}

// writeState streams the answer, so that a reader holds no copy of the events.
func writeState(w http.ResponseWriter, view StateView) {
	w.Header().Set("Content-Type", "application/json")
	epoch, _ := json.Marshal(view.Cursor().Epoch) // A string always encodes.
	out := bufio.NewWriterSize(w, 16<<10)
	fmt.Fprintf(out, `{"cursor":%d,"epoch":%s,"complete":%t,"events":[`, view.Cursor().ID, epoch, view.Complete())
	comma := ""
	for event := range view.Events {
		_, _ = out.WriteString(comma) // The next write repeats its error.
		if _, err := out.WriteString(event); err != nil {
			return // The caller has gone.
		}
		comma = ","
	}
	_, _ = out.WriteString("]}\n")
	out.Flush()
}
