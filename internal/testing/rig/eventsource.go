package rig

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
)

// EventSource reads Server-Sent Events, as the standard says. It reads only when asked.
type EventSource struct {
	*http.Response
	// LastID is the id that a browser would send on reconnecting.
	LastID string
	// Retry and Comment are the latest lines of those kinds.
	Retry, Comment string

	id     string // the id that the next blank line commits
	lines  *bufio.Reader
	kiosk  bool
	cancel context.CancelFunc
	t      testing.TB
}

// TryListen opens /events?query, from any goroutine, until the test ends. With a body it
// is a POST. header alternates names and values. With TLS it uses HTTP/2 if the server does.
func (b *Bridge) TryListen(query, body string, header ...string) (*EventSource, error) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	ctx, cancel := context.WithCancel(context.Background())
	b.t.Cleanup(cancel)
	req, err := http.NewRequestWithContext(ctx, method, b.URL+"/events?"+query, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = headerOf(header)
	req.Header.Set("Accept", "text/event-stream")
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: b.TLS.Clone(), ForceAttemptHTTP2: true, ResponseHeaderTimeout: Patience}
	res, err := transport.RoundTrip(req) //nolint:bodyclose // cancel closes it
	if err != nil {
		return nil, err
	}
	return &EventSource{Response: res, lines: bufio.NewReader(res.Body), kiosk: body != "", cancel: cancel, t: b.t}, nil
}

// Listen is TryListen for a request that must be answered with events.
func (b *Bridge) Listen(query, body string, header ...string) *EventSource {
	b.t.Helper()
	s, err := b.TryListen(query, body, header...)
	if err != nil {
		b.t.Fatalf("ask for events: %v", err)
	}
	if s.StatusCode != http.StatusOK || s.Header.Get("Content-Type") != "text/event-stream" {
		problem, _ := io.ReadAll(s.Body)
		b.t.Fatalf("ask for events: %s %s", s.Status, problem)
	}
	return s
}

// CursorOf returns the event's id within one of the ids that the bridge gives an EventSource, or 0.
func CursorOf(id string) uint64 {
	parts := append(strings.Split(id, ":"), "")
	cursor, _ := strconv.ParseUint(parts[1], 10, 64)
	return cursor
}

// Close ends the request.
func (s *EventSource) Close() { s.cancel() }

// Read is like [Socket.Read]. An id with no data is a frame of the type "ping", and the
// orderly end of the response one of the type "close".
func (s *EventSource) Read(timeout time.Duration) (Frame, error) {
	defer time.AfterFunc(timeout, s.cancel).Stop()
	var data []string
	for hasID := false; ; {
		line, err := s.lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return Frame{Type: "close", Raw: "the end, after: " + s.Comment}, nil
		} else if err != nil {
			return Frame{}, err
		}
		switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); {
		case line == "\n" && (hasID || data != nil):
			s.LastID = s.id
			return s.dispatch(data)
		case field == "data":
			data = append(data, value)
		case field == "id":
			s.id, hasID = value, true
		case field == "retry":
			s.Retry = value
		case field == "":
			s.Comment = cmp.Or(value, s.Comment)
		default:
			s.t.Errorf("a line of no known field: %.500q", line)
		}
	}
}

func (s *EventSource) dispatch(data []string) (Frame, error) {
	if data == nil {
		return Frame{Type: "ping"}, nil
	}
	f, err := parseFrame([]byte(strings.Join(data, "\n")), s.kiosk)
	if err != nil {
		err = fmt.Errorf("bad event %.500s: %w", data, err)
		s.t.Error(err)
	}
	return f, err
}

// Expect is like [Socket.Expect]. It skips pings, unless it expects one.
func (s *EventSource) Expect(types ...string) (f Frame) {
	s.t.Helper()
	for len(types) > 0 {
		var err error
		switch f, err = s.Read(Patience); {
		case err != nil:
			s.t.Fatalf("read an event: %v", err)
		case f.Type == types[0]:
			types = types[1:]
		case f.Type != "ping":
			s.t.Fatalf("want %s, got %.500s", types[0], f.Raw)
		}
	}
	return f
}

// ExpectEvents reads exactly the events with these ids, in order.
func (s *EventSource) ExpectEvents(ids ...uint64) {
	s.t.Helper()
	for _, id := range ids {
		if f := s.Expect("event"); f.ID != id {
			s.t.Fatalf("want event %d, got %.500s", id, f.Raw)
		}
	}
}
