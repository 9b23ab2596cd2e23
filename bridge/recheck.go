package bridge

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/jetbridge/jetbridge/internal/port"
)

const (
	maxRecheckEvery   = 30 * time.Second
	maxRechecksAtOnce = 16
	// maxUnconfirmed is how long access lasts without an answer from the authorizer.
	maxUnconfirmed = 60 * time.Second
	// recheckRetry is the longest wait after a recheck that got no answer.
	recheckRetry = 5 * time.Second
)

// watch holds the timers of a caller who is not anonymous. The hub's lock guards it.
type watch struct {
	recheck *time.Timer
	// deadline is a timer of its own, so that it holds while rechecks wait their turn.
	deadline *time.Timer
}

func (w *watch) stop() {
	if w != nil {
		stopTimer(w.recheck)
		stopTimer(w.deadline)
	}
}

func stopTimer(t *time.Timer) {
	if t != nil {
		t.Stop()
	}
}

// startWatch confirms a new caller, and arranges for expiry and rechecks.
func (s *session) startWatch(ctx context.Context) error {
	if s.identity == "" && s.caller.Expires.IsZero() {
		return nil
	}
	asked := time.Now()
	caller, err := s.confirm(ctx, s.caller)
	if err != nil {
		return err
	}
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if s.ended != nil {
		return s.ended
	}
	s.caller, s.watch = caller, &watch{}
	s.extend(asked)
	if s.rechecked() {
		// Sockets that open together, as after a restart, are not rechecked together.
		every := s.hub.opts.RecheckEvery
		s.watch.recheck = time.AfterFunc(every-rand.N(every*3/4+1), s.recheck)
	}
	return nil
}

func (s *session) rechecked() bool { return s.identity != "" && s.hub.opts.Authorizer != nil }

func (s *session) confirm(ctx context.Context, c Caller) (_ Caller, err error) {
	if s.rechecked() {
		if c, err = s.hub.opts.Authorizer.Confirm(ctx, c); err != nil {
			return c, err
		}
	}
	switch {
	case c.Identity != s.identity:
		return c, port.Refuse(port.Unauthorized, "the credential now belongs to another identity")
	case !c.Expires.IsZero() && !c.Expires.After(time.Now()):
		return c, ErrExpired
	}
	return c, nil
}

// extend sets the session's deadline, given when its access was last asked about.
func (s *session) extend(confirmed time.Time) {
	at, why := s.caller.Expires, port.AsRefusal(ErrExpired)
	if limit := confirmed.Add(maxUnconfirmed); s.rechecked() && (at.IsZero() || limit.Before(at)) {
		at, why = limit, errUnconfirmed
	}
	stopTimer(s.watch.deadline)
	if !at.IsZero() {
		s.watch.deadline = time.AfterFunc(time.Until(at), func() { s.End(why) })
	}
}

var errUnconfirmed = port.Refuse(port.Unavailable, "access could not be confirmed for 60 s")

func (s *session) recheck() {
	h := s.hub
	ctx, cancel := context.WithTimeout(h.ctx, maxUnconfirmed)
	defer cancel()
	asked, hasTurn := time.Now(), false
	awaitTurn := func() error {
		if !hasTurn {
			select {
			case h.rechecks <- struct{}{}:
				asked, hasTurn = time.Now(), true
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if s.ended != nil {
			return s.ended
		}
		return nil
	}
	var err error
	if !h.hooks.AwaitsTurn {
		err = awaitTurn()
	}
	if err == nil {
		err = s.checkAgain(port.WithTurn(ctx, awaitTurn))
	}
	if hasTurn {
		<-h.rechecks
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if s.ended != nil {
		return
	}
	wait := h.opts.RecheckEvery
	if err == nil {
		s.extend(asked)
	} else if why := port.AsRefusal(err); why.Code == port.Unavailable || why.Code == port.Full {
		wait = min(wait, recheckRetry)
	} else {
		s.end(why)
		return
	}
	s.watch.recheck.Reset(wait - rand.N(wait/8+1))
}

// checkAgain confirms the caller, and withdraws what they may no longer read.
func (s *session) checkAgain(ctx context.Context) error {
	h := s.hub
	h.mu.Lock()
	caller := s.caller
	h.mu.Unlock()

	caller, err := s.confirm(ctx, caller)
	if err != nil {
		return err
	}
	h.mu.Lock()
	s.caller = caller
	s.confirms++
	subs := s.subscriptions()
	h.mu.Unlock()

	var failed error
	for _, sub := range subs {
		// After a failure the authorizer is left alone, but a role needs no question.
		if failed != nil && sub.topic.Reach == Consented {
			continue
		}
		_, _, err := h.admit(ctx, caller, sub.label.Topic, sub.label.Subject)
		if errors.Is(err, &port.Refusal{Code: port.Forbidden}) {
			h.mu.Lock()
			s.withdraw(sub)
			h.mu.Unlock()
		} else if err != nil {
			failed = err
		}
	}
	return failed
}
