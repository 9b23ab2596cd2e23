package postgres

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// barrier is the text of the marker that AwaitCommitted puts in the log. When the relay reaches it, the relay
	// at once updates the slot's row in jetbridge.slots (its record). Any bridge can poll that row to see how far the stream has come.
	barrier = "barrier"
	// committedTimeout is how long a request waits for the relay.
	committedTimeout = 10 * time.Second
	// barrierEvery limits the markers that requests can make a bridge put in the log.
	barrierEvery = 10 * time.Millisecond
	// roundTimeout limits the wait for one barrier, so that the requests that arrive meanwhile get their turn.
	roundTimeout = 5 * time.Second
)

// waiter receives the topics that still wait for a load. It is closed with no value if Postgres or the relay did not answer.
type waiter chan []string

// AwaitCommitted returns once a stream has every transaction that had committed before the call. If topic is not empty,
// it also waits for that topic's pending load, as only the load may publish such a transaction's rows. The error is a *refusal.Error.
func (r *Relay) AwaitCommitted(ctx context.Context, stream, topic string) error {
	f := r.followers[slices.IndexFunc(r.followers, func(f *follower) bool { return f.Name == stream })]
	ctx, cancel := context.WithTimeout(ctx, committedTimeout)
	defer cancel()
	for pause := barrierEvery; ; pause = min(2*pause, 250*time.Millisecond) {
		answer := make(waiter, 1)
		select {
		case f.waiters <- answer:
		case <-ctx.Done():
		}
		select {
		case incomplete, ok := <-answer:
			if ok && !slices.Contains(incomplete, topic) {
				return nil
			}
		case <-ctx.Done():
		}
		if wait.Sleep(ctx, pause) != nil || ctx.Err() != nil {
			return refusal.New(refusal.Unavailable, "the relay has not caught up with Postgres; try again, or see the bridge's log")
		}
	}
}

// answerWaiters answers the calls of AwaitCommitted. All that are waiting share one barrier.
func (f *follower) answerWaiters(ctx context.Context) {
	for {
		var waiting []waiter
		select {
		case w := <-f.waiters:
			waiting = append(waiting, w)
		case <-ctx.Done():
			return
		}
		for more := true; more; {
			select {
			case w := <-f.waiters:
				waiting = append(waiting, w)
			default:
				more = false
			}
		}
		nextBarrierDue := time.After(barrierEvery)
		incomplete, err := f.awaitBarrier(ctx)
		for _, w := range waiting {
			if err == nil {
				w <- incomplete
			}
			close(w)
		}
		_ = wait.For(ctx, nextBarrierDue) // If ctx has ended, the first select returns.
	}
}

// awaitBarrier puts a barrier in the log, and waits until the slot's record is past it. It returns the topics that wait for a load.
func (f *follower) awaitBarrier(ctx context.Context) (incomplete []string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	slot, err := f.slotName(ctx)
	if err != nil {
		return nil, err
	}
	// A new holder puts its pid in the record only after it has declared its losses and drained the outbox.
	// So a record with the pid of the slot's connection shows that both are done.
	const holderIsReady = ` from jetbridge.slots r join pg_replication_slots s on s.slot_name = r.name and s.active_pid = r.pid where r.name = $1`
	var barrierLSN string
	if err := f.db.QueryRow(ctx, `select pg_logical_emit_message(true, r.name, $2::text)::text`+holderIsReady, slot, barrier).Scan(&barrierLSN); err != nil {
		return nil, err
	}
	for pause := time.Millisecond; ; pause = min(pause+pause/2, 50*time.Millisecond) {
		if err := wait.Sleep(ctx, pause); err != nil {
			return nil, err
		}
		err := f.db.QueryRow(ctx, `select incomplete`+holderIsReady+` and r.lsn > $2::text::pg_lsn`, slot, barrierLSN).Scan(&incomplete)
		if !errors.Is(err, pgx.ErrNoRows) {
			return incomplete, err
		}
	}
}
