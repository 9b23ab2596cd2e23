package faults

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// setStorageLimit writes a node's accounts. Clients without a login use one that may store so many bytes, where -1 is any.
func setStorageLimit(n *rig.NATS, bytes string) {
	n.WriteFile("accounts.conf", `
accounts {
  APP { jetstream { max_file: `+bytes+` }, users: [{user: app, password: app}] }
  SYS { users: [{user: sys, password: sys}] }
}
system_account: SYS
no_auth_user: app
`)
}

// report asks a node about itself.
func (c *cluster) report(node int, kind, request string, reply any) {
	c.t.Helper()
	nc := rig.Connect(c.t, c.nodes[node].URL, nats.UserInfo("sys", "sys")).Conn
	defer nc.Close()
	msg, err := nc.Request("$SYS.REQ.SERVER."+nc.ConnectedServerId()+"."+kind, []byte(request), rig.Patience)
	must(c.t, err)
	must(c.t, json.Unmarshal(msg.Data, reply))
}

// streamCopy is one node's view of a stream.
type streamCopy struct {
	Name   string
	Config jetstream.StreamConfig
	State  jetstream.StreamState
}

// copyOn waits until a node has a replica of the stream, and returns its view.
func (c *cluster) copyOn(node int) (found streamCopy) {
	c.t.Helper()
	rig.Eventually(c.t, "the node to report its replica", func() bool {
		var reply struct {
			Data struct {
				Accounts []struct {
					Streams []streamCopy `json:"stream_detail"`
				} `json:"account_details"`
			}
		}
		c.report(node, "JSZ", `{"accounts":true,"streams":true,"config":true}`, &reply)
		for _, account := range reply.Data.Accounts {
			for _, found = range account.Streams {
				if found.Name == c.stream {
					return true
				}
			}
		}
		return false
	})
	return found
}

// fillStorage lowers the account's limit below what it has stored, so that every stream refuses writes.
func (w *world) fillStorage(*rand.Rand) func() {
	const accountResourcesExceeded = 10002
	limit := func(bytes string) {
		for _, n := range w.nodes {
			setStorageLimit(n, bytes)
			n.Signal(syscall.SIGHUP)
		}
	}
	limit("1")
	rig.Eventually(w.t, "NATS to refuse a write", func() bool {
		node, _ := w.leader()
		_, err := w.attempt(w.open, node, subjects[0], w.prepare(subjects[0], "update", "full", 0))
		refusal, ok := errors.AsType[*jetstream.APIError](err)
		return ok && refusal.ErrorCode == accountResourcesExceeded
	})
	return func() { limit("-1") }
}

// addMirror adds a mirror that answers reads in the stream's name. It has only one topic,
// under other subjects, and keeps what is removed from the stream.
func (w *world) addMirror() {
	w.mustPublish(0, subjects[0])
	rig.Eventually(w.t, "the cluster to create a mirror", func() bool {
		ctx, cancel := context.WithTimeout(w.open, 2*time.Second)
		defer cancel()
		_, err := w.clients[0].JS.CreateStream(ctx, jetstream.StreamConfig{Name: "ARCHIVE", AllowDirect: true, MirrorDirect: true, Mirror: &jetstream.StreamSource{
			Name: w.stream, SubjectTransforms: []jetstream.SubjectTransformConfig{{Source: "orders.>", Destination: "archive.orders.>"}},
		}})
		return err == nil
	})
	rig.Eventually(w.t, "the mirror to answer a read", func() bool {
		reply, err := w.clients[0].Conn.Request("$JS.API.DIRECT.GET."+w.stream, []byte(`{"seq":1,"next_by_subj":">"}`), time.Second)
		return err == nil && reply.Header.Get("Nats-Stream") == "ARCHIVE"
	})
}

// stall stops something again and again until it is mended. Each stall is too short for a
// timeout or an election, and about as long as a bridge trusts its revocations.
func (w *world) stall(rng *rand.Rand, stop, resume func()) (mend func()) {
	rng = rand.New(rand.NewPCG(rng.Uint64(), 0))
	ctx, cancel := context.WithCancel(w.open)
	var stalling sync.WaitGroup
	stalling.Go(func() {
		for ctx.Err() == nil {
			stop()
			pause(ctx, between(rng, 100*time.Millisecond, 2*time.Second))
			resume()
			pause(ctx, between(rng, 20*time.Millisecond, 400*time.Millisecond))
		}
	})
	return func() {
		cancel()
		stalling.Wait()
	}
}
