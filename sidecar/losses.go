package sidecar

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/web/httpapi"
)

const (
	// maxListedLosses limits one answer. Later losses are listed once those are repaired.
	maxListedLosses = 1000
	// Each reason costs a read of the stream, so only the oldest losses get theirs.
	maxReasons, reasonsTimeout = 20, 5 * time.Second
)

// listLosses says why the state that a filter selects is incomplete.
func (a *assembly) listLosses(ctx context.Context, f subject.Filter) (httpapi.Losses, error) {
	topic, err := a.bridge.Catalog().Find(f)
	if err != nil {
		return httpapi.Losses{}, err
	}
	all, err := a.keeperOf(f.Topic).Losses(ctx, f)
	if err != nil {
		return httpapi.Losses{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, reasonsTimeout)
	defer cancel()
	list := make([]httpapi.Loss, min(len(all.List), maxListedLosses))
	for i, l := range all.List[:len(list)] {
		list[i] = httpapi.Loss{ID: l.ID, Subject: l.Subject, Entity: l.Entity, Type: l.Type, Key: l.Key}
		if i >= maxReasons {
			continue
		}
		// An error only leaves the reason out, as the list is useful without it. The subject is
		// compared because, after a rollback, the id may belong to another subject's message.
		if m, err := a.bridge.Feed(topic.Stream).Inspect(ctx, l.ID); err == nil && (m.NATSSubject == "" || m.Topic == f.Topic && m.Subject == l.Subject) {
			list[i].Reason = reasonOfLoss(m)
		}
	}
	return httpapi.Losses{WholeTopic: all.Topic, Total: len(all.List), List: list}, nil
}

func reasonOfLoss(m bridge.Inspection) string {
	switch {
	case m.NATSSubject == "":
		return "its message has left the stream"
	case m.Mark != nil:
		return "declared lost: " + m.Mark.Reason
	case m.Rejection != nil:
		return "rejected: " + m.Rejection.Error()
	}
	return "rejected under other settings" // The message is valid under this bridge's.
}
