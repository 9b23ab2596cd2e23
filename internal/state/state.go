// Package state folds the changes of a topic into its current entities, and keeps
// them in JetStream so that they outlive the stream's retention.
//
// Each topic has a journal, which is a chain of records in the store. Every bridge
// replays the journal into a fold, the entities in memory, so all bridges agree. One
// bridge, the writer, holds a lease and appends; a sequence check rejects any other.
// Every bridge also tails the stream into a backlog of the changes that are not in
// the journal yet. So it can answer without waiting, and can take over as the writer.
package state

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

const (
	// catchUpTimeout is how long a request waits for the fold to reach the head.
	catchUpTimeout = 10 * time.Second
	// recheckHeadAfter is how often a waiting request checks that its head still exists.
	recheckHeadAfter = 500 * time.Millisecond
)

// Source is the part of a stream's feed that the fold reads.
type Source interface {
	Head(ctx context.Context) (event.Position, error)
	Tail(after event.Position) bridge.Tail
	Stats() bridge.Stats
}

// Options configure a [Keeper].
type Options struct {
	// Stream is the name of the event stream, from which the store's name is derived.
	Stream   string
	Replicas int
	// Subjects are those of the event stream.
	Subjects *subject.Map
	// Managed is true if the bridges decide which subjects the event stream captures.
	Managed bool
	// Topics are the topics that keep state.
	Topics []string
	// Rules has a short string for each topic that changes whenever the schemas or limits
	// that validate its messages change.
	Rules map[string]string
	// Wildcards holds the topics that may be read by a pattern.
	Wildcards map[string]bool
	// Budget limits the memory that the state takes. The default is one of 512 MiB.
	Budget *Budget
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Keeper keeps the state of some topics. It is safe for concurrent use.
type Keeper struct {
	*Budget
	source Source
	store  *store
	opts   Options
	// name identifies this process in the records that it writes.
	name   string
	topics map[string]*topic
}

// New returns a keeper. It does no I/O.
func New(js jetstream.JetStream, source Source, opts Options) *Keeper {
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	opts.Subjects = cmp.Or(opts.Subjects, subject.NewMap("", nil))
	k := &Keeper{
		Budget: cmp.Or(opts.Budget, NewBudget(0)),
		source: source,
		store:  newStore(js, opts.Stream, opts.Replicas),
		opts:   opts,
		name:   rand.Text()[:12],
		topics: map[string]*topic{},
	}
	for _, name := range opts.Topics {
		k.topics[name] = newTopic(k, name)
	}
	return k
}

// Run folds until ctx ends, then stores what it has read and returns nil. An error
// from the store never stops it, because events must keep flowing without state.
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
		return refusal.New(refusal.UnknownTopic, "there is no topic %.60q with state: true; the path is /state/TOPIC/SUBJECT", topic)
	}
	return nil
}

// Read returns the state that a filter selects, as of a cursor that is at least every
// id acknowledged before the call. The caller checks access, and closes the view.
func (k *Keeper) Read(ctx context.Context, f subject.Filter) (*View, error) {
	a := k.ask(ctx, f.Topic, request{filter: f})
	return a.view, a.err
}

// Subjects lists the subjects that the state holds, and says whether each and the whole
// topic are complete. Its cursor is as for Read. It works past the memory limit too.
func (k *Keeper) Subjects(ctx context.Context, name string) (subjects map[string]bool, complete bool, err error) {
	a := k.ask(ctx, name, request{answer: (*topic).subjectList})
	return a.subjects, a.complete, a.err
}

// MarkComplete records that, according to the operator, the topic's state is complete as of now.
func (k *Keeper) MarkComplete(ctx context.Context, topic string) error {
	return k.ask(ctx, topic, request{mark: opComplete}).err
}

// MarkIncomplete records a gap after every event acknowledged before the call. A producer
// calls it when it knows that it has left changes out.
func (k *Keeper) MarkIncomplete(ctx context.Context, topic string) error {
	return k.ask(ctx, topic, request{mark: opGap}).err
}

// request asks to read a state, to inspect the fold, or to mark the topic.
type request struct {
	filter subject.Filter
	// answer, unless nil, makes the response once the journal alone is recent enough.
	answer func(*topic) response
	// mark is the op to append: opComplete, opGap, or 0 for none. With opSubjectStatus, the
	// empty subjects that filter selects are removed, and a compaction follows.
	mark op
	// target is the oldest cursor that the response may have. head is the newest id known to exist.
	target  event.Position
	head    uint64
	arrived time.Time
	// reply is unbuffered, so a view always has one owner. gone is closed once the caller has given up.
	reply chan response
	gone  <-chan struct{}
	// view is set while a scan fills its result set.
	view *View
	// synced is true once the journal has been read since the request arrived.
	synced bool
}

// finish hands the caller the request's view, or else err.
func (r *request) finish(err error) {
	if err != nil && r.view != nil {
		r.view.Close()
		r.view = nil
	}
	r.send(response{view: r.view, err: err})
}

func (r *request) send(a response) {
	select {
	case r.reply <- a:
	case <-r.gone:
		if a.view != nil {
			a.view.Close()
		}
	}
}

func isRead(r *request) bool { return r.mark == 0 && r.answer == nil }

type response struct {
	view     *View
	subjects map[string]bool
	complete bool
	// seq is that of the journal's last message. base is where loading starts, or 0 during a restore.
	seq, base  uint64
	compacting bool
	err        error
}

// errNotYet tells the caller to check that the head it waits for still exists, and to ask again.
var errNotYet = errors.New("not yet")

func (k *Keeper) ask(ctx context.Context, name string, r request) response {
	if err := k.Keeps(name); err != nil {
		return response{err: err}
	}
	t := k.topics[name]
	late := refusal.New(refusal.Unavailable, "the state of %s has not caught up with the stream; try again, or see the bridge's log", name)
	ctx, cancel := context.WithTimeoutCause(ctx, catchUpTimeout, late)
	defer cancel()
	for {
		head, err := k.source.Head(ctx)
		if err != nil {
			return response{err: cmp.Or(context.Cause(ctx), err)}
		}
		// Chasing the head of a busy stream would never end, so the target changes only if the stream restarted.
		if head.Epoch != r.target.Epoch || head.ID < r.target.ID {
			r.target = head
		}
		r.head = head.ID
		if a := t.submit(ctx, r); !errors.Is(a.err, errNotYet) {
			return a
		}
	}
}

func (t *topic) submit(ctx context.Context, r request) response {
	r.arrived, r.reply, r.gone = time.Now(), make(chan response), ctx.Done()
	select {
	case t.requests <- &r:
	case <-ctx.Done():
	}
	select {
	case a := <-r.reply:
		return a
	case <-ctx.Done():
		return response{err: context.Cause(ctx)}
	}
}

func (k *Keeper) overLimit() error {
	return refusal.New(refusal.Full, "the state is larger than limits.max_state_bytes (%d bytes); raise it, or delete entities", k.maxBytes)
}

// Stats describe the fold of one topic.
type Stats struct {
	// Lag counts the ids that the bridge has read and the journal does not yet account for.
	Lag uint64
	// Bytes is what the topic counts towards the budget.
	Bytes int64
	// Writer is true if this process holds the lease.
	Writer   bool
	Complete bool

	cursor event.Position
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
