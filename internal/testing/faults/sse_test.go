package faults

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// listen is visit for Server-Sent Events.
func (r *reader) listen(ctx context.Context, b *replica) error {
	req, err := r.eventsRequest(ctx, b)
	if err != nil {
		return err
	}
	res, err := (&http.Transport{DisableKeepAlives: true, DialContext: r.dialer().DialContext}).RoundTrip(req)
	if err != nil {
		return nil //nolint:nilerr // the bridge is down
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		problem, _ := io.ReadAll(res.Body)
		return fmt.Errorf("an EventSource would give up on %s %s", res.Status, problem)
	}
	r.begin(b)
	lines := bufio.NewReader(res.Body)
	var id, data string
	for stays := r.newStay(); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return nil //nolint:nilerr // the response has ended or was cut, and an unfinished event does not count
		}
		switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); {
		case field == "id":
			id = value
		case field == "data":
			data = value
		case line == "\n":
			if err := r.handleEvent(id, data); err != nil {
				return fmt.Errorf("%w: id %s, data %.300s", err, id, data)
			}
			if id, data = "", ""; !stays() {
				return nil
			}
		}
	}
}

func (r *reader) eventsRequest(ctx context.Context, b *replica) (*http.Request, error) {
	method, body, query := http.MethodGet, []byte(nil), r.query()
	header := http.Header{"Accept": {"text/event-stream"}}
	if r.framing == ssePost {
		var identifiers []string
		for _, c := range r.cursors {
			identifiers = append(identifiers, r.identifier(c))
		}
		method = http.MethodPost
		body, _ = json.Marshal(identifiers)
	} else if since := r.cursors[0].since(); since != nil && r.epoch != "" {
		// As an EventSource would, the reader leaves an old since in the URL.
		query.Set("since", "0")
		header.Set("Last-Event-ID", fmt.Sprint(r.epoch, ":", *since))
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://"+b.Address+"/events?"+query.Encode(), bytes.NewReader(body))
	if err == nil {
		req.Header = header
	}
	return req, err
}

// handleEvent records an event. An id claims what a ping's cursor does, so the checker
// holds every id to that rule. An event's own id needs no second check.
func (r *reader) handleEvent(id, data string) error {
	if data != "" {
		if err := r.handle([]byte(data)); err != nil {
			return err
		}
	}
	if id == "" {
		return nil
	}
	epoch, text, _ := strings.Cut(id, ":")
	text, _, _ = strings.Cut(text, ":") // The proof follows.
	cursor, err := strconv.ParseUint(text, 10, 64)
	if err != nil || r.epoch != "" && r.epoch != epoch {
		return errors.New("the id is malformed, or its epoch changed though the stream was not replaced")
	}
	r.epoch = epoch
	if !strings.HasPrefix(data, `{"id":`+text+",") {
		r.cursors[0].record(Step{Kind: Ping, ID: cursor})
	}
	return nil
}
