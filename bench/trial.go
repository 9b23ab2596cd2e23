//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// The servers that a trial can run.
const (
	ours       = "jetbridge"
	peer       = "centrifugo"
	peerTuned  = "centrifugo-tuned"
	natsSocket = "nats"
	bareLoop   = "bareloop"
	atCommit   = "jetbridge@" // followed by a commit
)

// trial is a scenario at one size against one server.
type trial struct {
	server, scenario string
	subs, events     int
}

func (t trial) String() string {
	return fmt.Sprintf("%s-%s-%dx%d", t.scenario, t.server, t.subs, t.events)
}

// measure runs a trial once, on a fresh server.
func (o *options) measure(ctx context.Context, t trial) (result, error) {
	dir, err := os.MkdirTemp("", "jetbridge-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	runtime.GC() // so that this run's clients do not collect the last one's

	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	sc := scenarios[t.scenario]
	r := &run{ctx: ctx, fail: fail, res: result{}, subs: t.subs, events: t.events, channels: 1, compressed: sc.setup.compressed, archives: o.archives}
	r.target, r.server = o.target(t.server, sc.setup), &server{bin: o.programs[t.server], dir: dir, fail: fail}
	if t.server == ours || strings.HasPrefix(t.server, atCommit) {
		r.server.env = o.env
		if o.perf != "" {
			r.perf = filepath.Join(o.perf, t.String()+".data")
		}
	}
	defer func() {
		// The server goes first, which leaves no client's port in TIME_WAIT.
		r.server.stop()
		r.target.close()
		for _, cr := range r.crowds {
			cr.leave()
		}
	}()
	if err = r.target.start(ctx, r.server); err == nil {
		err = sc.run(r)
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nThe end of the server's log:\n%s", err, r.server.logTail())
	}
	return r.res, nil
}

func (o *options) target(server string, s setup) target {
	switch {
	case server == peer, server == peerTuned:
		return &centrifugo{tuned: server == peerTuned, setup: s}
	case server == natsSocket:
		return &natsWebSocket{}
	case server == bareLoop:
		return &loop{}
	case s.table != noTable:
		return &postgres{jetbridge: &jetbridge{setup: s}}
	case s.nodes > 0:
		return &cluster{jetbridge: &jetbridge{setup: s}, natsProgram: o.programs[natsSocket]}
	default:
		return &jetbridge{setup: s}
	}
}
