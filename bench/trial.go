//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

// The servers that a trial can run.
const (
	ours      = "jetbridge"
	peer      = "centrifugo"
	peerTuned = "centrifugo-tuned"
)

// trial is a scenario at one size against one server.
type trial struct {
	server, scenario string
	subs, events     int
}

func (t trial) String() string {
	return fmt.Sprintf("%s-%s-%dx%d", t.scenario, t.server, t.subs, t.events)
}

// results holds every run of each trial.
type results map[trial][]result

func (rs results) median(t trial, f figure) float64 {
	var values []float64
	for _, r := range rs[t] {
		values = append(values, r[f.key])
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// measureAll goes round the trials, so that a machine that drifts favours none of
// them, and logs each run as a line of JSON. The first failure ends it: a speed is
// worth nothing unless everyone got everything.
func (o *options) measureAll(ctx context.Context, trials []trial, log io.Writer) (results, error) {
	all := results{}
	for round := 1; round <= o.runs; round++ {
		for _, t := range trials {
			res, err := o.measure(ctx, t)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", t, err)
			}
			all[t] = append(all[t], res)
			figures := maps.Clone(res)
			for name, v := range figures {
				figures[name] = math.Round(v*1000) / 1000
			}
			if err := json.NewEncoder(log).Encode(map[string]any{t.String(): figures}); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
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
	if t.server == ours {
		r.target, r.server = &jetbridge{setup: sc.setup}, &server{bin: o.jetbridge, dir: dir, env: o.env, fail: fail}
		if sc.setup.table != noTable {
			r.target = &postgres{jetbridge: &jetbridge{setup: sc.setup}}
		}
		if o.perf != "" {
			r.perf = filepath.Join(o.perf, t.String()+".data")
		}
	} else {
		r.target, r.server = &centrifugo{tuned: t.server == peerTuned, setup: sc.setup}, &server{bin: o.centrifugo, dir: dir, fail: fail}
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
