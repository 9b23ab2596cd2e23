//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gorilla/websocket"
)

// client is one subscriber. It expects exactly the events numbered next,
// next+step, ... up to last, and fails on any other.
type client struct {
	session          session
	next, step, last int64
	timed            bool   // record latencies
	compressed       bool   // require permessage-deflate
	subscribed       func() // may be called more than once
	finished         func()

	conn      *websocket.Conn
	latencies []time.Duration
	cursor    cursor // set before finished is called
}

// run reads until ctx ends or something goes wrong.
func (c *client) run(ctx context.Context) error {
	url, subprotocols := c.session.endpoint()
	if strings.HasPrefix(url, "http:") {
		return c.readEvents(ctx, url)
	}
	dialer := websocket.Dialer{ReadBufferSize: 16 << 10, WriteBufferSize: 512, Subprotocols: subprotocols, EnableCompression: c.compressed}
	dialer.TLSClientConfig = certificate.clientConfig()
	conn, resp, err := dialer.DialContext(ctx, url, nil)
	if err != nil {
		return err
	}
	c.conn = conn
	defer c.conn.Close()
	if c.compressed && resp.Header.Get("Sec-WebSocket-Extensions") == "" {
		return errors.New("the server declined compression")
	}
	defer context.AfterFunc(ctx, func() { c.conn.Close() })()
	if err := c.session.open(c); err != nil {
		return err
	}
	var msg bytes.Buffer
	for {
		_, r, err := c.conn.NextReader()
		if err != nil {
			return err
		}
		msg.Reset()
		if _, err := msg.ReadFrom(r); err != nil {
			return err
		}
		if err := c.session.receive(c, msg.Bytes()); err != nil {
			return err
		}
	}
}

func (c *client) send(text string) error {
	return c.conn.WriteMessage(websocket.TextMessage, []byte(text))
}

// scan checks every event in b, without decoding the JSON around them.
func (c *client) scan(b []byte) error {
	for rest := b; ; {
		n, after, found := intAfter(rest, numberKey)
		if !found {
			return nil
		}
		rest = after
		if n != c.next || n > c.last {
			return fmt.Errorf("got event %d out of order", n)
		}
		if c.timed {
			sent, _, _ := intAfter(rest, timeKey)
			c.latencies = append(c.latencies, time.Since(time.Unix(0, sent)))
		}
		if c.next += c.step; c.next > c.last {
			c.cursor = c.session.cursor(b)
			c.finished()
		}
	}
}
