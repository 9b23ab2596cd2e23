//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"

	"github.com/nats-io/nats.go"
)

// natsWebSocket is nats-server with its own WebSocket listener. It stores nothing, so it cannot resume.
type natsWebSocket struct {
	addr string
	conn *nats.Conn
}

func (t *natsWebSocket) start(ctx context.Context, s *server) error {
	ports, err := freePorts()
	if err != nil {
		return err
	}
	t.addr = loopback(ports[1])
	config := fmt.Sprintf("listen: %q\nwebsocket {listen: %q, no_tls: true}\n", loopback(ports[0]), t.addr)
	if err := s.startWithConfig("nats.conf", config, "--config"); err != nil {
		return err
	}
	// The WebSocket listener is opened before this one.
	return retry(ctx, func() (err error) {
		t.conn, err = nats.Connect("nats://"+loopback(ports[0]), nats.NoReconnect())
		return err
	})
}

func (t *natsWebSocket) publish(ctx context.Context, batch []event) error {
	for _, e := range batch {
		if err := t.conn.Publish("bench."+e.channel, e.payload); err != nil {
			return err
		}
	}
	return t.conn.FlushWithContext(ctx)
}

func (t *natsWebSocket) session(channel string, _ *cursor) session {
	return &natsSession{addr: t.addr, channel: channel}
}

func (t *natsWebSocket) close() {
	if t.conn != nil {
		t.conn.Close()
	}
}

type natsSession struct {
	addr, channel string
	unread        []byte // a WebSocket message may end within a line
}

func (s *natsSession) endpoint() (string, []string) { return "ws://" + s.addr, nil }

func (s *natsSession) open(c *client) error {
	return c.send("CONNECT {\"verbose\":false}\r\nSUB bench." + s.channel + " 1\r\nPING\r\n")
}

func (s *natsSession) receive(c *client, msg []byte) (err error) {
	s.unread = append(s.unread, msg...)
	end := bytes.LastIndexByte(s.unread, '\n') + 1
	for line := range bytes.Lines(s.unread[:end]) {
		switch {
		case hasPrefix(line, "{"):
			err = c.scan(line)
		case hasPrefix(line, "PONG"):
			c.subscribed()
		case hasPrefix(line, "PING"):
			err = c.send("PONG\r\n")
		case !hasPrefix(line, "MSG") && !hasPrefix(line, "INFO"):
			err = fmt.Errorf("unexpected line: %.200s", line)
		}
		if err != nil {
			return err
		}
	}
	s.unread = append(s.unread[:0], s.unread[end:]...)
	return nil
}

func (s *natsSession) cursor([]byte) cursor { return cursor{} }
