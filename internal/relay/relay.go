// Package relay publishes the rows of a Postgres outbox to JetStream.
//
// One bridge holds a lease and relays. Each stream has a lane of its own, which sends
// one batch at a time. The lease only avoids wasted work. What keeps the order is that
// a batch is recorded in Postgres before it is sent, with conditions under which the
// stream stores it at most once. Whoever relays next settles that batch first, so a
// copy that a stalled bridge sends later is refused.
package relay

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/outbox"

	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// leaseTTL plus tick is the longest that another bridge takes to replace a dead one.
	leaseTTL = 5 * time.Second
	tick     = time.Second
	// queryTimeout limits the monitor's queries, and releaseTimeout the last one of a lease.
	queryTimeout   = 10 * time.Second
	releaseTimeout = time.Second
	// vacuumEvery is a number of published rows.
	vacuumEvery = 20_000
)

// Stream is a JetStream stream, and the topics that it holds.
type Stream struct {
	Name   string
	Topics []Topic
	// Ready returns an error while the bridge does not follow the stream.
	Ready func() error
	// Check validates a message as the bridge will once it is stored.
	Check func(topic, subject string, header map[string][]string, body []byte) error
	// State holds the topics that have KeepsState.
	State State
}

// Topic is a declared topic.
type Topic struct {
	outbox.Topic
	// NATSSubject is where a message with no subject goes. A subject follows it after a dot.
	NATSSubject string
	// OwnedBySubject says that the subject is an identity, so its column is not encoded.
	OwnedBySubject bool
	KeepsState     bool
	// Wildcards says that subscribers may follow a pattern of subjects.
	Wildcards bool
}

// State is what the relay needs of the topics' state. Each method covers every event
// that was acknowledged before the call.
type State interface {
	// Subjects says whether each subject that the state holds is complete, and whether the whole topic is.
	Subjects(ctx context.Context, topic string) (subjects map[string]bool, complete bool, err error)
	MarkComplete(ctx context.Context, topic string) error
	MarkIncomplete(ctx context.Context, topic string) error
}

// Options configure a [Relay].
type Options struct {
	Database outbox.Config
	Streams  []Stream
	// MaxEventBytes is limits.max_event_bytes.
	MaxEventBytes int
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Relay is safe for concurrent use.
type Relay struct {
	js     jetstream.JetStream
	opts   Options
	logger *slog.Logger
	topics []outbox.Topic

	ready, active     atomic.Bool
	backlog           atomic.Pointer[outbox.Backlog]
	published, parked atomic.Uint64
}

// New returns a relay. It does no I/O.
func New(js jetstream.JetStream, opts Options) *Relay {
	r := &Relay{js: js, opts: opts, logger: cmp.Or(opts.Logger, slog.Default())}
	for _, s := range opts.Streams {
		for _, t := range s.Topics {
			r.topics = append(r.topics, t.Topic)
		}
	}
	r.backlog.Store(&outbox.Backlog{})
	return r
}

// Stats are the relay's gauges, and its counters since it started.
type Stats struct {
	// Ready is true while Postgres answers and its migration matches the settings.
	Ready bool
	// Active is true while this bridge has the lease.
	Active bool
	// Backlog is the latest that was measured. It counts for all bridges.
	Backlog           outbox.Backlog
	Published, Parked uint64
}

// Stats returns the current figures.
func (r *Relay) Stats() Stats {
	return Stats{r.ready.Load(), r.active.Load(), *r.backlog.Load(), r.published.Load(), r.parked.Load()}
}

// Run relays until ctx ends. It waits through every outage of Postgres or NATS.
func (r *Relay) Run(ctx context.Context) error {
	// One connection for each lane, and one each for the lease, the monitor and the upkeep.
	db, err := r.opts.Database.Open(len(r.opts.Streams) + 3)
	if err != nil {
		return err
	}
	defer db.Close()
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { r.monitor(ctx, db) })

	problems := problemLog{logger: r.logger, message: "cannot take the lease on the outbox; trying again"}
	for ctx.Err() == nil {
		if !r.canPublish() {
			sleep(ctx, tick/20)
			continue
		}
		// The monitor reports a database that is down or has no migration.
		if err := r.lead(ctx, db.NewLease()); !errors.Is(err, outbox.ErrNotHolder) && r.ready.Load() {
			problems.report(ctx, err)
		}
		sleep(ctx, tick)
	}
	return nil
}

// canPublish is false for a bridge that is cut off from NATS, which should leave the lease to another.
func (r *Relay) canPublish() bool {
	return slices.ContainsFunc(r.opts.Streams, func(s Stream) bool { return s.Ready() == nil })
}

// monitor keeps the figures current, on every bridge.
func (r *Relay) monitor(ctx context.Context, db *outbox.DB) {
	problems := problemLog{logger: r.logger, message: "Postgres is not ready; sockets are not affected"}
	for ; ctx.Err() == nil; sleep(ctx, tick) {
		ask, cancel := context.WithTimeout(ctx, queryTimeout)
		backlog, err := db.Backlog(ask)
		if err == nil {
			r.backlog.Store(&backlog)
			err = db.Verify(ask, r.topics)
		}
		cancel()
		problems.report(ctx, err)
		if wasReady := r.ready.Swap(err == nil); err == nil && !wasReady {
			r.logger.Info("Postgres is ready")
		}
	}
}

// problemLog logs a problem when it appears or changes, and again once a minute while it lasts.
type problemLog struct {
	logger  *slog.Logger
	message string
	last    string
	at      time.Time
}

func (p *problemLog) report(ctx context.Context, err error) {
	switch {
	case err == nil || ctx.Err() != nil:
		p.last = ""
	case err.Error() != p.last || time.Since(p.at) > time.Minute:
		p.last, p.at = err.Error(), time.Now()
		p.logger.Warn(p.message, "error", err)
	}
}

// sleep is for loops that check ctx themselves.
func sleep(ctx context.Context, d time.Duration) { _ = wait.Sleep(ctx, d) }
