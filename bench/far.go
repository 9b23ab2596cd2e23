//go:build linux

package main

import (
	"context"
	"fmt"
	"sync"
	"time"
)

var liveLag = figure{"live_lag_s", "seconds of live lag, at most", false}

// far has every subscriber resume a channel of its own, after more events than the
// cache holds. Meanwhile one more subscriber follows a live channel.
func far(r *run) error {
	if err := r.channelEach(); err != nil {
		return err
	}
	earlier, err := r.join(1, r.subs, nil)
	if err != nil {
		return err
	}
	if err := r.deliver(earlier, 1, r.subs); err != nil {
		return err
	}
	earlier.leave()
	first, last := r.subs+1, r.subs+r.events
	if err := r.publish(first, last); err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(r.ctx)
	var listening sync.WaitGroup
	defer listening.Wait()
	defer cancel()
	// The live subscriber expects one event at a time, and says when it has it.
	heard := make(chan struct{}, 1)
	live := &client{session: r.target.session("live", nil), next: 1, step: 1, last: 1}
	live.subscribed = sync.OnceFunc(func() { heard <- struct{}{} })
	live.finished = func() { live.last++; heard <- struct{}{} }
	listening.Go(func() {
		if err := live.run(ctx); ctx.Err() == nil {
			r.fail(fmt.Errorf("the live subscriber: %w", err))
		}
	})
	hear := func() error {
		select {
		case <-heard:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if err := hear(); err != nil {
		return err
	}

	return r.meter(r.events, func() error {
		resumed := make(chan error, 1)
		go func() {
			cr, err := r.join(first, last, earlier)
			if err == nil {
				err = r.await(cr.finished, "caught up")
			}
			resumed <- err
		}()
		for n := 1; ; n++ {
			sent := time.Now()
			err := r.target.publish(ctx, []event{{"live", payload(n)}})
			if err == nil {
				err = hear()
			}
			if err != nil {
				r.fail(err)
			}
			r.res[liveLag.key] = max(r.res[liveLag.key], time.Since(sent).Seconds())
			select {
			case err := <-resumed:
				return err
			case <-time.After(20 * time.Millisecond):
			}
		}
	})
}
