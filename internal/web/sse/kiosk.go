package sse

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// bytesPerIdentifier is the room that a body has for each identifier, on average.
const bytesPerIdentifier = 1 << 10

// request is what the client asked for.
type request struct {
	wire.Query
	identifiers []string // of a POST
	reserved    int      // the bytes that are reserved for them in the session
	requestedAt time.Time
}

// reservingReader reserves memory in a session for each byte that is read.
type reservingReader struct {
	body     io.Reader
	session  *bridge.Session
	reserved int
}

func (r *reservingReader) Read(b []byte) (int, error) {
	n, err := r.body.Read(b)
	if err := r.session.Reserve(n); err != nil {
		return 0, err
	}
	r.reserved += n
	return n, err
}

// readIdentifiers gives req the identifiers in the body. Their memory stays reserved in s until they are subscribed.
func (h *Handler) readIdentifiers(req *request, r *http.Request, s *bridge.Session) (err error) {
	maxIdentifiers := h.bridge.MaxSubscriptions() + wire.SpareSubscriptions
	limit := int64(h.opts.MaxIdentifierBytes + maxIdentifiers*bytesPerIdentifier)
	body := &reservingReader{body: http.MaxBytesReader(nil, r.Body, limit), session: s}
	if req.identifiers, err = h.decodeIdentifiers(jsontext.NewDecoder(body), maxIdentifiers); err == nil {
		req.reserved = body.reserved
		return nil
	}
	s.Release(body.reserved)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refusal.New(refusal.TooLarge, "the body is over %d bytes, which is the room for limits.max_subscriptions (%d)", limit, h.bridge.MaxSubscriptions())
	}
	if why, refused := errors.AsType[*refusal.Error](err); refused {
		return why
	}
	return errNotIdentifiers
}

var errNotIdentifiers = refusal.New(refusal.Invalid, "the body must be a JSON array of identifiers, each of them a string")

// decodeIdentifiers reads one at a time, so that many tiny ones are refused before they take memory.
func (h *Handler) decodeIdentifiers(dec *jsontext.Decoder, maxIdentifiers int) (identifiers []string, _ error) {
	if token, err := dec.ReadToken(); err != nil || token.Kind() != '[' {
		return nil, cmp.Or[error](err, errNotIdentifiers)
	}
	for dec.PeekKind() == '"' {
		token, err := dec.ReadToken()
		if err != nil {
			return nil, err
		}
		identifier := token.String()
		switch {
		case len(identifiers) == maxIdentifiers:
			return nil, refusal.New(refusal.TooLarge, "the body has over %d identifiers, far over limits.max_subscriptions (%d)", maxIdentifiers, h.bridge.MaxSubscriptions())
		case len(identifier) > h.opts.MaxIdentifierBytes:
			return nil, refusal.New(refusal.TooLarge, "an identifier is over limits.max_frame_bytes (%d)", h.opts.MaxIdentifierBytes)
		}
		identifiers = append(identifiers, identifier)
	}
	if token, err := dec.ReadToken(); err != nil || token.Kind() != ']' {
		return nil, cmp.Or[error](err, errNotIdentifiers)
	}
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, cmp.Or[error](err, errNotIdentifiers)
	}
	return identifiers, nil
}

// subscribe starts the URL's subscriptions, and then those of the body in order.
func (req *request) subscribe(ctx context.Context, s *bridge.Session) error {
	defer s.Release(req.reserved)
	inURL := req.KioskRequest(s, req.requestedAt)
	if err := s.Subscribe(ctx, inURL); err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, sub := range inURL.Subs {
		seen[sub.Name] = true
	}
	var run wire.Run
	identifiers := req.identifiers
	req.identifiers = nil // The request lasts as long as the response.
	for _, identifier := range identifiers {
		sub := &bridge.Subscription{Name: wire.NameOf(identifier)}
		if seen[sub.Name] {
			continue
		}
		seen[sub.Name] = true
		r, why := wire.RequestFor(sub, identifier, req.requestedAt)
		if why != nil {
			s.Refuse(sub, why)
			continue
		}
		// The client sent its cursors before it saw the epoch in the welcome message, so the bridge must check the URL's epoch.
		r.Epoch = req.Epoch
		if run.Add(r); req.Commits() { // With commits, the whole body is one [wire.Run].
			continue
		}
		if err := run.Subscribe(ctx, s); err != nil {
			return err
		}
	}
	return run.Subscribe(ctx, s)
}

// encodeKiosk appends the SSE messages for items, up to the first that ends the response, which it returns.
func (res *response) encodeKiosk(b []byte, items []bridge.Item) (_ []byte, last *bridge.Item) {
	for i := range items {
		item := &items[i]
		if last := res.client.Ending(item); last != nil {
			return b, last
		}
		if item.Kind == bridge.Refused {
			res.handler.bridge.CountRefusal(item.Why.Code)
		}
		if m := res.client.Kiosk(item); m.Len() > 0 {
			b = appendData(b, m)
		}
	}
	return b, nil
}
