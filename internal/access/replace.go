package access

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

// Caller returns the caller as last confirmed.
func (l *Lease) Caller() Caller {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.caller
}

// Replace gives the lease a new credential, which has just been authenticated, and
// withdraws the permits that it does not cover. After an error the holder must end.
func (l *Lease) Replace(ctx context.Context, c Caller) error {
	l.mu.Lock()
	if l.cancelRecheck != nil {
		l.cancelRecheck() // It is about the old credential.
	}
	viewer := l.caller.Viewer()
	l.mu.Unlock()
	switch {
	case c.Viewer() != viewer:
		return refusal.New(refusal.Unauthorized, "the new token is for another identity; open a new socket")
	case !c.Expires.IsZero() && !c.Expires.After(time.Now()):
		return ErrExpired
	}

	l.checking.Lock()
	defer l.checking.Unlock()
	began := time.Now()
	l.mu.Lock()
	l.caller = c
	l.renewals++
	l.setDeadline(l.confirmedAt) // The new expiry applies even if the checks below get no answer.
	l.mu.Unlock()
	// A revocation that arrives from here on is weighed against the new credential.
	if err := CheckRevoked(l.guard.opts.Store, c); err != nil {
		return err
	}
	switch err := l.recheckPermits(ctx); {
	case err == nil:
		l.mu.Lock()
		defer l.mu.Unlock()
		l.setDeadline(began)
	case !isTemporary(err):
		return err
	}
	// If the app gave no answer, the next recheck asks it again.
	return nil
}
