//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"
)

// A target adapts one kind of server.
type target interface {
	// start launches the server and returns once it is ready.
	start(ctx context.Context, s *server) error
	// publish returns once the server has accepted the whole batch.
	publish(ctx context.Context, batch []event) error
	// session prepares one subscription; from is nil unless it resumes.
	session(channel string, from *cursor) session
	close()
}

// A session speaks a server's protocol on one connection.
type session interface {
	// endpoint is what to dial. An http URL is read as Server-Sent Events.
	endpoint() (url string, subprotocols []string)
	// open runs right after the WebSocket handshake.
	open(c *client) error
	// receive handles one WebSocket message. It calls c.subscribed when the
	// server confirms, and passes anything that may hold events to c.scan.
	receive(c *client, msg []byte) error
	// cursor tells where to resume, given the bytes that held the last event.
	cursor(last []byte) cursor
}

// cursor is a position in a server's history.
type cursor struct {
	epoch  string
	offset int64
}

// historySize is how many events per channel the peer keeps for resuming.
const historySize = 300

// httpClient has its own transport so that proxy variables are ignored.
var httpClient = &http.Client{Transport: &http.Transport{TLSClientConfig: certificate.clientConfig()}}

// request takes the header as names and values in turn.
func request(ctx context.Context, method, url string, body []byte, header ...string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := httpClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %.200s", method, url, resp.Status, reply)
	}
	return reply, err
}

// retry calls try until it succeeds or ctx ends.
func retry(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		if cause := sleep(ctx, 25*time.Millisecond); cause != nil {
			return fmt.Errorf("%w (last attempt: %w)", cause, err)
		}
	}
}

func awaitHTTP(ctx context.Context, url string) error {
	return retry(ctx, func() error {
		_, err := request(ctx, http.MethodGet, url, nil)
		return err
	})
}
