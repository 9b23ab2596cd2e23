// Package state folds the changes of a topic into its current entities, and keeps
// them in JetStream so that they outlive the stream's retention.
//
// Each topic has a journal, which is a chain of records in the store (the stream NAME_STATE). An id
// numbers a message of the event stream, and a sequence numbers one of the store. Every bridge
// replays the journal into a fold, the entities in memory, so all bridges agree. One
// bridge, the writer, appends; a sequence check rejects a write that would fork the chain.
// Every bridge also tails the stream into a backlog of the changes that are not in
// the journal yet. So it can answer without waiting, and can take over as the writer.
package state

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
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
	Stream string
	// Replicas is the least number of replicas with which the store is created.
	Replicas int
	// Subjects maps topics and their subjects to the event stream's NATS subjects.
	Subjects *subject.Map
	// Managed is true if the bridges decide which subjects the event stream captures.
	Managed bool
	// Topics are those that keep state, by name.
	Topics map[string]TopicOptions
	// Budget limits the memory that the state takes. It is required.
	Budget *Budget
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// TopicOptions configure the state of one topic.
type TopicOptions struct {
	// Rules is a short string that changes whenever the schemas or limits that validate the topic's messages change.
	Rules string
	// Wildcards is true if the topic may be read by a pattern.
	Wildcards bool
	// StartsIncomplete is for a topic whose entities are older than the stream, such as a table's.
	StartsIncomplete bool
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
		Budget: opts.Budget,
		source: source,
		store:  newStore(js, opts.Stream, opts.Replicas),
		opts:   opts,
		name:   rand.Text()[:12],
		topics: map[string]*topic{},
	}
	for name := range opts.Topics {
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

// Keeps returns nil if the topic keeps state, and otherwise a refusal.
func (k *Keeper) Keeps(topic string) error {
	if k.topics[topic] == nil {
		return refusal.New(refusal.UnknownTopic, "there is no topic %.60q with state: true; the path is /state/TOPIC/SUBJECT", topic)
	}
	return nil
}

// Read returns the state that a filter selects. It reflects every event that NATS
// acknowledged before the call. The caller checks access, and closes the view.
func (k *Keeper) Read(ctx context.Context, f subject.Filter) (*View, error) {
	return k.ask(ctx, f.Topic, request{kind: readRequest, filter: f})
}

// MarkComplete declares a topic complete despite earlier gaps and lost subjects, as a Jetbridge-Complete
// mark does. Lost entities stay lost. It takes effect after every event acknowledged before the call.
func (k *Keeper) MarkComplete(ctx context.Context, topic string) error {
	return k.appendEntry(ctx, topic, entry{Op: opComplete})
}

// MarkRepaired is MarkComplete, but ends the losses of entities too. It is for a caller that
// knows every entity that the topic should have.
func (k *Keeper) MarkRepaired(ctx context.Context, topic string) error {
	return k.appendEntry(ctx, topic, entry{Op: opComplete, Whole: true})
}

func (k *Keeper) appendEntry(ctx context.Context, topic string, e entry) error {
	_, err := k.ask(ctx, topic, request{kind: appendRequest, entry: e})
	return err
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
	// LostEntities counts the entities whose latest change is missing.
	LostEntities int
	// Writer is true if this process wrote the journal's last message.
	Writer bool
	// Complete is true if the fold is sound, and no gap or loss affects it.
	Complete bool

	// cursor is the journal's, from which Lag is worked out.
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
