package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// wiring says how nodes and bridges reach the nodes.
type wiring bool

const (
	// linked wiring crosses a link everywhere, so that it can be harmed.
	linked wiring = true
	// direct wiring is for tests of load, as links run in the test's busy process.
	direct wiring = false
)

// cluster is three nats-servers, and the one of their streams that its methods ask about.
type cluster struct {
	t      *testing.T
	wiring wiring
	stream string
	// suffix ends the name of each of the stream's topics. Filters and histories leave it out.
	suffix string
	nodes  [3]*rig.NATS
	// routes[i][j] carries the routes that node i opens to node j.
	routes [3][3]*link
	// clients has one connection to each node, which no link carries.
	clients [3]*rig.Producer
	// note adds a line to the test's timeline.
	note func(format string, args ...any)
}

func nodeName(i int) string { return fmt.Sprint("n", i) }

func startCluster(t *testing.T, wiring wiring) *cluster {
	t.Helper()
	return startClusterOf(t, wiring, "")
}

// startClusterOf runs a release of nats-server, or with none the one in go.mod.
func startClusterOf(t *testing.T, wiring wiring, release string) *cluster {
	t.Helper()
	c := &cluster{t: t, wiring: wiring, stream: "JETBRIDGE"}
	listen := [3]string{rig.FreeAddress(t), rig.FreeAddress(t), rig.FreeAddress(t)}
	for i := range c.nodes {
		var urls []string
		for j, address := range listen {
			if j == i {
				continue
			}
			if wiring == linked {
				c.routes[i][j] = newLink(t, address)
				address = c.routes[i][j].address
			}
			urls = append(urls, fmt.Sprintf("%q", "nats://"+address))
		}
		// Nothing listens on the advertised address, so gossip finds no way around a link.
		c.nodes[i] = rig.NewNATS(t, fmt.Sprintf(
			"server_name: %s\ninclude accounts.conf\ncluster { name: faults, listen: %q, advertise: %q, no_advertise: true, routes: [%s] }",
			nodeName(i), listen[i], rig.FreeAddress(t), strings.Join(urls, ", ")))
		setStorageLimit(c.nodes[i], "-1")
		if release != "" {
			c.nodes[i].UseVersion(release)
		}
	}
	for i, n := range c.nodes {
		n.Start()
		c.clients[i] = rig.Connect(t, n.URL, nats.ReconnectBufSize(-1))
	}
	c.note = newTimeline(t)
	return c
}

// named returns a filter as the bridges and NATS know it.
func (c *cluster) named(f Filter) Filter { return Filter{f.Topic + c.suffix, f.Subject} }

// unnamed undoes named.
func (c *cluster) unnamed(f Filter) Filter {
	return Filter{strings.TrimSuffix(f.Topic, c.suffix), f.Subject}
}

// setRoute sets the links between two nodes.
func (c *cluster) setRoute(i, j int, state linkState) {
	c.routes[i][j].set(state)
	c.routes[j][i].set(state)
}

// isolate sets the links between a node and both others. Its clients stay connected.
func (c *cluster) isolate(i int, state linkState) {
	c.setRoute(i, (i+1)%3, state)
	c.setRoute(i, (i+2)%3, state)
}

// ask sends a request of the JetStream API through one node.
func (c *cluster) ask(node int, api string, request, reply any) error {
	var body []byte
	if request != nil {
		body, _ = json.Marshal(request)
	}
	ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Second)
	defer cancel()
	msg, err := c.clients[node].Conn.RequestWithContext(ctx, "$JS.API."+api+"."+c.stream, body)
	if err != nil {
		return err
	}
	var failure struct{ Error *jetstream.APIError }
	if err := json.Unmarshal(msg.Data, &failure); err != nil {
		return err
	}
	if failure.Error != nil {
		return failure.Error
	}
	if reply == nil {
		return nil
	}
	return json.Unmarshal(msg.Data, reply)
}

// leader waits for a node that leads the stream and hears from a follower, and returns it with its view.
func (c *cluster) leader() (node int, info *jetstream.StreamInfo) {
	c.t.Helper()
	via := 0
	rig.Eventually(c.t, "the stream to have a leader", func() bool {
		via, info = (via+1)%3, new(jetstream.StreamInfo)
		if c.ask(via, "STREAM.INFO", nil, info) != nil {
			return false
		}
		node = slices.Index([]string{nodeName(0), nodeName(1), nodeName(2)}, info.Cluster.Leader)
		return node >= 0 && slices.ContainsFunc(info.Cluster.Replicas, isCurrent)
	})
	return node, info
}

func isCurrent(p *jetstream.PeerInfo) bool {
	return p.Current && !p.Offline && p.Active < 1500*time.Millisecond
}

// whole waits until all three replicas are current.
func (c *cluster) whole() {
	c.t.Helper()
	rig.Eventually(c.t, "all replicas to be current", func() bool {
		_, info := c.leader()
		peers := info.Cluster.Replicas
		return len(peers) == 2 && isCurrent(peers[0]) && isCurrent(peers[1])
	})
}

// command has the leader's node carry out a request, which must be safe to repeat.
func (c *cluster) command(api string, request any) {
	c.t.Helper()
	rig.Eventually(c.t, api+" to succeed", func() bool {
		node, _ := c.leader()
		err := c.ask(node, api, request, nil)
		if err != nil {
			c.note("  %s: %v", api, err)
		}
		return err == nil
	})
}

// create waits for a new cluster to take a stream.
func (c *cluster) create(config jetstream.StreamConfig) (stream jetstream.Stream) {
	c.t.Helper()
	rig.Eventually(c.t, "the cluster to create "+config.Name, func() bool {
		// A cluster that has no leader yet does not answer.
		ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Second)
		defer cancel()
		stream, _ = c.clients[0].JS.CreateStream(ctx, config)
		return stream != nil
	})
	return stream
}

// moveLeader makes a node the stream's leader.
func (c *cluster) moveLeader(to int) {
	c.t.Helper()
	rig.Eventually(c.t, "the leader to move", func() bool {
		node, _ := c.leader()
		if node != to {
			// Whether it worked shows in the next round.
			_ = c.ask(node, "STREAM.LEADER.STEPDOWN", map[string]any{"placement": map[string]string{"preferred": nodeName(to)}}, nil)
		}
		return node == to
	})
}

// storedMessage is a message as the leader gives it.
type storedMessage struct {
	Seq        uint64
	Hdrs, Data []byte
}

// firstFrom asks the leader, which was last seen on a node, for the first message at or after
// an id. It returns the zero value if there is none.
func (c *cluster) firstFrom(node int, id uint64) storedMessage {
	c.t.Helper()
	var reply struct{ Message storedMessage }
	rig.Eventually(c.t, "the leader to give a message", func() bool {
		err := c.ask(node, "STREAM.MSG.GET", map[string]any{"seq": id, "next_by_subj": ">"}, &reply)
		if err == nil || errors.Is(err, jetstream.ErrMsgNotFound) {
			return true
		}
		node, _ = c.leader()
		return false
	})
	return reply.Message
}

// lookUp asks the leader for the Nats-Msg-Id of a stored message. It is empty if the message was removed.
func (c *cluster) lookUp(id uint64) string {
	c.t.Helper()
	node, _ := c.leader()
	m := c.firstFrom(node, id)
	if m.Seq != id {
		return ""
	}
	header, err := nats.DecodeHeadersMsg(m.Hdrs)
	must(c.t, err)
	return header.Get(jetstream.MsgIDHeader)
}

// replica is a bridge, with its links to the nodes.
type replica struct {
	*rig.Bridge
	links []*link
}

// settings are those of a bridge on a cluster, given its cache_bytes.
const settings = `
log: {level: debug}
auth: {anonymous: true}
stream: {replicas: 3}
limits: {cache_bytes: %s}
topics:
  - {name: orders, reach: published, state: true}
  - {name: chat, reach: published}
`

// newBridge returns a bridge that has not started. more is appended to its settings.
func (c *cluster) newBridge(cacheBytes string, more ...string) *replica {
	r := &replica{}
	var urls []string
	for _, n := range c.nodes {
		address := n.Address
		if c.wiring == linked {
			l := newLink(c.t, address)
			r.links, address = append(r.links, l), l.address
		}
		urls = append(urls, "nats://"+address)
	}
	r.Bridge = rig.NewBridge(c.t, strings.Join(urls, ","), fmt.Sprintf(settings, cacheBytes)+strings.Join(more, ""))
	return r
}

func (r *replica) setLinks(state linkState) {
	for _, l := range r.links {
		l.set(state)
	}
}

// startTogether starts bridges at once, so that they race to create the stream.
func startTogether(bridges ...*replica) []*replica {
	for _, b := range bridges {
		b.Launch()
	}
	for _, b := range bridges {
		b.WaitReady()
	}
	return bridges
}
