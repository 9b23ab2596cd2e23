package jetstream_test

import (
	"net"
	"regexp"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/jetstream"
)

// olderServer is a connection whose streams say that they are on version 2.12.
type olderServer struct{ net.Conn }

var versionMember = regexp.MustCompile(`"_nats.ver":"2\.\d\d`)

func (olderServer) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return olderServer{conn}, err
}

func (c olderServer) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return copy(p, versionMember.ReplaceAll(p[:n], []byte(`"_nats.ver":"2.12`))), err
}

func TestAServerThatCanForgetTheEpochIsNamed(t *testing.T) {
	t.Parallel()
	nc, err := nats.Connect(natstest.Start(t).URL(), nats.SetCustomDialer(olderServer{}))
	ok(t, err)
	t.Cleanup(nc.Close)
	follow(t, nc, jetstream.Options{}, "t").awaitLog(`though nothing was lost" stream=JETBRIDGE version=2.12`)
}
