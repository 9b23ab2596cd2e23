package httpapi

import (
	"context"
	"net/http"

	"github.com/jetbridge/jetbridge/internal/apikey"
	"github.com/jetbridge/jetbridge/internal/port"
)

// Erasing is what /admin/erase needs. Each function returns nil only once it is done.
type Erasing struct {
	// Subject erases the events and the state of a subject or a pattern.
	Subject func(ctx context.Context, stream string, f port.Filter) error
	// Identity erases an identity's stored grants.
	Identity func(ctx context.Context, identity string) error
	// CheckIdentity reports why a text cannot be an identity.
	CheckIdentity func(string) error
}

// MountErase mounts /admin/erase.
func (rt *Router) MountErase(e Erasing) {
	rt.Keyed("POST /admin/erase", apikey.Erase, func(w http.ResponseWriter, r *http.Request) error {
		var req struct {
			Identity *string `json:"identity"`
			Topic    *string `json:"topic"`
			Subject  *string `json:"subject"`
		}
		err := readAdminRequest(w, r, &req)
		switch {
		case err != nil:
		case req.Identity != nil && req.Topic == nil && req.Subject == nil:
			err = e.identity(r.Context(), *req.Identity)
		case req.Identity == nil && req.Topic != nil && req.Subject != nil:
			err = rt.eraseSubject(r.Context(), e, port.Filter{Topic: *req.Topic, Subject: *req.Subject})
		default:
			err = port.Refuse(port.Invalid, "the body must have either topic and subject, or only identity")
		}
		if err == nil {
			w.WriteHeader(http.StatusNoContent)
		}
		return err
	})
}

func (e Erasing) identity(ctx context.Context, identity string) error {
	if err := e.CheckIdentity(identity); err != nil {
		return port.Refuse(port.Invalid, "%v", err)
	}
	return e.Identity(ctx, identity)
}

func (rt *Router) eraseSubject(ctx context.Context, e Erasing, f port.Filter) error {
	switch {
	case f.Topic == "":
		return port.Refuse(port.Invalid, "the topic is empty")
	case f.WholeTopic():
		return port.Refuse(port.Invalid, "the subject is empty")
	}
	topic, err := rt.hub.Catalog().Find(f)
	if err != nil {
		return err
	}
	return e.Subject(ctx, topic.Stream, topic.Filter(f.Subject))
}
