package access

import (
	"context"
	"maps"
	"slices"

	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/port"
)

// CheckGrantable refuses a filter that cannot be granted or revoked.
func (g *Guard) CheckGrantable(f port.Filter) error {
	t, err := g.opts.Catalog.Find(f)
	if err == nil && t.Reach != catalog.Consented {
		err = port.Refuse(port.Invalid, "the topic %s has the reach %s, and only a consented one has grants", t.Name, t.Reach)
	}
	return err
}

// Revoke takes from an identity what a filter selects. The zero filter revokes the
// identity itself. With a store, the revocation lasts and reaches every replica.
// Without one, it only ends the reads that are under way in this process.
func (g *Guard) Revoke(ctx context.Context, identity string, f port.Filter) error {
	if g.opts.Store != nil {
		return g.opts.Store.Revoke(ctx, identity, f) // The store calls Enforce.
	}
	g.Enforce(identity, f)
	return nil
}

// Enforce ends the reads that a revocation overlaps, and for the zero filter the
// identity's leases. When it returns, their queued events have been dropped too.
func (g *Guard) Enforce(identity string, f port.Filter) {
	g.mu.Lock()
	leases := slices.Collect(maps.Keys(g.leases[identity]))
	g.mu.Unlock()
	for _, l := range leases {
		l.enforce(f)
	}
}

func (l *Lease) enforce(f port.Filter) {
	l.mu.Lock()
	l.revocations++
	caller, permits := l.caller, slices.Clone(l.permits)
	l.mu.Unlock()
	switch {
	case l.guard.outlives(caller, f):
	case f == port.Filter{}:
		l.holder.End(port.Refuse(port.Revoked, "the credential was revoked"))
	default:
		for _, p := range permits {
			if _, overlaps := f.Overlap(p.Filter); overlaps {
				p.withdrawn.Store(true)
			}
		}
		l.holder.DropWithdrawn()
	}
}

// outlives reports whether a revocation that arrives late has already been lifted
// for the caller, by a newer credential or a later grant.
func (g *Guard) outlives(c Caller, f port.Filter) bool {
	switch {
	case g.opts.Store == nil:
		return false
	case f == port.Filter{}:
		return CheckRevoked(g.opts.Store, c) == nil
	}
	_, revoked := g.opts.Store.Lookup(c.Identity, f)
	return c.credential().lifts(revoked)
}

// EndAll ends the lease of every caller who is not anonymous.
func (g *Guard) EndAll(why *port.Refusal) {
	var all []*Lease
	g.mu.Lock()
	for _, leases := range g.leases {
		all = slices.AppendSeq(all, maps.Keys(leases))
	}
	g.mu.Unlock()
	for _, l := range all {
		l.holder.End(why)
	}
}

// Current reports whether every revocation that is over a second old has been
// enforced. If so, whatever this process has received by now may go to signed-in
// readers: it was stored within a second of any revocation that is still unknown.
func (g *Guard) Current() bool { return g.opts.Store == nil || g.opts.Store.Current() }

// AwaitCurrent returns nil once the same holds for what was received before the call.
func (g *Guard) AwaitCurrent(ctx context.Context) error {
	if g.opts.Store == nil {
		return nil
	}
	return g.opts.Store.AwaitCurrent(ctx)
}

func (g *Guard) list(l *Lease) {
	if l.identity == "" {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.leases[l.identity] == nil {
		g.leases[l.identity] = map[*Lease]struct{}{}
	}
	g.leases[l.identity][l] = struct{}{}
}

func (g *Guard) unlist(l *Lease) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if delete(g.leases[l.identity], l); len(g.leases[l.identity]) == 0 {
		delete(g.leases, l.identity)
	}
}
