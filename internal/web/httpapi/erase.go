package httpapi

import (
	"cmp"
	"context"
	"net/http"

	"github.com/jetbridge/jetbridge/internal/access/apikey"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// Erasing is what /admin/erase needs. Each function returns nil only once it is done.
type Erasing struct {
	// Subject erases the events, the state and the grants of a subject or a pattern.
	Subject func(ctx context.Context, stream string, f subject.Filter) error
	// Holds reports whether the stream or the state has something under a subject.
	Holds func(ctx context.Context, stream string, f subject.Filter) (bool, error)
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
		return rt.eraseSubject(ctx, e, f)
	}
	return refusal.New(refusal.Invalid, "the body must have either topic and subject, or only identity")
}

func (rt *Router) eraseSubject(ctx context.Context, e Erasing, f subject.Filter) error {
	topic, err := rt.bridge.Catalog().Find(subject.Filter{Topic: f.Topic})
	if err != nil {
		return err
	}
	if _, invalid := rt.bridge.Catalog().Find(f); invalid != nil {
		// A producer can store events over NATS under a subject that the catalog refuses, such as one
		// that no row of a Postgres table could have. Those must be erasable too.
		if subject.Check(f.Subject) != nil {
			return invalid
		}
		if found, err := e.Holds(ctx, topic.Stream, f); !found {
			return cmp.Or(err, invalid)
		}
	}
	return e.Subject(ctx, topic.Stream, topic.Filter(f.Subject))
}
