package httpapi

import (
	"context"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/internal/apikey"
	"github.com/jetbridge/jetbridge/internal/charset"
	"github.com/jetbridge/jetbridge/internal/port"
)

const maxGrantBytes = 16 << 10

// GrantStore keeps grants and revocations. Each method returns nil only once its
// change is stored, and in force on this replica.
type GrantStore interface {
	Grant(ctx context.Context, identity string, f port.Filter) error
	Revoke(ctx context.Context, identity string, f port.Filter) error
}

// Grants is what /admin/grant and /admin/revoke need.
type Grants struct {
	// Store is nil on a bridge that has only anonymous readers.
	Store GrantStore
	// CheckIdentity reports why a text cannot be an identity.
	CheckIdentity func(string) error
}

// MountGrants mounts /admin/grant and /admin/revoke.
func (rt *Router) MountGrants(g Grants) {
	rt.Keyed("POST /admin/grant", apikey.Access, rt.changeAccess(g, GrantStore.Grant, true))
	rt.Keyed("POST /admin/revoke", apikey.Access, rt.changeAccess(g, GrantStore.Revoke, false))
}

// grantRequest tells an empty member from an absent one. An absent one widens the
// request, which an unset variable or a misspelt name must not do.
type grantRequest struct {
	Identity string  `json:"identity"`
	Topic    *string `json:"topic"`
	Subject  *string `json:"subject"`
}

func (rt *Router) changeAccess(g Grants, change func(GrantStore, context.Context, string, port.Filter) error, needsTopic bool) HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		var req grantRequest
		if err := readAdminRequest(w, r, &req); err != nil {
			return err
		}
		if err := g.CheckIdentity(req.Identity); err != nil {
			return port.Refuse(port.Invalid, "%v", err)
		}
		filter, err := rt.filterOf(req, needsTopic)
		if err != nil {
			return err
		}
		if g.Store == nil {
			return port.Refuse(port.Invalid, "this bridge has only anonymous readers; set auth.jwt or auth.callback")
		}
		if err := change(g.Store, r.Context(), req.Identity, filter); err != nil {
			return err
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
}

// readAdminRequest decodes the body of a grant, a revocation or an erasure into req.
func readAdminRequest(w http.ResponseWriter, r *http.Request, req any) error {
	body, err := readBody(w, r, maxGrantBytes, "the limit for a grant, a revocation or an erasure")
	if err != nil {
		return err
	}
	text := jsontext.Value(charset.ToUTF8(body))
	if !text.IsValid() {
		return badRequest("the body is not JSON, or repeats a member")
	}
	if err := json.Unmarshal(text, req, json.RejectUnknownMembers(true)); err != nil {
		const shape = "the body must be an object with only the strings identity, topic and subject"
		if e, ok := errors.AsType[*json.SemanticError](err); ok && e.JSONPointer != "" {
			return port.Refuse(port.Invalid, "the member %.40q is not valid: %s", e.JSONPointer.LastToken(), shape)
		}
		return port.Refuse(port.Invalid, shape)
	}
	return nil
}

// filterOf returns the zero filter for a request about the identity itself.
func (rt *Router) filterOf(req grantRequest, needsTopic bool) (f port.Filter, err error) {
	switch {
	case req.Topic == nil && (needsTopic || req.Subject != nil):
		return f, port.Refuse(port.Invalid, "the topic is missing")
	case req.Topic == nil:
		return f, nil
	case *req.Topic == "":
		return f, port.Refuse(port.Invalid, "the topic is empty")
	case req.Subject != nil && *req.Subject == "":
		return f, port.Refuse(port.Invalid, "the subject is empty")
	case req.Subject != nil:
		f.Subject = *req.Subject
	}
	f.Topic = *req.Topic
	return rt.hub.Guard().Grantable(f)
}
