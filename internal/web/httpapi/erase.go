package httpapi

import (
	"context"
	"net/http"

	"github.com/jetbridge/jetbridge/internal/access/apikey"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// Erasing is what /admin/erase needs. Each function returns nil only once it is done.
type Erasing struct {
	// Subject erases the events and the state of a subject or a pattern.
	Subject func(ctx context.Context, stream string, f subject.Filter) error
	// Identity erases an identity's stored grants.
	Identity func(ctx context.Context, identity string) error
}

// MountErase mounts /admin/erase.
func (rt *Router) MountErase(e Erasing) {
	rt.Keyed("POST /admin/erase", apikey.Erase, func(w http.ResponseWriter, r *http.Request) error {
		req, err := readAdminRequest(w, r)
		if err != nil {
			return err
		}
		return noContent(w, rt.erase(r.Context(), e, req))
	})
}

func (rt *Router) erase(ctx context.Context, e Erasing, req adminRequest) error {
	switch {
	case req.Identity != nil && req.Topic == nil && req.Subject == nil:
		identity, err := rt.identityOf(req)
		if err != nil {
			return err
		}
		return e.Identity(ctx, identity)
	case req.Identity == nil && req.Topic != nil && req.Subject != nil:
		f, err := req.filter()
		if err != nil {
			return err
		}
		topic, err := rt.bridge.Catalog().Find(f)
		if err != nil {
			return err
		}
		return e.Subject(ctx, topic.Stream, topic.Filter(f.Subject))
	}
	return refusal.New(refusal.Invalid, "the body must have either topic and subject, or only identity")
}
