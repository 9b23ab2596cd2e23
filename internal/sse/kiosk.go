package sse

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/jetbridge/jetbridge/internal/port"
	"github.com/jetbridge/jetbridge/internal/session"
	"github.com/jetbridge/jetbridge/internal/wire"
)

const (
	// spareIdentifiers beyond limits.max_subscriptions are rejected one by one, as on a
	// socket. Each may cost a call to the app, so more than that refuse the request.
	spareIdentifiers = 100
	// bytesPerIdentifier is the room that a body has for each, on average.
	bytesPerIdentifier = 1 << 10
)

// request is what the client asked for.
type request struct {
	wire.Query
	identifiers []string // of a POST
	asked       time.Time
}

func (h *Handler) readIdentifiers(r *http.Request) (identifiers []string, _ error) {
	most := h.hub.MaxSubscriptions() + spareIdentifiers
	limit := int64(h.opts.MaxIdentifierBytes + most*bytesPerIdentifier)
	err := json.UnmarshalRead(http.MaxBytesReader(nil, r.Body, limit), &identifiers)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, port.Refuse(port.TooLarge, "the body is over %d bytes, which is the room for limits.max_subscriptions (%d)", limit, h.hub.MaxSubscriptions())
	}
	if err != nil || identifiers == nil {
		return nil, port.Refuse(port.Invalid, "the body must be a JSON array of identifiers, each of them a string")
	}
	if len(identifiers) > most {
		return nil, port.Refuse(port.TooLarge, "the body has %d identifiers, far over limits.max_subscriptions (%d)", len(identifiers), h.hub.MaxSubscriptions())
	}
	for _, identifier := range identifiers {
		if len(identifier) > h.opts.MaxIdentifierBytes {
			return nil, port.Refuse(port.TooLarge, "an identifier is over limits.max_frame_bytes (%d)", h.opts.MaxIdentifierBytes)
		}
	}
	return identifiers, nil
}

// subscribe starts the URL's subscriptions, and then those of the body in order.
func (req *request) subscribe(ctx context.Context, s *session.Session) error {
	inURL := req.KioskRequest(s, req.asked)
	if err := s.Subscribe(ctx, inURL); err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, sub := range inURL.Subs {
		seen[sub.Name] = true
	}
	identifiers := req.identifiers
	req.identifiers = nil // The request lasts as long as the response.
	for _, identifier := range identifiers {
		sub := &session.Subscription{Name: wire.NameOf(identifier)}
		if seen[sub.Name] {
			continue
		}
		seen[sub.Name] = true
		r, why := wire.RequestFor(sub, identifier, req.asked)
		if why != nil {
			s.Refuse(sub, why)
			continue
		}
		// The client has sent its cursors before it could compare welcome's epoch.
		r.Epoch = req.Epoch
		if err := s.Subscribe(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// encodeKiosk appends the events for items, up to the first that ends the response, which it returns.
func (res *response) encodeKiosk(b []byte, items []session.Item) (_ []byte, last *session.Item) {
	for i := range items {
		item := &items[i]
		if last := res.client.Ending(item); last != nil {
			return b, last
		}
		if item.Kind == session.Refused {
			res.handler.hub.CountRefusal(item.Why.Code)
		}
		if m := wire.Kiosk(item); m.Len() > 0 {
			b = appendData(b, m)
		}
	}
	return b, nil
}
