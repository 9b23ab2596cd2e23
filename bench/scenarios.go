//go:build linux

package main

import (
	"errors"
	"slices"
	"time"
)

// scenario is a load, with the settings that jetbridge meets it with.
type scenario struct {
	run          func(*run) error
	subs, events int
	setup        setup
}

var scenarios = map[string]scenario{
	"burst":        {burst, 1000, 2000, setup{}},
	"kiosk":        {burst, 1000, 2000, setup{kiosk: true}},
	"tls":          {burst, 1000, 2000, setup{tls: true}},
	"tls-idle":     {idle, 9000, 1, setup{tls: true}},
	"sse":          {burst, 1000, 2000, setup{sse: true}},
	"sse-idle":     {idle, 9000, 1, setup{sse: true}},
	"compressed":   {burst, 1000, 500, setup{compressed: true}},
	"idle":         {idle, 9000, 1, setup{}},
	"storm":        {storm, 5000, 100, setup{}},
	"paced":        {paced, 1000, 160, setup{}},
	"sparse":       {sparse, 2000, 50_000, setup{}},
	"principal":    {sparse, 5000, 50_000, setup{principal: true}},
	"tenants":      {sparse, 5000, 50_000, setup{tenants: true}},
	"types":        {sparse, 2000, 50_000, setup{types: true}},
	"cold":         {cold, 5000, 100, setup{cacheBytes: coldCache}},
	"quiet":        {quiet, 1, 1_000_000, setup{}},
	"durable":      {sparse, 100, 10_000, setup{fsync: "always"}},
	"producers":    {producers(64), 0, 40_000, setup{fsync: "always"}},
	"one-producer": {producers(1), 0, 5000, setup{fsync: "always"}},

	"kiosk-commits":  {burst, 1000, 2000, setup{kiosk: true, commits: true}},
	"sparse-kiosk":   {sparse, 2000, 50_000, setup{kiosk: true}},
	"sparse-commits": {sparse, 2000, 50_000, setup{kiosk: true, commits: true}},
	"sparse-5k":      {sparse, 5000, 50_000, setup{}},
	"far":            {far, 5000, 300_000, setup{}},
	"state-load":     {stateLoad, 0, 1_000_000, setup{largeState: true, nodes: 1, bridges: 1}},

	"one-node":  {sharedSparse, 2000, 50_000, setup{nodes: 1, bridges: 1}},
	"cluster-1": {sharedSparse, 2000, 50_000, setup{nodes: 3, bridges: 1}},
	"cluster-2": {sharedSparse, 2000, 50_000, setup{nodes: 3, bridges: 2}},
	"cluster-4": {sharedSparse, 2000, 50_000, setup{nodes: 3, bridges: 4}},

	"bare-whole":     {bareWhole, 0, archiveEvents, setup{smallState: true}},
	"bare-scattered": {bareScattered, 200, archiveEvents, setup{smallState: true}},
	"one-quiet":      {oneQuiet, 1, archiveEvents, setup{smallState: true}},
	"one-quiet-100k": {oneQuiet, 1, archiveEvents / 10, setup{smallState: true}},
	"scattered":      {scattered, 200, archiveEvents, setup{smallState: true}},
	"deleted":        {scatteredDeleted, 200, archiveEvents, setup{smallState: true}},
	"beside-crowd":   {besideCrowd, 200, archiveEvents, setup{smallState: true}},
	"undisturbed":    {undisturbed, 1, archiveEvents, setup{smallState: true}},
	"newest":         {newest, 0, archiveEvents, setup{smallState: true}},

	"read-all":       {reads((*issues).readAll), 0, issueRows, setup{smallState: true, issues: true}},
	"query":          {reads((*issues).query), 0, issueRows, setup{smallState: true, issues: true}},
	"query-1m":       {reads((*issues).query), 0, 10 * issueRows, setup{smallState: true, issues: true}},
	"beside-queries": {besideQueries(crowdOfQueries), 1000, pacedEvents, setup{smallState: true, issues: true}},
	"no-queries":     {besideQueries(0), 1000, pacedEvents, setup{smallState: true, issues: true}},

	"relay":          {sparse, 100, 200_000, setup{fsync: "always", table: relayedTable}},
	"commits":        {commits, 100, 5000, setup{fsync: "always", table: relayedTable}},
	"load":           {firstLoad, 0, 1_000_000, setup{fsync: "always", table: unloadedTable}},
	"load-100k":      {firstLoad, 0, 100_000, setup{fsync: "always", table: unloadedTable}},
	"writes":         {writes, 0, 5000, setup{fsync: "always", table: loggedTable}},
	"relayed-writes": {writes, 0, 5000, setup{fsync: "always", table: relayedTable}},
	"plain-writes":   {writes, 0, 5000, setup{table: plainTable}},
}

// burst publishes to one channel as fast as the server accepts.
func burst(r *run) error { return flood(r, r.subs*r.events) }

// sparse does the same with one channel per subscriber.
func sparse(r *run) error {
	if err := r.channelEach(); err != nil {
		return err
	}
	return flood(r, r.events)
}

// channelEach gives every subscriber a channel of its own.
func (r *run) channelEach() error {
	if r.events < r.subs {
		return errors.New("-events must be at least -subs, as each subscriber has a channel of its own")
	}
	r.channels = r.subs
	return nil
}

func flood(r *run, deliveries int) error {
	cr, err := r.join(1, r.events, nil)
	if err != nil {
		return err
	}
	return r.meter(deliveries, func() error { return r.deliver(cr, 1, r.events) })
}

// paced publishes 20 events a second to one channel and times each delivery.
func paced(r *run) error { return pace(r, time.Second/20, r.subs*r.events) }

// pace publishes one event at each interval, which makes so many deliveries, and times each.
func pace(r *run, interval time.Duration, deliveries int) error {
	r.timed = true
	cr, err := r.join(1, r.events, nil)
	if err != nil {
		return err
	}
	err = r.meter(deliveries, func() error {
		start := time.Now()
		for n := 1; n <= r.events; n++ {
			if err := sleep(r.ctx, time.Until(start.Add(time.Duration(n)*interval))); err != nil {
				return err
			}
			if err := r.publish(n, n); err != nil {
				return err
			}
		}
		return r.await(cr.finished, "caught up")
	})
	if err != nil {
		return err
	}
	var all []time.Duration
	for _, c := range cr.clients {
		all = append(all, c.latencies...)
	}
	slices.Sort(all)
	r.res["p50_ms"] = all[len(all)/2].Seconds() * 1000
	r.res[p99.key] = all[len(all)*99/100].Seconds() * 1000
	return nil
}

// idle holds subscribers of one channel for 3 s and measures the memory they take.
// It publishes first, as a socket that was never written to may lack a buffer.
func idle(r *run) error {
	if err := r.settle(); err != nil {
		return err
	}
	empty := r.serverUsage()
	cr, err := r.join(1, r.events, nil)
	if err != nil {
		return err
	}
	if err := r.deliver(cr, 1, r.events); err != nil {
		return err
	}
	if err := r.meter(0, func() error { return sleep(r.ctx, 3*time.Second) }); err != nil {
		return err
	}
	r.res["empty_rss_mib"] = empty.rssKiB / 1024
	r.res[socketMemory.key] = (r.serverUsage().rssKiB - empty.rssKiB) / float64(r.subs)
	return nil
}

// storm has every subscriber come back at once for the events it missed.
func storm(r *run) error {
	return resume(r, r.events, func() error { return r.publish(2, 1+r.events) })
}

const coldCache = 1 << 20

// cold is a storm for events that others have pushed out of the cache.
func cold(r *run) error {
	return resume(r, r.events, func() error {
		if err := r.publish(2, 1+r.events); err != nil {
			return err
		}
		return r.publishOthers(2 * coldCache / len(payload(0)))
	})
}

// quiet resumes a channel that had one event before a great many others, and one after.
func quiet(r *run) error {
	return resume(r, 2, func() error {
		return errors.Join(r.publish(2, 2), r.publishOthers(r.events), r.publish(3, 3))
	})
}

// resume gives every subscriber one event, drops them all, has them miss so many,
// and measures from the first redial until the last has caught up.
func resume(r *run, missed int, meanwhile func() error) error {
	earlier, err := r.join(1, 1, nil)
	if err != nil {
		return err
	}
	if err := r.deliver(earlier, 1, 1); err != nil {
		return err
	}
	earlier.leave()
	if err := r.settle(); err != nil {
		return err
	}
	if err := meanwhile(); err != nil {
		return err
	}
	return r.meter(r.subs*missed, func() error {
		cr, err := r.join(2, 1+missed, earlier)
		if err != nil {
			return err
		}
		return r.await(cr.finished, "caught up")
	})
}
