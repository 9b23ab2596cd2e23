package access

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

const (
	// maxUnconfirmed is how long access lasts without a recheck that succeeded.
	maxUnconfirmed = 60 * time.Second
	// recheckRetry is the longest wait after a recheck that got no answer.
	recheckRetry = 5 * time.Second
)

var errUnconfirmed = refusal.New(refusal.Unavailable, "access could not be confirmed for 60 s")

// startTimers schedules the first recheck and the deadline, given when the caller was confirmed. l.mu must be held.
func (l *Lease) startTimers(confirmedAt time.Time) {
	if opts := l.guard.opts; l.identity != "" && (opts.App != nil || opts.Store != nil) {
		// The random part spreads out the rechecks of sockets that open together, as when a bridge starts.
		l.recheckTimer = time.AfterFunc(opts.RecheckEvery-rand.N(opts.RecheckEvery*3/4+1), l.recheck)
	}
	l.setDeadline(confirmedAt)
}

// setDeadline schedules the end of the lease for when the caller expires, or has gone unconfirmed
// for too long. The latter applies only to a lease that is rechecked. l.mu must be held.
func (l *Lease) setDeadline(confirmedAt time.Time) {
	l.confirmedAt = confirmedAt
	at, why := l.caller.Expires, ErrExpired
	if limit := confirmedAt.Add(maxUnconfirmed); l.recheckTimer != nil && (at.IsZero() || limit.Before(at)) {
		at, why = limit, errUnconfirmed
	}
	stopTimer(l.deadlineTimer)
	if !at.IsZero() && !l.closed {
		l.deadlineTimer = time.AfterFunc(time.Until(at), func() { l.holder.End(why) })
	}
}

func stopTimer(t *time.Timer) {
	if t != nil {
		t.Stop()
	}
}

// recheck confirms the caller, and withdraws the permits that they may no longer have.
func (l *Lease) recheck() {
	l.checking.Lock()
	defer l.checking.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), maxUnconfirmed)
	defer cancel()
	l.mu.Lock()
	caller, closed := l.caller, l.closed
	l.cancelRecheck = cancel
	l.mu.Unlock()
	if closed {
		return
	}

	began, err := l.renewCaller(ctx, caller)
	if err == nil {
		err = l.recheckPermits(ctx)
	}
	every := l.guard.opts.RecheckEvery
	next := began.Add(every - rand.N(every/8+1)) // The random part keeps the rechecks spread out.
	if err != nil {
		if !isTemporary(err) {
			why := *refusal.From(err)
			why.AtRecheck = true
			l.holder.End(&why)
			return
		}
		next = time.Now().Add(min(every, recheckRetry))
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cancelRecheck = nil; l.closed {
		return
	}
	if err == nil {
		l.setDeadline(began)
	}
	l.recheckTimer.Reset(time.Until(next))
}

// isTemporary reports whether a check failed without an answer, so that it is worth repeating.
func isTemporary(err error) bool {
	code := refusal.From(err).Code
	return code == refusal.Unavailable || code == refusal.Full
}

// renewCaller confirms the caller and updates l.caller. It returns the time at which the check began.
func (l *Lease) renewCaller(ctx context.Context, caller Caller) (time.Time, error) {
	// The app is not asked about a token, which therefore never queues behind a slow app.
	if l.guard.asksApp(caller) {
		if err := l.guard.recheckSlots.Acquire(ctx, 1); err != nil {
			return time.Time{}, err
		}
		defer l.guard.recheckSlots.Release(1)
	}
	began := time.Now()
	caller, err := l.guard.Confirm(ctx, caller)
	if err == nil {
		l.mu.Lock()
		l.caller = caller
		l.renewals++
		l.mu.Unlock()
	}
	return began, err
}

// recheckNow starts a recheck in the background.
func (l *Lease) recheckNow() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recheckTimer != nil && !l.closed {
		l.recheckTimer.Reset(0)
	}
}

// decidePermits withdraws the permits that can be refused from memory. It returns those
// that only the app can settle, and the caller to ask it about.
func (l *Lease) decidePermits() (caller Caller, undecided []*Permit) {
	l.mu.Lock()
	caller, permits := l.caller, slices.Clone(l.permits)
	l.mu.Unlock()
	var withdrew bool
	for _, p := range permits {
		if ask, err := l.guard.decide(caller, p); ask {
			undecided = append(undecided, p)
		} else if err != nil {
			p.withdrawn.Store(true)
			withdrew = true
		}
	}
	if withdrew {
		l.holder.DropWithdrawn()
	}
	return caller, undecided
}

// recheckPermits first settles what needs no request. It then asks the app about the
// rest, as many at once as there are free slots, and stops at the first failure.
func (l *Lease) recheckPermits(ctx context.Context) error {
	caller, undecided := l.decidePermits()
	asking, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var requests sync.WaitGroup
	for _, p := range undecided {
		if err := l.guard.recheckSlots.Acquire(asking, 1); err != nil {
			fail(err)
			break
		}
		requests.Go(func() {
			defer l.guard.recheckSlots.Release(1)
			switch err := l.guard.askApp(ctx, caller, p); {
			case err == nil:
			case refusal.From(err).Code == refusal.Forbidden:
				p.withdrawn.Store(true)
				l.holder.DropWithdrawn()
			default:
				fail(err)
			}
		})
	}
	requests.Wait()
	return context.Cause(asking)
}
