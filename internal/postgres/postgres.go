// Package postgres publishes the changes of a database to JetStream, from its write-ahead log ("the log").
//
// Each event stream has a replication slot. The bridge that has the slot, its holder, relays the log
// to the stream. Every write to the stream carries its position in the log, and the slot is confirmed
// only as far as the table jetbridge.slots shows that the stream has come. Whenever the relay cannot show
// that it continues from there, it declares a loss. A load (load.go) then repairs the state: it reads
// the whole table, and publishes how the table differs from the state.
//
// Two words are easily confused. A mark is a message with no body in the stream, such as a declared loss.
// A marker is a message that a bridge puts in the log, to learn when the relay has come that far (see step.marker).
package postgres

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/state"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// maxLoads limits the tables that are loaded at once.
const maxLoads = 2

// Options configure a [Relay].
type Options struct {
	Database Database
	Streams  []Stream
	// Origin identifies the NATS deployment that has the streams. When a stream is replaced, the relay drops
	// the idle slot of the earlier stream that had the same name and origin.
	Origin string
	// AllowUnboundedWAL lets the relay create a slot while max_slot_wal_keep_size is unlimited.
	AllowUnboundedWAL bool
	// MaxEventBytes is limits.max_event_bytes.
	MaxEventBytes int
	// Check validates a message as the bridge will once it is stored.
	Check func(topic, subject string, header map[string][]string, body []byte) error
	// OnRowSchemas is called when Postgres has first described the tables, and whenever their columns change.
	OnRowSchemas func(RowSchemas)
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Stream is an event stream, and the topics that it holds.
type Stream struct {
	Name   string
	Topics []Topic
	Feed   Feed
	State  State
}

// Feed is the bridge's view of a stream.
type Feed interface {
	// Ready returns an error while the bridge does not follow the stream.
	Ready() error
	Head(context.Context) (event.Position, error)
}

// State is the bridge's state of the topics that have KeepsState.
// Read, Losses and Selected cover every message that NATS acknowledged before the call.
type State interface {
	Read(context.Context, subject.Filter) (*state.View, error)
	Losses(context.Context, subject.Filter) (state.Losses, error)
	// Selected lists the subjects that have entities or losses.
	Selected(context.Context, subject.Filter) ([]string, error)
	Stats() map[string]state.Stats
}

// Topic is a declared topic.
type Topic struct {
	Name string
	// Table is nil for a topic that only jetbridge.publish writes to.
	Table *Table
	// NATSSubject is the NATS subject of a message that has no subject of its own. Otherwise a dot and that subject are appended.
	NATSSubject string
	// OwnedBySubject says that the subject is an identity, so its column's value is used without escaping.
	OwnedBySubject bool
	KeepsState     bool
	// Presence says that only the bridges may write to the topic.
	Presence bool
}

// Table names the table whose rows are a topic's entities. Only Where is SQL; the names are exact.
type Table struct {
	Name string
	// Subject has the columns whose values are the tokens of a row's subject.
	Subject []string
	// Readers, used instead of Subject, has the columns that name identities. A row gets a subject for each.
	Readers []string
	// Columns are the members of an entity's value.
	Columns []string
	// Where, unless empty, selects the rows.
	Where string
}

// Relay publishes one database's changes to the event streams. It is safe for concurrent use.
type Relay struct {
	js        jetstream.JetStream
	opts      Options
	logger    *slog.Logger
	followers []*follower
	// db is nil unless Run is running.
	db atomic.Pointer[pool]
	// loadPlaces is a semaphore, in which each running load holds a place.
	loadPlaces chan struct{}

	status atomic.Pointer[Status]
	// published and parked count the messages that this bridge has stored, and the entries that it has put in jetbridge.parked.
	published, parked atomic.Uint64
}

// New returns a relay. It does no I/O.
func New(js jetstream.JetStream, opts Options) *Relay {
	r := &Relay{js: js, opts: opts, logger: cmp.Or(opts.Logger, slog.Default()), loadPlaces: make(chan struct{}, maxLoads)}
	for _, s := range opts.Streams {
		r.followers = append(r.followers, newFollower(r, s))
	}
	r.status.Store(&Status{})
	return r
}

// Run relays until ctx ends. It waits through every outage of Postgres or NATS.
func (r *Relay) Run(ctx context.Context) error {
	// The pool has two connections for each stream (to relay and to watch), one for each load,
	// one for the monitor and one for AwaitCommitted.
	db, err := r.opts.Database.open(2*len(r.followers) + maxLoads + 2)
	if err != nil {
		return err
	}
	defer db.close()
	r.db.Store(db)
	defer r.db.Store(nil)
	tables := &inspector{db: db}
	var wg sync.WaitGroup
	wg.Go(func() { r.monitor(ctx, db, tables) })
	for _, f := range r.followers {
		f.db, f.tables = db, tables
		wg.Go(func() { f.run(ctx) })
		wg.Go(func() { f.answerWaiters(ctx) })
	}
	wg.Wait()
	return nil
}

func (r *Relay) tableTopics() (topics []*Topic) {
	for _, f := range r.followers {
		for i, t := range f.Topics {
			if t.Table != nil {
				topics = append(topics, &f.Topics[i])
			}
		}
	}
	return topics
}

// find returns nil for a topic that is not declared.
func (r *Relay) find(name string) *Topic {
	for _, f := range r.followers {
		for i, t := range f.Topics {
			if t.Name == name {
				return &f.Topics[i]
			}
		}
	}
	return nil
}

// problemLog logs a problem when it appears or changes, and again once a minute while it lasts.
type problemLog struct {
	logger      *slog.Logger
	message     string
	lastProblem string
	loggedAt    time.Time
}

func (p *problemLog) report(ctx context.Context, err error) {
	switch {
	case err == nil || ctx.Err() != nil:
		p.lastProblem = ""
	case err.Error() != p.lastProblem || time.Since(p.loggedAt) > time.Minute:
		p.lastProblem, p.loggedAt = err.Error(), time.Now()
		p.logger.Warn(p.message, "error", err)
	}
}
