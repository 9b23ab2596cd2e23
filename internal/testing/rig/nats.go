package rig

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

// NATS is a nats-server process with JetStream.
type NATS struct {
	*Process
	// Address is the clients' host:port, and URL is its nats:// form.
	Address, URL string
	StoreDir     string
}

// NewNATS returns a server that has not started. Each of conf is added to its
// configuration file, which sets only listen and jetstream.
func NewNATS(t testing.TB, conf ...string) *NATS {
	t.Helper()
	n := &NATS{Process: NewProcess(t, must(t, natsServer), "-c", "nats.conf"), Address: FreeAddress(t)}
	n.URL, n.StoreDir = "nats://"+n.Address, filepath.Join(n.Dir, "store")
	n.WriteFile("nats.conf", fmt.Sprintf("listen: %q\njetstream { store_dir: %q }\n%s\n", n.Address, n.StoreDir, strings.Join(conf, "\n")))
	return n
}

// UseVersion makes the server run another release of nats-server.
func (n *NATS) UseVersion(version string) {
	n.t.Helper()
	suite.Releases.Require(n.t)
	n.Args[0] = must(n.t, func() (string, error) { return natsRelease(version) })
}

// StartNATS returns a server that accepts connections.
func StartNATS(t testing.TB, conf ...string) *NATS {
	t.Helper()
	n := NewNATS(t, conf...)
	n.Start()
	return n
}

// StartCluster returns three servers that form a cluster, which may have no leader yet.
func StartCluster(t testing.TB) (nodes []*NATS) {
	t.Helper()
	routes := []string{FreeAddress(t), FreeAddress(t), FreeAddress(t)}
	for i, route := range routes {
		member := fmt.Sprintf(`server_name: n%d, cluster {name: c, listen: %q, routes: ["nats://%s"]}`, i, route, strings.Join(routes, `", "nats://`))
		nodes = append(nodes, StartNATS(t, member))
	}
	return nodes
}

// Start launches the server, on the same port and store each time, and waits until it accepts connections.
func (n *NATS) Start() {
	n.t.Helper()
	const ready = "Server is ready"
	before := strings.Count(n.Log(), ready)
	n.Launch()
	n.await("nats-server to start", func() bool { return strings.Count(n.Log(), ready) > before })
}

// Restart kills the server and starts it again.
func (n *NATS) Restart() {
	n.t.Helper()
	n.Kill()
	n.Start()
}

// Producer is a stock NATS client that reconnects for ever.
type Producer struct {
	Conn *nats.Conn
	JS   jetstream.JetStream
	t    testing.TB
}

// Connect connects a producer until the test ends.
func Connect(t testing.TB, url string, opts ...nats.Option) *Producer {
	t.Helper()
	nc, err := nats.Connect(url, append([]nats.Option{
		nats.Timeout(Patience),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(50 * time.Millisecond),
		nats.ReconnectJitter(0, 0),
	}, opts...)...)
	if err != nil {
		t.Fatalf("connect to NATS: %v", err)
	}
	t.Cleanup(nc.Close)
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(Patience))
	if err != nil {
		t.Fatal(err)
	}
	return &Producer{Conn: nc, JS: js, t: t}
}

// Publish stores a message and returns its id. header alternates names and values.
func (p *Producer) Publish(subject, body string, header ...string) uint64 {
	p.t.Helper()
	msg := nats.NewMsg(subject)
	msg.Data = []byte(body)
	for i := 0; i < len(header); i += 2 {
		msg.Header.Add(header[i], header[i+1])
	}
	// After a restart, a write can still go to the old connection and be lost.
	Eventually(p.t, "the producer to be connected", func() bool { return p.Conn.FlushTimeout(Patience) == nil })
	ack, err := p.JS.PublishMsg(context.Background(), msg)
	if err != nil {
		p.t.Fatalf("publish to %s: %v", subject, err)
	}
	return ack.Sequence
}

// PublishBatch stores one atomic batch, and returns the id of its last message. messages alternates subjects and bodies.
func (p *Producer) PublishBatch(messages ...string) uint64 {
	p.t.Helper()
	batch, err := jetstreamext.NewBatchPublisher(p.JS)
	for ; err == nil && len(messages) > 2; messages = messages[2:] {
		err = batch.Add(messages[0], []byte(messages[1]))
	}
	var ack *jetstreamext.BatchAck
	if err == nil {
		ack, err = batch.Commit(context.Background(), messages[0], []byte(messages[1]))
	}
	if err != nil {
		p.t.Fatalf("publish a batch: %v", err)
	}
	return ack.Sequence
}

// PublishMany stores a message n times, a window at a time, and returns the last id.
func (p *Producer) PublishMany(subject, body string, n int) uint64 {
	p.t.Helper()
	data, window := []byte(body), max(1, min(2000, (2<<20)/(len(body)+1)))
	for i := 1; i < n; i++ {
		if i%window == 0 {
			p.Publish(subject, body)
		} else if err := p.Conn.Publish(subject, data); err != nil {
			p.t.Fatalf("publish to %s: %v", subject, err)
		}
	}
	return p.Publish(subject, body)
}

// Insert is a State Protocol change of the type "item". value is JSON.
func Insert(key, value string) string {
	return fmt.Sprintf(`{"type":"item","key":%q,"value":%s,"headers":{"operation":"insert"}}`, key, value)
}
