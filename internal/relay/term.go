package relay

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jetbridge/jetbridge/internal/outbox"
)

var errExpired = errors.New("the lease ran out before Postgres renewed it")

// term is the time for which this bridge holds one lease.
type term struct {
	*Relay
	lease *outbox.Lease
	// expires is counted from before the request, so it is never later than the database's.
	expires atomic.Pointer[time.Time]
}

// valid reads the clock, because a process that was paused may run on before its timers fire.
func (t *term) valid() error {
	if time.Now().After(*t.expires.Load()) {
		return errExpired
	}
	return nil
}

// lead takes the lease if it is free, and relays until it is lost or ctx ends.
func (r *Relay) lead(ctx context.Context, lease *outbox.Lease) error {
	t := &term{Relay: r, lease: lease}
	if err := t.extend(ctx, time.Now().Add(leaseTTL), lease.Acquire); err != nil {
		return err
	}
	r.logger.Info("this bridge now relays the outbox")
	r.active.Store(true)

	work, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	var lanes []*lane
	for _, s := range r.opts.Streams {
		l := newLane(t, s)
		lanes = append(lanes, l)
		wg.Go(func() { l.run(work) })
	}
	wg.Go(func() { t.listen(work, lanes) })
	wg.Go(func() { t.upkeep(work) })
	cause := t.keep(ctx)
	stop()
	wg.Wait()

	r.active.Store(false)
	if ctx.Err() == nil {
		r.logger.Warn("this bridge no longer relays the outbox", "cause", cause)
	}
	release, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	_ = lease.Release(release) // A lease that is not released runs out.
	return nil
}

func (t *term) extend(ctx context.Context, deadline time.Time, ask func(context.Context, time.Duration) error) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	expires := time.Now().Add(leaseTTL)
	err := ask(ctx, leaseTTL)
	if err == nil {
		t.expires.Store(&expires)
	}
	return err
}

// keep renews the lease, and returns why it stopped.
func (t *term) keep(ctx context.Context) error {
	for sleep(ctx, tick); ctx.Err() == nil; sleep(ctx, tick) {
		if !t.canPublish() {
			return errors.New("NATS is out of reach")
		}
		if err := t.extend(ctx, *t.expires.Load(), t.lease.Renew); errors.Is(err, outbox.ErrNotHolder) {
			return err
		}
		if err := t.valid(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// listen only shortens the wait. The lanes poll as well, so its failures need no report.
func (t *term) listen(ctx context.Context, lanes []*lane) {
	for ; ctx.Err() == nil; sleep(ctx, tick) {
		err := t.lease.Listen(ctx, func() {
			for _, l := range lanes {
				l.wake()
			}
		})
		t.logger.Debug("stopped listening to Postgres", "error", err)
	}
}

// upkeep removes what no lane does: the rows of undeclared topics, and the space of published ones.
func (t *term) upkeep(ctx context.Context) {
	var declared []string
	for _, topic := range t.topics {
		declared = append(declared, topic.Name)
	}
	problems := problemLog{logger: t.logger, message: "cannot clean the outbox; trying again"}
	vacuumedAt := t.published.Load()
	for ctx.Err() == nil {
		ask, cancel := context.WithTimeout(ctx, stepTimeout)
		parked, err := t.lease.ParkUndeclared(ask, declared, maxBatchRows)
		if parked > 0 {
			t.parked.Add(uint64(parked))
			t.logger.Error("parked rows of a topic that is not declared; see jetbridge.parked", "rows", parked)
		}
		if published := t.published.Load(); err == nil && published-vacuumedAt >= vacuumEvery {
			vacuumedAt, err = published, t.lease.Vacuum(ask)
		}
		cancel()
		if t.ready.Load() {
			problems.report(ctx, err)
		}
		if parked < maxBatchRows {
			sleep(ctx, tick)
		}
	}
}
