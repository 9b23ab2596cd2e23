//go:build linux

package main

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// setup is how a scenario differs from anonymous readers of a published topic, in
// the plain framing, with default limits.
type setup struct {
	kiosk          bool // subscribe by a frame, in Kiosk's framing
	commits        bool // with kiosk, ask for commit frames
	sse            bool // read Server-Sent Events
	tls            bool // have the server encrypt
	compressed     bool // use permessage-deflate, and payloads of 1 KiB
	principal      bool // a channel is an identity with a JWT, which reads the whole topic
	tenants        bool // a channel is a tenant, whose JWT grants the pattern that it reads
	types          bool // check each value against orderSchema
	smallState     bool // have a second topic, "small", that keeps state
	issues         bool // with smallState, have a third, "issues", with room for a large one
	largeState     bool // keep the topic's state, with room for a large one
	nodes, bridges int  // unless 0, run so many bridges on so many NATS servers, with a replica on each
	cacheBytes     int
	fsync          string
	table          tableUse
}

const orderSchema = `{"type": "object", "required": ["n", "t", "pad"], "additionalProperties": false, "properties": {
	"n": {"type": "integer", "minimum": 0}, "t": {"type": "integer"}, "pad": {"type": "string", "maxLength": 100}}}`

// jetbridge is the bridge with its embedded NATS server, so its CPU time and
// memory include JetStream's.
type jetbridge struct {
	setup
	addr, secret string
	postgresURL  string
	natsURL      string // empty if NATS is embedded
	js           jetstream.JetStream
}

func (t *jetbridge) config(natsAddr string) ([]byte, error) {
	type object = map[string]any
	topic := object{"name": "bench", "reach": "published"}
	config := object{
		"listen":  t.addr,
		"api_key": t.secret,
		// The peer keeps history in memory only, so the log is not synced on every write.
		"nats":   object{"embedded": object{"listen": natsAddr, "data_dir": "data", "fsync": cmp.Or(t.fsync, "2m")}},
		"stream": object{"first_id": 1},
		"auth":   object{"anonymous": true},
		"topics": []object{topic},
	}
	if t.natsURL != "" {
		config["nats"] = object{"url": t.natsURL}
		config["stream"].(object)["replicas"] = t.nodes
	}
	if t.largeState {
		topic["state"] = true
		config["limits"] = object{"max_state_bytes": "1GiB"}
	}
	if t.principal {
		topic["reach"] = "principal"
		config["auth"] = object{"jwt": object{"secret": t.secret}}
	}
	if t.tenants {
		topic["reach"], topic["wildcards"] = "consented", true
		config["auth"] = object{"jwt": object{"secret": t.secret}}
	}
	if t.tls {
		config["tls"] = object{"cert_file": "cert.pem", "key_file": "key.pem"}
	}
	if t.compressed {
		config["compression"] = true
	}
	if t.types {
		topic["types"] = object{"order": json.RawMessage(orderSchema)}
	}
	if t.smallState {
		config["topics"] = []object{topic, {"name": "small", "reach": "published", "state": true}}
	}
	if t.issues {
		config["topics"] = append(config["topics"].([]object), object{"name": "issues", "reach": "published", "state": true})
		config["limits"] = object{"max_state_bytes": "1GiB"}
	}
	if t.cacheBytes > 0 {
		config["limits"] = object{"cache_bytes": t.cacheBytes}
	}
	if t.table != noTable {
		topic["state"] = true
		topic["table"] = object{"name": "bench", "subject": []string{"channel"}, "columns": []string{"n", "t", "pad"}}
		config["postgres"] = object{"url": t.postgresURL}
		config["limits"] = object{"max_state_bytes": "1GiB"}
	}
	return json.Marshal(config)
}

func (t *jetbridge) start(ctx context.Context, s *server) error {
	ports, err := freePorts()
	if err != nil {
		return err
	}
	t.addr, t.secret = loopback(ports[0]), rand.Text()+rand.Text()
	config, err := t.config(loopback(ports[1]))
	if err != nil {
		return err
	}
	if err := s.startWithConfig("jetbridge.json", string(config), "serve", "--config"); err != nil {
		return err
	}
	if err := awaitHTTP(ctx, t.scheme("http")+t.addr+"/readyz"); err != nil {
		return err
	}
	return t.connect(cmp.Or(t.natsURL, "nats://"+loopback(ports[1])))
}

// connect opens the connection on which events are published.
func (t *jetbridge) connect(url string) error {
	nc, err := nats.Connect(url, nats.NoReconnect(), nats.Token(t.secret))
	if err != nil {
		return err
	}
	t.js, err = jetstream.New(nc)
	return err
}

func (t *jetbridge) publish(ctx context.Context, batch []event) (err error) {
	acks := make([]jetstream.PubAckFuture, len(batch))
	for i, e := range batch {
		msg := &nats.Msg{Subject: "bench." + e.channel, Data: e.payload}
		if t.principal {
			msg.Header = nats.Header{"Jetbridge-Audience": {e.channel}}
		}
		if t.tenants {
			msg.Subject += ".p7"
		}
		if acks[i], err = t.js.PublishMsgAsync(msg); err != nil {
			return err
		}
	}
	for _, ack := range acks {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (t *jetbridge) close() {
	if t.js != nil {
		t.js.Conn().Close()
	}
}

func (t *jetbridge) session(channel string, from *cursor) session {
	since := ""
	if from != nil {
		since = fmt.Sprint(from.offset)
	}
	s := &jetbridgeSession{url: t.scheme("ws") + t.addr + "/events"}
	if t.sse {
		s.url = "http://" + t.addr + "/events"
	}
	switch {
	case t.kiosk:
		identifier := fmt.Sprintf(`{"channel":"KioskEvents","topic":"bench","subject":%q,"since":%s}`, channel, cmp.Or(since, "null"))
		s.subprotocols = []string{"actioncable-v1-json"}
		s.command = fmt.Sprintf(`{"command":"subscribe","identifier":%q}`, identifier)
		if t.commits {
			s.url += "?commits=1"
			return &commitSession{jetbridgeSession: s}
		}
	case t.principal:
		s.url += "?topic=bench&since=" + since
		s.subprotocols = []string{"jetbridge", "bearer." + t.token(channel, "")}
	case t.tenants:
		s.url += "?topic=bench:" + channel + ".%3E&since=" + since
		s.subprotocols = []string{"jetbridge", "bearer." + t.token(channel, `"bench:`+channel+`.>"`)}
	default:
		s.url += "?topic=bench:" + channel + "&since=" + since
	}
	return s
}

// token is an HS256 JWT for an identity. grants is the inside of a JSON array.
func (t *jetbridge) token(identity, grants string) string {
	encode := base64.RawURLEncoding.EncodeToString
	now := time.Now()
	claims := fmt.Appendf(nil, `{"sub":%q,"grants":[%s],"iat":%d,"exp":%d}`, identity, grants, now.Unix(), now.Add(time.Hour).Unix())
	signed := encode([]byte(`{"alg":"HS256","typ":"JWT"}`)) + "." + encode(claims)
	mac := hmac.New(sha256.New, []byte(t.secret))
	mac.Write([]byte(signed))
	return signed + "." + encode(mac.Sum(nil))
}

type jetbridgeSession struct {
	url          string
	subprotocols []string
	command      string // subscribes, unless the URL does
	confirmed    bool
	// mayBeTruncated is true if a message of another channel was deleted.
	mayBeTruncated bool
}

func (s *jetbridgeSession) endpoint() (string, []string) { return s.url, s.subprotocols }

func (s *jetbridgeSession) open(c *client) error {
	if s.command == "" {
		return nil
	}
	return c.send(s.command)
}

func (s *jetbridgeSession) receive(c *client, msg []byte) error {
	switch {
	case s.confirmed:
		return c.scan(msg)
	case contains(msg, `"type":"welcome"`), contains(msg, `"type":"ping"`):
		return nil
	case !contains(msg, `"type":"subscribed"`) || contains(msg, `"truncated":true`) && !s.mayBeTruncated:
		return fmt.Errorf("unexpected first frame: %.200s", msg)
	}
	s.confirmed = true
	c.subscribed()
	return nil
}

func (s *jetbridgeSession) cursor(last []byte) cursor {
	id, _, _ := intAfter(last, `"id":`)
	return cursor{offset: id}
}

// commitSession has finished only when a commit follows its last event.
type commitSession struct {
	*jetbridgeSession
	onCommit func() // set once the last event has come
}

func (s *commitSession) open(c *client) error {
	finished := c.finished
	c.finished = func() { s.onCommit = sync.OnceFunc(finished) }
	return s.jetbridgeSession.open(c)
}

func (s *commitSession) receive(c *client, msg []byte) error {
	if !hasPrefix(msg, `{"type":"commit"`) {
		return s.jetbridgeSession.receive(c, msg)
	}
	if s.onCommit != nil {
		s.onCommit()
	}
	return nil
}
