package access

import (
	"context"
	"maps"
	"slices"

	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// Grantable validates a filter that is to be granted or revoked, and returns it as the catalog reads it.
func (g *Guard) Grantable(f subject.Filter) (subject.Filter, error) {
	t, err := g.opts.Catalog.Find(f)
	switch {
	case err != nil:
		return f, err
	case t.Reach != catalog.Consented:
		return f, refusal.New(refusal.Invalid, "the topic %s has the reach %s, and only a consented one has grants", t.Name, t.Reach)
	}
	return t.Filter(f.Subject), nil
}

// Revoke takes from an identity what a filter selects. The zero filter revokes the
// identity itself. With a store, the revocation lasts and reaches every bridge.
// Without one, it only ends the reads that are under way in this process.
func (g *Guard) Revoke(ctx context.Context, identity string, f subject.Filter) error {
	if g.opts.Store != nil {
		return g.opts.Store.Revoke(ctx, identity, f) // The store calls Enforce.
	}
	g.Enforce(identity, f)
	return nil
}

// Enforce ends the reads that a revocation overlaps, and for the zero filter the
// identity's leases. When it returns, their queued events have been dropped too.
func (g *Guard) Enforce(identity string, f subject.Filter) {
	for _, l := range g.leasesOf(identity) {
		l.enforce(f)
	}
}

// Review is called when a stored grant of the identity was erased or lost. It ends the reads that
// are no longer allowed. If the app could still allow one, the app is asked at once, in the background.
func (g *Guard) Review(identity string) {
	for _, l := range g.leasesOf(identity) {
		l.mu.Lock()
		l.revocations++
		l.mu.Unlock()
		if _, undecided := l.decidePermits(); len(undecided) > 0 {
			l.recheckNow()
		}
	}
}

func (g *Guard) leasesOf(identity string) []*Lease {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.leases[identity]))
}

func (l *Lease) enforce(f subject.Filter) {
	l.mu.Lock()
	l.revocations++
	caller, permits := l.caller, slices.Clone(l.permits)
	l.mu.Unlock()
	if f == (subject.Filter{}) {
		// A revocation can arrive late, when the caller already has a newer credential.
		if store := l.guard.opts.Store; store == nil || CheckRevoked(store, caller) != nil {
			l.holder.End(refusal.New(refusal.Revoked, "the credential was revoked"))
		}
		return
	}
	for _, p := range permits {
		if overlap, ok := f.Overlap(p.Filter); ok && !p.Withdrawn() && !l.guard.lifted(caller, p.Topic, overlap) {
			p.withdrawn.Store(true)
		}
	}
	l.holder.DropWithdrawn()
}

// lifted reports whether a revocation that arrives late has already been lifted for a
// filter, by the caller's newer credential or by a later grant.
func (g *Guard) lifted(c Caller, t *catalog.Topic, f subject.Filter) bool {
	_, revoked := lookup(g.opts.Store, c.Identity, f)
	return g.opts.Store != nil && c.credential().lifts(t, revoked)
}

// EndAll ends the lease of every caller who is not anonymous.
func (g *Guard) EndAll(why *refusal.Error) {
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
// enforced. If so, every event that this process has received may go to signed-in
// readers: none was stored more than a second after a revocation that is still unknown.
func (g *Guard) Current() bool { return g.opts.Store == nil || g.opts.Store.Current() }

// AwaitCurrent returns nil once the events received before the call may go to signed-in readers. See [Guard.Current].
func (g *Guard) AwaitCurrent(ctx context.Context) error {
	if g.opts.Store == nil {
		return nil
	}
	return g.opts.Store.AwaitCurrent(ctx)
}

// register lets Enforce find the lease by its identity.
func (g *Guard) register(l *Lease) {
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

func (g *Guard) unregister(l *Lease) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if delete(g.leases[l.identity], l); len(g.leases[l.identity]) == 0 {
		delete(g.leases, l.identity)
	}
}
