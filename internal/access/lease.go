package access

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// Holder is the reader behind a lease. It is called from any goroutine, and may call any method of
// the lease but Replace, which waits for the recheck that may be calling.
type Holder interface {
	// DropWithdrawn stops the reads whose permits are withdrawn.
	DropWithdrawn()
	// End stops all reading.
	End(why *refusal.Error)
}

// Lease is one reader's access, for as long as a socket or a request lasts. It is
// safe for concurrent use.
type Lease struct {
	guard    *Guard
	holder   Holder
	identity string

	// checking is held during a recheck and during Replace, so that an answer about an
	// old credential is never applied to a new one.
	checking sync.Mutex

	mu      sync.Mutex
	caller  Caller
	permits []*Permit
	closed  bool
	// revocations counts the revocations that named the identity, and its grants that were
	// erased or lost. renewals counts the times that a recheck or Replace set caller.
	// Authorize compares both to notice a change that happened while it was deciding.
	revocations, renewals int
	// confirmedAt is when the last check that succeeded began.
	confirmedAt time.Time
	// recheckTimer is nil for a lease that is never rechecked. deadlineTimer ends the lease. It is
	// separate, so that it fires even while a recheck waits for the app.
	recheckTimer, deadlineTimer *time.Timer
	// cancelRecheck is nil unless a recheck is under way.
	cancelRecheck context.CancelFunc
}

// Permit allows one read.
type Permit struct {
	// Filter is what may be read. On a topic whose subjects are identities (OwnedBySubject), it is
	// the caller's own subject, even if the whole topic was asked for, unless the caller is an operator.
	// Its Pattern field is filled in, unlike that of the filter that was asked for.
	Filter    subject.Filter
	Topic     *catalog.Topic
	withdrawn atomic.Bool
}

// Withdrawn reports whether the read must stop.
func (p *Permit) Withdrawn() bool { return p.withdrawn.Load() }

// Open confirms a caller, and arranges for expiry and rechecks. Close the lease after use.
func (g *Guard) Open(ctx context.Context, c Caller, holder Holder) (*Lease, error) {
	l := &Lease{guard: g, holder: holder, identity: c.Identity, caller: c}
	if c.Identity == "" && c.Expires.IsZero() {
		return l, nil // There is nothing to revoke, recheck or expire.
	}
	// The lease is listed before the caller is confirmed, so that a revocation that arrives in between finds it.
	g.register(l)
	began := time.Now()
	var err error
	if _, fromSidecar := c.Credential.(*Credential); fromSidecar {
		err = CheckRevoked(g.opts.Store, c) // The sidecar has only just authenticated the caller.
	} else {
		c, err = g.Confirm(ctx, c)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.caller = c
	l.startTimers(began)
	return l, nil
}

// Close releases the lease and its permits.
func (l *Lease) Close() {
	l.mu.Lock()
	l.closed, l.permits = true, nil
	stopTimer(l.recheckTimer)
	stopTimer(l.deadlineTimer)
	if l.cancelRecheck != nil {
		l.cancelRecheck()
	}
	l.mu.Unlock()
	l.guard.unregister(l)
}

// Authorize returns a permit to read what a filter selects, or the refusal.
func (l *Lease) Authorize(ctx context.Context, f subject.Filter) (*Permit, error) {
	topic, err := l.guard.opts.Catalog.Find(f)
	if err != nil {
		return nil, err
	}
	// The app is asked without the lock. If a revocation arrives meanwhile, the answer
	// may be stale, so the app is asked again. A renewal of the caller repeats only the first
	// try, because with a slow app another recheck could finish during every try.
	for retried := false; ; retried = true {
		l.mu.Lock()
		caller, revocations, renewals := l.caller, l.revocations, l.renewals
		l.mu.Unlock()

		permit := &Permit{Filter: topic.Filter(f.Subject), Topic: topic}
		if topic.OwnedBySubject && f.WholeTopic() {
			permit.Filter.Subject = caller.Identity
		}
		undecided, err := l.guard.decide(caller, permit)
		if undecided {
			err = l.guard.askApp(ctx, caller, permit)
		}
		if err != nil {
			return nil, err
		}

		l.mu.Lock()
		fresh := l.revocations == revocations && (retried || l.renewals == renewals)
		if fresh && l.identity != "" { // Without an identity, no permit is ever withdrawn.
			l.permits = append(l.permits, permit)
		}
		l.mu.Unlock()
		if fresh {
			return permit, nil
		}
	}
}

// Release gives back a permit that is no longer used. It does not block.
func (l *Lease) Release(p *Permit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.permits, p); i >= 0 {
		l.permits = slices.Delete(l.permits, i, i+1)
	}
}

// WithPermit is for a read that is answered once, such as that of the state. It calls
// read with a permit for the filter. It returns nil only if the permit still held when
// read had finished; otherwise what was read must not be sent.
func (g *Guard) WithPermit(ctx context.Context, c Caller, f subject.Filter, read func(*Permit) error) error {
	var holder oneRead
	lease, err := g.Open(ctx, c, &holder)
	if err != nil {
		return err
	}
	defer lease.Close()
	permit, err := lease.Authorize(ctx, f)
	if err == nil {
		err = read(permit)
	}
	if err == nil && c.Identity != "" {
		err = g.AwaitCurrent(ctx) // A revocation that is not known here yet may withdraw the permit.
	}
	switch why := holder.ended.Load(); {
	case err != nil:
		return err
	case why != nil:
		return why
	case permit.Withdrawn():
		return permit.Refusal()
	}
	return nil
}

// Refusal says that the permit was withdrawn.
func (p *Permit) Refusal() *refusal.Error {
	return refusal.New(refusal.Forbidden, "access to topic %s was withdrawn", p.Topic.Name)
}

// oneRead is the [Holder] of WithPermit. It only remembers why the lease ended.
type oneRead struct{ ended atomic.Pointer[refusal.Error] }

func (*oneRead) DropWithdrawn()           {}
func (r *oneRead) End(why *refusal.Error) { r.ended.CompareAndSwap(nil, why) }
