//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
)

// centrifugo is Centrifugo v6: memory engine, JSON protocol, history and recovery on.
type centrifugo struct {
	setup setup // of which only the transport counts
	tuned bool
	addr  string
}

const centrifugoConfig = `{
  "http_server": {"address": "127.0.0.1", "port": %d, "tls": {"enabled": %t, "cert_pem": "cert.pem", "key_pem": "key.pem"}},
  "usage_stats": {"disabled": true},
  "log": {"level": "warn"},
  "health": {"enabled": true},
  "http_api": {"insecure": true},
  "client": {"allow_anonymous_connect_without_token": true},
  "websocket": {"compression": %t%s},
  "uni_sse": {"enabled": %t},
  "channel": {"without_namespace": {
    "allow_subscribe_for_client": true, "allow_subscribe_for_anonymous": true,
    "history_size": %d, "history_ttl": "300s", "force_recovery": true
  }}
}`

// centrifugoTuning is what the open-source edition offers: write_delay and
// channel batching belong to Centrifugo PRO.
const centrifugoTuning = `"use_write_buffer_pool": true, "read_buffer_size": 512`

func (t *centrifugo) start(ctx context.Context, s *server) error {
	ports, err := freePorts()
	if err != nil {
		return err
	}
	t.addr = loopback(ports[0])
	tuning := ""
	if t.tuned {
		tuning = ", " + centrifugoTuning
	}
	config := fmt.Sprintf(centrifugoConfig, ports[0], t.setup.tls, t.setup.compressed, tuning, t.setup.sse, historySize)
	if err := s.startWithConfig("config.json", config, "--config"); err != nil {
		return err
	}
	return awaitHTTP(ctx, t.setup.scheme("http")+t.addr+"/health")
}

func (t *centrifugo) publish(ctx context.Context, batch []event) error {
	commands := make([][]byte, len(batch))
	for i, e := range batch {
		commands[i] = fmt.Appendf(nil, `{"publish":{"channel":%q,"data":%s}}`, e.channel, e.payload)
	}
	body := fmt.Appendf(nil, `{"commands":[%s]}`, bytes.Join(commands, []byte(",")))
	reply, err := request(ctx, http.MethodPost, t.setup.scheme("http")+t.addr+"/api/batch", body)
	if err == nil && contains(reply, `"error"`) {
		err = fmt.Errorf("refused: %.200s", reply)
	}
	return err
}

func (t *centrifugo) session(channel string, from *cursor) session {
	s := centrifugoSession{scheme: t.setup.scheme("ws"), addr: t.addr, channel: channel, from: from}
	if t.setup.sse {
		return &centrifugoSSE{s}
	}
	return &s
}

func (t *centrifugo) close() {}

type centrifugoSession struct {
	scheme, addr, channel, epoch string
	from                         *cursor
}

func (s *centrifugoSession) endpoint() (string, []string) {
	return s.scheme + s.addr + "/connection/websocket", nil
}

func (s *centrifugoSession) open(c *client) error {
	resume := ""
	if s.from != nil {
		resume = fmt.Sprintf(`,"recover":true,"epoch":%q,"offset":%d`, s.from.epoch, s.from.offset)
	}
	return c.send(`{"id":1,"connect":{}}` + "\n" + fmt.Sprintf(`{"id":2,"subscribe":{"channel":%q%s}}`, s.channel, resume))
}

// receive handles a message, which holds one or more replies, one to a line.
func (s *centrifugoSession) receive(c *client, msg []byte) error {
	for line := range bytes.Lines(msg) {
		var err error
		switch {
		case hasPrefix(line, `{"push"`):
			err = c.scan(line)
		case hasPrefix(line, `{}`): // ping
			err = c.send(`{}`)
		case hasPrefix(line, `{"id":1,"connect"`):
		case hasPrefix(line, `{"id":2,"subscribe"`):
			s.epoch = stringAfter(line, `"epoch":"`)
			c.subscribed()
			err = c.scan(line) // recovered events come inside the reply
		default:
			err = fmt.Errorf("unexpected reply: %.200s", line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *centrifugoSession) cursor(last []byte) cursor {
	offset, _, _ := intAfter(last, `"offset":`)
	return cursor{s.epoch, offset}
}

// centrifugoSSE uses the unidirectional transport, which like ours subscribes in the URL. It does not resume.
type centrifugoSSE struct{ centrifugoSession }

func (s *centrifugoSSE) endpoint() (string, []string) {
	return "http://" + s.addr + "/connection/uni_sse?cf_connect=" + url.QueryEscape(fmt.Sprintf(`{"subs":{%q:{}}}`, s.channel)), nil
}

func (s *centrifugoSSE) receive(c *client, msg []byte) error {
	switch {
	case hasPrefix(msg, `{"channel"`):
		return c.scan(msg)
	case hasPrefix(msg, `{"connect"`) && contains(msg, `"subs"`):
		c.subscribed()
	case !hasPrefix(msg, `{}`): // ping
		return fmt.Errorf("unexpected event: %.200s", msg)
	}
	return nil
}
