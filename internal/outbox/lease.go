package outbox

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// ErrNotHolder says that another bridge has the lease.
var ErrNotHolder = errors.New("another bridge relays the outbox")

// Lease is one attempt to be the only relay. Once it has been lost, make a new one.
// What its methods write takes effect only while the database names it as the holder.
type Lease struct {
	*DB
	holder string
}

// holds is the SQL condition for that. The holder is the first argument.
const holds = `exists (select from jetbridge.relay where holder = $1)`

// NewLease does no I/O.
func (db *DB) NewLease() *Lease { return &Lease{db, rand.Text()} }

// Acquire takes the lease for a time, if it is free.
func (l *Lease) Acquire(ctx context.Context, ttl time.Duration) error {
	return l.write(ctx, `update jetbridge.relay set holder = $1, expires_at = clock_timestamp() + $2 * interval '1 ms'
		where version = $3 and expires_at < clock_timestamp() returning 1`, ttl.Milliseconds(), version)
}

// Renew extends the lease, unless another bridge has taken it since.
func (l *Lease) Renew(ctx context.Context, ttl time.Duration) error {
	return l.write(ctx, `update jetbridge.relay set expires_at = clock_timestamp() + $2 * interval '1 ms'
		where holder = $1 returning 1`, ttl.Milliseconds())
}

// Release lets another bridge take over at once.
func (l *Lease) Release(ctx context.Context) error {
	return l.exec(ctx, `update jetbridge.relay set holder = '', expires_at = '-infinity' where holder = $1`, l.holder)
}

// write runs a statement whose first argument is the holder, and which returns a row if it took effect.
func (l *Lease) write(ctx context.Context, sql string, args ...any) error {
	err := l.queryRow(ctx, sql, append([]any{l.holder}, args...), new(int))
	if errors.Is(err, pgx.ErrNoRows) {
		return ErrNotHolder
	}
	return err
}
