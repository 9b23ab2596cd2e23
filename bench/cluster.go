//go:build linux

package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
)

var (
	natsCost   = figure{"nats_us_per_event", "CPU µs per event, all NATS nodes", false}
	bridgeCost = figure{"bridge_us_per_event", "CPU µs per event, each bridge", false}
)

// cluster is one or more bridges on NATS servers of their own. Sockets are dealt to the bridges in turn.
type cluster struct {
	*jetbridge  // the first, through whose connection events are published
	natsProgram string
	natsServers []*server
	all         []*jetbridge
	sessions    int
}

func (t *cluster) start(ctx context.Context, s *server) error {
	if err := t.startNATS(s); err != nil {
		return err
	}
	t.all = []*jetbridge{t.jetbridge}
	if err := t.jetbridge.start(ctx, s); err != nil {
		return err
	}
	for range t.bridges - 1 {
		process, err := s.another(s.bin, s.env)
		if err != nil {
			return err
		}
		bridge := &jetbridge{setup: t.setup, natsURL: t.natsURL}
		t.all = append(t.all, bridge)
		if err := bridge.start(ctx, process); err != nil {
			return err
		}
	}
	return t.publishThroughFollower(ctx)
}

// publishThroughFollower moves the producer to a node that does not lead the stream, where two in three
// producers are. That costs NATS about a quarter more, so a node chosen by chance would make the rows unsteady.
func (t *cluster) publishThroughFollower(ctx context.Context) error {
	if t.nodes == 1 {
		return nil
	}
	stream, err := t.js.Stream(ctx, "JETBRIDGE")
	if err != nil {
		return err
	}
	urls := strings.Split(t.natsURL, ",")
	follower := urls[0]
	if stream.CachedInfo().Cluster.Leader == nodeName(0) {
		follower = urls[1]
	}
	t.jetbridge.close()
	return t.connect(follower)
}

func nodeName(i int) string { return fmt.Sprint("n", i) }

func (t *cluster) startNATS(s *server) error {
	ports, err := freePorts()
	if err != nil {
		return err
	}
	clientPorts, routePorts := ports[:t.nodes], ports[t.nodes:2*t.nodes]
	var urls, routes []string
	for i := range t.nodes {
		urls, routes = append(urls, "nats://"+loopback(clientPorts[i])), append(routes, strconv.Quote("nats://"+loopback(routePorts[i])))
	}
	t.natsURL = strings.Join(urls, ",")
	for i := range t.nodes {
		config := fmt.Sprintf("server_name: %s\nlisten: %q\njetstream {store_dir: data}\n", nodeName(i), loopback(clientPorts[i]))
		if t.nodes > 1 {
			config += fmt.Sprintf("cluster {name: bench, listen: %q, routes: [%s]}\n", loopback(routePorts[i]), strings.Join(routes, ","))
		}
		node, err := s.another(t.natsProgram, nil)
		if err != nil {
			return err
		}
		t.natsServers = append(t.natsServers, node)
		if err := node.startWithConfig("nats.conf", config, "--config"); err != nil {
			return err
		}
	}
	return nil
}

func (t *cluster) session(channel string, from *cursor) session {
	t.sessions++
	return t.all[t.sessions%len(t.all)].session(channel, from)
}

func (t *cluster) close() {
	for _, bridge := range t.all {
		bridge.close()
	}
}

// sharedSparse is sparse on a cluster, with the CPU time divided between NATS and the bridges.
func sharedSparse(r *run) error {
	t := r.target.(*cluster)
	if err := r.channelEach(); err != nil {
		return err
	}
	cr, err := r.join(1, r.events, nil)
	if err != nil {
		return err
	}
	var natsBefore, allBefore float64
	err = r.meter(r.events, func() error {
		natsBefore, allBefore = r.usageOf(t.natsServers...).cpu, r.serverUsage().cpu
		return r.deliver(cr, 1, r.events)
	})
	nats, all := r.usageOf(t.natsServers...).cpu-natsBefore, r.serverUsage().cpu-allBefore
	r.res[natsCost.key] = nats * 1e6 / float64(r.events)
	r.res[bridgeCost.key] = (all - nats) * 1e6 / float64(r.events*t.bridges)
	return err
}
