package httpapi

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/port"
)

const maxGrantBytes = 16 << 10

// GrantStore keeps grants and revocations. Each method returns nil only once its
// change is stored, and in force on this replica.
type GrantStore interface {
	Grant(ctx context.Context, identity, topic, subject string) error
	Revoke(ctx context.Context, identity, topic, subject string) error
}

// Grants is what /admin/grant and /admin/revoke need.
type Grants struct {
	// Store is nil on a bridge that has only anonymous readers.
	Store GrantStore
	// Reaches holds the reach of each topic.
	Reaches map[string]bridge.Reach
	// CheckIdentity reports why a text cannot be an identity.
	CheckIdentity func(string) error
}

// MountGrants mounts /admin/grant and /admin/revoke.
func (rt *Router) MountGrants(g Grants) {
	rt.Keyed("POST /admin/grant", g.handler(GrantStore.Grant, true))
	rt.Keyed("POST /admin/revoke", g.handler(GrantStore.Revoke, false))
}

// grantRequest tells an empty member from an absent one. An absent one widens the
// request, which an unset variable or a misspelt name must not do.
type grantRequest struct {
	Identity string  `json:"identity"`
	Topic    *string `json:"topic"`
	Subject  *string `json:"subject"`
}

func (g Grants) handler(change func(GrantStore, context.Context, string, string, string) error, needsTopic bool) HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		req, err := readGrantRequest(w, r)
		if err != nil {
			return err
		}
		if err := g.CheckIdentity(req.Identity); err != nil {
			return port.Refuse(port.Invalid, "%v", err)
		}
		topic, subject, err := g.target(req, needsTopic)
		if err != nil {
			return err
		}
		if g.Store == nil {
			return port.Refuse(port.Invalid, "this bridge has only anonymous readers; set auth.jwt or auth.callback")
		}
		if err := change(g.Store, r.Context(), req.Identity, topic, subject); err != nil {
			return err
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
}

func readGrantRequest(w http.ResponseWriter, r *http.Request) (req grantRequest, err error) {
	body, err := readBody(w, r, maxGrantBytes, "the limit for a grant or a revocation")
	if err != nil {
		return req, err
	}
	text := jsontext.Value(strings.TrimPrefix(string(body), "\uFEFF"))
	if !text.IsValid() {
		return req, badRequest("the body is not JSON, or repeats a member")
	}
	if err := json.Unmarshal(text, &req, json.RejectUnknownMembers(true)); err != nil {
		const shape = "the body must be an object with only the strings identity, topic and subject"
		if e, ok := errors.AsType[*json.SemanticError](err); ok && e.JSONPointer != "" {
			return req, port.Refuse(port.Invalid, "the member %.40q is not valid: %s", e.JSONPointer.LastToken(), shape)
		}
		return req, port.Refuse(port.Invalid, shape)
	}
	return req, nil
}

func (g Grants) target(req grantRequest, needsTopic bool) (topic, subject string, err error) {
	if req.Topic == nil {
		if needsTopic || req.Subject != nil {
			return "", "", port.Refuse(port.Invalid, "the topic is missing")
		}
		return "", "", nil
	}
	topic = *req.Topic
	switch reach, known := g.Reaches[topic]; {
	case topic == "":
		return "", "", port.Refuse(port.Invalid, "the topic is empty")
	case !known:
		return "", "", port.Refuse(port.UnknownTopic, "there is no topic %.60q", topic)
	case reach != bridge.Consented:
		return "", "", port.Refuse(port.Invalid, "the topic %s has the reach %s, and only a consented one has grants", topic, reach)
	case req.Subject == nil:
		return topic, "", nil
	}
	if err := port.CheckSubject(*req.Subject); err != nil {
		return "", "", port.Refuse(port.Invalid, "%v", err)
	}
	return topic, *req.Subject, nil
}
