//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// batchSize is how many events are published before waiting for the server to accept them.
const batchSize = 100

// run is one scenario in progress.
type run struct {
	ctx      context.Context
	fail     func(error) // ends ctx; the first error wins
	target   target
	server   *server
	res      result
	crowds   []*crowd
	archives *archives
	perf     string // where to write a profile of the metered phase, if anywhere

	subs, events, channels int
	timed, compressed      bool
}

// result holds the figures of a run by name.
type result map[string]float64

// channelOf deals events, numbered from 1, to the channels in turn.
func (r *run) channelOf(n int) string { return fmt.Sprintf("c%d", (n-1)%r.channels) }

func (r *run) publish(first, last int) error {
	padding := pad
	if r.compressed {
		padding = largePad
	}
	return r.publishEach(first, last, func(n int) event { return event{r.channelOf(n), paddedPayload(n, padding)} })
}

// publishOthers publishes to a channel that nobody reads. A subscriber who got one
// of these events would fail, as none expects number 0.
func (r *run) publishOthers(count int) error {
	other := event{"other", payload(0)}
	return r.publishEach(1, count, func(int) event { return other })
}

func (r *run) publishEach(first, last int, numbered func(int) event) error {
	for n := first; n <= last; {
		var batch []event
		for ; n <= last && len(batch) < batchSize; n++ {
			batch = append(batch, numbered(n))
		}
		if err := r.target.publish(r.ctx, batch); err != nil {
			r.fail(fmt.Errorf("publish: %w", err))
			return context.Cause(r.ctx)
		}
	}
	return nil
}

// deliver publishes events and waits until the crowd has all it expects.
func (r *run) deliver(cr *crowd, first, last int) error {
	if err := r.publish(first, last); err != nil {
		return err
	}
	return r.await(cr.finished, "caught up")
}

func (r *run) usage(pid int) usage {
	u, err := readUsage(pid)
	if err != nil {
		r.fail(err)
	}
	return u
}

// serverUsage is the sum over all the processes under test.
func (r *run) serverUsage() usage {
	return r.usageOf(append([]*server{r.server}, r.server.beside...)...)
}

func (r *run) usageOf(servers ...*server) (sum usage) {
	for _, s := range servers {
		u := r.usage(s.cmd.Process.Pid)
		sum = usage{sum.cpu + u.cpu, sum.system + u.system, sum.rssKiB + u.rssKiB}
	}
	return sum
}

// settle waits, for 5 s at most, until the server has stopped working, so that
// one phase is not charged for the one before.
func (r *run) settle() error {
	for range 25 {
		before := r.serverUsage().cpu
		if err := sleep(r.ctx, 200*time.Millisecond); err != nil {
			return err
		}
		if r.serverUsage().cpu-before < 0.015 {
			break
		}
	}
	return nil
}

// meter runs phase, which makes so many deliveries, and records what it cost.
func (r *run) meter(deliveries int, phase func() error) (err error) {
	if r.perf != "" {
		stop, startErr := startPerf(r.server.cmd.Process.Pid, r.perf)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	if err := r.settle(); err != nil {
		return err
	}
	server0, self0, start := r.serverUsage(), r.usage(os.Getpid()), time.Now()
	if err := phase(); err != nil {
		return err
	}
	wall := time.Since(start).Seconds()
	// What the phase left to flush or collect is part of its cost.
	if err := r.settle(); err != nil {
		return err
	}
	server1, self1 := r.serverUsage(), r.usage(os.Getpid())
	cpu := server1.cpu - server0.cpu
	r.res[wallSeconds.key] = wall
	r.res[cpuSeconds.key] = cpu
	r.res["server_sys_s"] = server1.system - server0.system
	r.res["server_rss_mib"] = server1.rssKiB / 1024
	r.res["bench_cpu_s"] = self1.cpu - self0.cpu
	if deliveries > 0 {
		r.res[perCPUSecond.key] = float64(deliveries) / cpu
		r.res[perSecond.key] = float64(deliveries) / wall
		r.res[deliveryCost.key] = cpu * 1e6 / float64(deliveries)
	}
	return context.Cause(r.ctx)
}
