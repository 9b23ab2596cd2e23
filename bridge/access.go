package bridge

import (
	"context"
	"slices"

	"github.com/jetbridge/jetbridge/internal/port"
)

// admit is the one place that decides who may read what. It returns the subject
// that the read covers. Within that, an event's audience narrows it further.
func (h *hub) admit(ctx context.Context, c Caller, name, subject string) (*topic, string, error) {
	t, err := h.catalog.find(name, subject)
	if err != nil || t.Reach == Published {
		return t, subject, err
	}
	forbid := func(reason string) (*topic, string, error) {
		return nil, "", port.Refuse(port.Forbidden, "topic %s %s", t.Name, reason)
	}
	switch {
	case c.Identity == "":
		return forbid("is not open to anonymous readers")
	case t.OwnedBySubject:
		if subject != "" && subject != c.Identity {
			return forbid("lets each identity read only its own subject")
		}
		subject = c.Identity
	case t.Reach == Role:
		if !slices.Contains(t.Roles, c.Role) {
			return forbid("needs another role")
		}
	case t.Reach == Consented:
		allowed := false
		if h.opts.Authorizer != nil {
			if allowed, err = h.opts.Authorizer.Allow(ctx, c, t.Name, subject); err != nil {
				return nil, "", err
			}
		}
		if !allowed {
			return forbid("needs a grant that covers this subscription")
		}
	}
	return t, subject, nil
}

func (h *hub) Admit(ctx context.Context, c port.Caller, name, subject string) (string, error) {
	_, subject, err := h.admit(ctx, Caller(c), name, subject)
	return subject, err
}

func (h *hub) Revoke(identity, name, subject string, spare func(port.Caller) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for s := range h.byName[identity] {
		s.revocations++
		if spare != nil && spare(port.Caller(s.caller)) {
			continue
		}
		if name == "" {
			s.end(port.Refuse(port.Revoked, "the credential was revoked"))
			continue
		}
		for _, sub := range s.subscriptions() {
			if sub.topic.Name == name && (subject == "" || sub.subject == "" || sub.subject == subject) {
				s.withdraw(sub)
			}
		}
	}
}

// withdraw ends a subscription that is no longer allowed. The caller holds the lock.
func (s *session) withdraw(sub *subscription) {
	if !sub.ended {
		s.drop(sub)
		s.push(port.Item{Kind: port.Unsubscribed, Label: sub.label})
	}
}

func (h *hub) Dismiss(why *port.Refusal) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for s := range h.sessions {
		if s.identity != "" {
			s.end(why)
		}
	}
}
