// Package state folds the changes of a topic into its current entities, and keeps
// them in JetStream so that they outlive the stream's retention.
//
// Each topic has a journal: a chain of records in the store, appended under a
// sequence check, so of two bridges that write at once only one succeeds. Every
// bridge replays the journal into a fold in memory, and so all agree. Every bridge
// also tails the stream into a backlog of what the journal lacks, which lets it
// answer without waiting for the writer, and take the writer's place at any time.
package state

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/port"
)

const (
	// patience is how long a request waits for the fold to reach the head.
	patience = 10 * time.Second
	// askAgainAfter is how often a waiting request checks that its head still exists.
	askAgainAfter = 500 * time.Millisecond
	// minAllowance is the least that the bounds derived from MaxBytes allow.
	minAllowance = 64 << 20
)

// Source is the part of [port.Hub] that the fold reads.
type Source interface {
	Head(ctx context.Context) (port.Position, error)
	Tail(after port.Position) port.Tail
	Stats() port.Stats
}

// Options configure a [Keeper].
type Options struct {
	// Stream is the name of the event stream, from which the store's is made.
	Stream   string
	Replicas int
	// Topics keep state.
	Topics []string
	// MaxBytes bounds the memory that all topics' state takes. The default is 512 MiB.
	MaxBytes int64
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Keeper keeps the state of some topics. It is safe for concurrent use.
type Keeper struct {
	source Source
	store  *store
	logger *slog.Logger
	// name stands for this process in the records that it writes.
	name   string
	topics map[string]*topic

	maxBytes, maxIndexBytes, maxListedBytes int64
	// bytes and indexBytes add up the folds of all topics; listedBytes, the listings being sent.
	bytes, indexBytes, listedBytes atomic.Int64
}

// New returns a keeper. It does no I/O.
func New(js jetstream.JetStream, source Source, opts Options) *Keeper {
	k := &Keeper{
		source:   source,
		store:    newStore(js, opts.Stream, opts.Replicas),
		logger:   cmp.Or(opts.Logger, slog.Default()),
		name:     rand.Text()[:12],
		topics:   map[string]*topic{},
		maxBytes: cmp.Or(opts.MaxBytes, 512<<20),
	}
	k.maxIndexBytes = max(k.maxBytes, minAllowance)
	k.maxListedBytes = max(k.maxBytes/2, minAllowance)
	for _, name := range opts.Topics {
		k.topics[name] = newTopic(k, name)
	}
	return k
}

// Run folds until ctx ends, then stores what it has read and returns nil. No fault
// of the store stops it, as events must go on without state.
func (k *Keeper) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	for _, t := range k.topics {
		wg.Go(func() { t.run(ctx) })
	}
	wg.Wait()
	return nil
}

// Keeps refuses a topic that keeps no state.
func (k *Keeper) Keeps(topic string) error {
	if k.topics[topic] == nil {
		return port.Refuse(port.UnknownTopic, "there is no topic %.60q with state: true; the path is /state/TOPIC/SUBJECT", topic)
	}
	return nil
}

// Read returns the state of a subject, or of the whole topic if subject is empty, as
// of a cursor that is at least every id acknowledged before the call. The caller
// checks access, and closes the view.
func (k *Keeper) Read(ctx context.Context, topic, subject string) (*View, error) {
	view, err := k.ask(ctx, topic, request{subject: subject})
	if err != nil {
		return nil, err
	}
	if err := view.open(k); err != nil {
		return nil, err
	}
	return view, nil
}

// MarkComplete records the operator's word that the topic lacks nothing as of now.
func (k *Keeper) MarkComplete(ctx context.Context, topic string) error {
	_, err := k.ask(ctx, topic, request{vouch: true})
	return err
}

// request is a read, or the wish to mark the topic complete.
type request struct {
	subject string
	vouch   bool
	// floor is what the answer must cover; head is the newest id known to exist.
	floor   port.Position
	head    uint64
	arrived time.Time
	reply   chan answer
	// synced is true once the journal has been read since the request arrived.
	synced bool
}

func isRead(r *request) bool { return !r.vouch }

type answer struct {
	view *View
	err  error
}

// errNotYet sends a request back to check that its head still exists.
var errNotYet = errors.New("not yet")

func (k *Keeper) ask(ctx context.Context, name string, r request) (*View, error) {
	if err := k.Keeps(name); err != nil {
		return nil, err
	}
	t := k.topics[name]
	late := port.Refuse(port.Unavailable, "the state of %s has not caught up with the stream; try again, or see the bridge's log", name)
	ctx, cancel := context.WithTimeoutCause(ctx, patience, late)
	defer cancel()
	for {
		head, err := k.source.Head(ctx)
		if err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		// The floor moves only when its history is gone, or a busy stream would outrun the request.
		if head.Epoch != r.floor.Epoch || head.ID < r.floor.ID {
			r.floor = head
		}
		r.head = head.ID
		if a := t.submit(ctx, r); !errors.Is(a.err, errNotYet) {
			return a.view, a.err
		}
	}
}

func (t *topic) submit(ctx context.Context, r request) answer {
	r.arrived, r.reply = time.Now(), make(chan answer, 1)
	select {
	case t.requests <- &r:
	case <-ctx.Done():
	}
	select {
	case a := <-r.reply:
		return a
	case <-ctx.Done():
		return answer{err: context.Cause(ctx)}
	}
}

func (k *Keeper) overLimit() error {
	return port.Refuse(port.Full, "the state is larger than limits.max_state_bytes (%d bytes); raise it, or delete entities", k.maxBytes)
}

// Stats describe the fold of one topic.
type Stats struct {
	// Lag counts the ids that the bridge has read and the journal does not yet account for.
	Lag uint64
	// Bytes is what the topic counts towards MaxBytes.
	Bytes int64
	// Writer is true if this process has the turn to write.
	Writer   bool
	Complete bool

	cursor port.Position
}

// Stats returns the figures of each topic.
func (k *Keeper) Stats() map[string]Stats {
	followed := k.source.Stats().Position
	all := map[string]Stats{}
	for name, t := range k.topics {
		s := *t.stats.Load()
		s.Lag = followed.ID
		if s.cursor.Epoch == followed.Epoch {
			s.Lag -= min(s.cursor.ID, followed.ID)
		}
		all[name] = s
	}
	return all
}
