// Package access is the whole rule of who may read what.
//
// Each reader holds a [Lease], and under it a [Permit] for each filter that it reads.
// The topic's reach, which is its setting for who may read, decides on a permit (authorize.go).
// On a topic whose reach is "consented", the reader needs a grant or the app's consent, and
// the reader's credential is weighed against the stored grants and revocations (credential.go).
// The [Table] holds those records, and decides which revocations a later grant has lifted.
// Permits are checked again at intervals (recheck.go), and are withdrawn as soon as
// a revocation arrives (revoke.go). [Viewer.MaySee] then applies each event's audience.
package access

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// MaxRecheckEvery is the longest interval between rechecks, and the default.
const MaxRecheckEvery = 30 * time.Second

// ErrExpired tells the client to come back with a new credential.
var ErrExpired = refusal.New(refusal.Expired, "the token has expired")

// Caller is an accepted reader. The zero Caller is anonymous.
type Caller struct {
	// Identity names the user. It is empty for an anonymous caller and for an API key.
	Identity string
	Role     string
	// Expires, unless zero, is when the caller's socket is closed.
	Expires time.Time
	// Credential is kept, untouched, for the [App]. In the sidecar it is a [*Credential].
	Credential any
}

// Viewer is the part of a caller that is compared with an event's audience, which lists
// the identities that may see the event.
type Viewer struct {
	Identity string
	// SeesAll is true for an operator (see [Credential]), to whom audiences do not apply.
	SeesAll bool
}

// Viewer returns the part of the caller that never changes under a lease.
func (c Caller) Viewer() Viewer { return Viewer{c.Identity, c.credential().Operator} }

// MaySee reports whether an event's audience admits the viewer.
func (v Viewer) MaySee(e *event.Event) bool {
	if e.Audience == nil || v.SeesAll {
		return true
	}
	_, named := slices.BinarySearch(e.Audience, v.Identity)
	return named
}

// App is the application that owns the logins: the sidecar's callback, or the Authorizer
// of a Go program. It answers for callers who are not anonymous. The bridge calls it from
// many goroutines, never under a lock that other callers need.
//
// A panic, or an error that is not bridge.ErrUnauthorized or [ErrExpired], means "cannot tell now".
// A new caller is then told to try again. A caller who already has access keeps it
// until it has gone unconfirmed for 60 s.
type App interface {
	// Confirm returns the caller as they are now, with the same Identity. It is
	// asked when a socket opens and at every recheck. The sidecar's callback is spared the first,
	// as it has just authenticated the caller, and is never asked to confirm a token.
	Confirm(ctx context.Context, c Caller) (Caller, error)
	// Allow reports whether the caller may read a subject of a consented topic, or
	// all of it if subject is empty. It is asked at subscription and at every recheck, unless a grant settles it.
	Allow(ctx context.Context, c Caller, topic, subject string) (bool, error)
}

// Store holds the grants and revocations that all bridges share. Its errors may be shown to clients.
type Store interface {
	// Current reports whether Lookup reflects all that was stored up to a second ago,
	// and whether those revocations have been enforced. It does not block.
	Current() bool
	// AwaitCurrent returns nil once the store is current as of the time of the call. It waits
	// for a store that is slow, but not for one that is known to be down.
	AwaitCurrent(context.Context) error
	// Lookup returns the stored grants that cover the filter. It also returns the
	// revocations that overlap the filter and that no later grant has lifted. The
	// zero filter stands for the identity itself. It answers from memory.
	Lookup(identity string, f subject.Filter) (granted []subject.Filter, revoked []Revocation)
	// Revoke stores a revocation, and returns nil once it is enforced in this process.
	Revoke(ctx context.Context, identity string, f subject.Filter) error
}

// Revocation is a withdrawal of access.
type Revocation struct {
	// Filter is the part of what was looked up that is revoked.
	Filter subject.Filter
	// At is when it was made, by the clock of the bridge that made it. It is moved forward
	// if a token of the identity with a later iat had been accepted by then.
	At time.Time
	// Learned is when this process first knew of it.
	Learned time.Time
}

// Options configure a [Guard].
type Options struct {
	Catalog *catalog.Catalog
	// App and Store may be nil.
	App          App
	Store        Store
	RecheckEvery time.Duration
	// MaxRechecks bounds the requests to the app that rechecks have under way.
	MaxRechecks int
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Guard gives out leases, and ends them. It is safe for concurrent use.
type Guard struct {
	opts Options
	// A recheck takes one of recheckSlots for each request to the app. Slots are given in
	// the order in which they are asked for, so a lease with many permits starves no other.
	recheckSlots *semaphore.Weighted

	mu     sync.Mutex
	leases map[string]map[*Lease]struct{} // by identity; those with none are not listed
}

// DefaultMaxRechecks is used if [Options.MaxRechecks] is zero.
const DefaultMaxRechecks = 16

// NewGuard returns a guard. It does no I/O.
func NewGuard(opts Options) *Guard {
	opts.RecheckEvery = cmp.Or(opts.RecheckEvery, MaxRecheckEvery)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	return &Guard{opts: opts, recheckSlots: semaphore.NewWeighted(int64(cmp.Or(opts.MaxRechecks, DefaultMaxRechecks))), leases: map[string]map[*Lease]struct{}{}}
}
