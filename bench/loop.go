//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
)

// loop is the program in bareloop/, whose sockets get the same frames as jetbridge's.
type loop struct{ addr string }

func (t *loop) start(ctx context.Context, s *server) error {
	ports, err := freePorts()
	if err != nil {
		return err
	}
	t.addr = loopback(ports[0])
	if err := s.start(t.addr); err != nil {
		return err
	}
	return retry(ctx, func() error { return t.publish(ctx, nil) })
}

func (t *loop) publish(ctx context.Context, batch []event) error {
	var body []byte
	for _, e := range batch {
		body = fmt.Appendf(body, "%s %s\n", e.channel, e.payload)
	}
	_, err := request(ctx, http.MethodPost, "http://"+t.addr+"/publish", body)
	return err
}

func (t *loop) session(channel string, _ *cursor) session {
	return &jetbridgeSession{url: "ws://" + t.addr + "/events/" + channel}
}

func (t *loop) close() {}
