package httpapi

import (
	"context"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/access/apikey"
	"github.com/jetbridge/jetbridge/internal/charset"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

const maxAdminRequestBytes = 16 << 10

// GrantStore keeps grants and revocations. Each method returns nil only once its
// change is stored, and in force on this bridge.
type GrantStore interface {
	Grant(ctx context.Context, identity string, f subject.Filter) error
	Revoke(ctx context.Context, identity string, f subject.Filter) error
}

// MountGrants mounts /admin/grant and /admin/revoke. The store is nil on a bridge that has only anonymous readers.
func (rt *Router) MountGrants(store GrantStore) {
	rt.Keyed("POST /admin/grant", apikey.Access, rt.changeAccess(store, GrantStore.Grant, true))
	rt.Keyed("POST /admin/revoke", apikey.Access, rt.changeAccess(store, GrantStore.Revoke, false))
}

func (rt *Router) changeAccess(store GrantStore, change func(GrantStore, context.Context, string, subject.Filter) error, needsTopic bool) HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		req, err := readAdminRequest(w, r)
		if err != nil {
			return err
		}
		identity, err := rt.identityOf(req)
		if err != nil {
			return err
		}
		var f subject.Filter // With the zero filter, a revocation is of the identity itself.
		if needsTopic || req.Topic != nil || req.Subject != nil {
			if f, err = req.filter(); err != nil {
				return err
			}
			if f, err = rt.bridge.Guard().Grantable(f); err != nil {
				return err
			}
		}
		if store == nil {
			return refusal.New(refusal.Invalid, "this bridge has only anonymous readers; set auth.jwt or auth.callback")
		}
		return noContent(w, change(store, r.Context(), identity, f))
	}
}

// adminRequest is the body of a grant, a revocation or an erasure. It tells an empty member from
// an absent one. An absent one widens the request, which an unset variable or a misspelt name must not do.
type adminRequest struct {
	Identity *string `json:"identity"`
	Topic    *string `json:"topic"`
	Subject  *string `json:"subject"`
}

func readAdminRequest(w http.ResponseWriter, r *http.Request) (req adminRequest, _ error) {
	body, err := readBody(w, r, maxAdminRequestBytes, "the limit for a grant, a revocation or an erasure")
	if err != nil {
		return req, err
	}
	text := jsontext.Value(charset.ToUTF8(body))
	if !text.IsValid() {
		return req, badRequest("the body is not JSON, or repeats a member")
	}
	if err := json.Unmarshal(text, &req, json.RejectUnknownMembers(true)); err != nil {
		const shape = "the body must be an object with only the strings identity, topic and subject"
		if e, ok := errors.AsType[*json.SemanticError](err); ok && e.JSONPointer != "" {
			return req, refusal.New(refusal.Invalid, "the member %.40q is not valid: %s", e.JSONPointer.LastToken(), shape)
		}
		return req, refusal.New(refusal.Invalid, shape)
	}
	return req, nil
}

func (rt *Router) identityOf(req adminRequest) (identity string, _ error) {
	if req.Identity != nil {
		identity = *req.Identity
	}
	if err := access.CheckIdentity(identity); err != nil {
		return "", refusal.New(refusal.Invalid, "%v", err)
	}
	return identity, nil
}

func (req adminRequest) filter() (f subject.Filter, _ error) {
	switch {
	case req.Topic == nil:
		return f, refusal.New(refusal.Invalid, "the topic is missing")
	case *req.Topic == "":
		return f, refusal.New(refusal.Invalid, "the topic is empty")
	case req.Subject == nil:
		return subject.Filter{Topic: *req.Topic}, nil
	case *req.Subject == "":
		return f, refusal.New(refusal.Invalid, "the subject is empty")
	}
	return subject.Filter{Topic: *req.Topic, Subject: *req.Subject}, nil
}
