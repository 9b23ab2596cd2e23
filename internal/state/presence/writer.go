package presence

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/nats/peers"
	"github.com/jetbridge/jetbridge/internal/subject"
)

const (
	// expireEvery is how often the writer looks for entries whose grace is over.
	expireEvery = 500 * time.Millisecond
	// repairEvery is how often the writer compares the state with what it should be.
	repairEvery = 5 * time.Second
	// timeout limits one publish, or one call to the state.
	timeout = 3 * time.Second
)

// View is a topic's state.
type View interface {
	Events(yield func(string) bool)
	Complete() bool
	Close()
}

// peerGroup is the part of [peers.Group] that a writer uses.
type peerGroup interface {
	Run(context.Context) error
	Permitted() bool
	Beats() (beats int, trusted bool)
	Distrust()
	Gone(name string) bool
	AnyGone() <-chan struct{}
}

// Options configure the [Writer] of one stream.
type Options struct {
	Stream   string
	Subjects *subject.Map
	// Topics are the stream's presence topics.
	Topics  []string
	Catalog *catalog.Catalog
	// Ready returns nil while the bridge follows the stream.
	Ready func() error
	// Read returns a topic's state, which reflects every change acknowledged before the call.
	Read         func(ctx context.Context, topic string) (View, error)
	MarkComplete func(ctx context.Context, topic string) error
	Logger       *slog.Logger
}

// Writer makes one stream's presence state equal to the tables of the running bridges.
type Writer struct {
	js    jetstream.JetStream
	opts  Options
	table *Table
	list  *list
	// name is new at each start, so the entries of an earlier run count as those of a bridge that is gone.
	name    string
	bridges peerGroup
	// incompleteSince holds, for each topic whose state is incomplete, the count of heartbeats when that was first seen.
	incompleteSince        map[string]int
	warnings, infoWarnings rate.Sometimes
}

// NewWriter returns the writer of a stream. It does no I/O. Make all writers before the first Join.
func (t *Table) NewWriter(js jetstream.JetStream, opts Options) *Writer {
	name := rand.Text()[:12]
	return &Writer{
		js: js, opts: opts, table: t, list: t.newList(opts.Topics), incompleteSince: map[string]int{},
		name: name, bridges: peers.NewGroup(js.Conn(), heartbeatSubject(opts.Stream), name),
		warnings: rate.Sometimes{Interval: time.Minute}, infoWarnings: rate.Sometimes{Interval: time.Minute},
	}
}

// Run writes until ctx ends. It leaves this bridge's entities in the state. The other bridges
// delete them, once this bridge's clients have had time to reconnect.
func (w *Writer) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return w.bridges.Run(ctx) })
	group.Go(func() error {
		w.keepWriting(ctx)
		return nil
	})
	return group.Wait()
}

func (w *Writer) keepWriting(ctx context.Context) {
	started := time.Now()
	expire, repair := time.NewTicker(expireEvery), time.NewTicker(repairEvery)
	defer expire.Stop()
	defer repair.Stop()
	for {
		var repairDue bool
		select {
		case <-ctx.Done():
			return
		case <-w.list.wake:
		case <-expire.C:
		case <-repair.C:
			repairDue = true
		case <-w.bridges.AnyGone():
			repairDue = true
		}
		// The bridge's log already says why it is not ready, and the changes wait in the table.
		if w.opts.Ready() != nil {
			w.bridges.Distrust() // It may be cut off, so the others' silence does not show that they are gone.
			continue
		}
		w.warn(ctx, w.write(ctx, w.table.takeChanges(w.list)))
		if repairDue {
			w.checkHeartbeats(ctx, started)
			for _, topic := range w.opts.Topics {
				w.warn(ctx, w.repair(ctx, topic))
			}
		}
	}
}

func (w *Writer) warn(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		w.warnings.Do(func() { w.opts.Logger.Warn("presence is out of date; trying again", "error", err) })
	}
}

// checkHeartbeats warns if NATS does not let this bridge's heartbeats come back.
func (w *Writer) checkHeartbeats(ctx context.Context, started time.Time) {
	if !w.bridges.Permitted() && time.Since(started) > peers.SilentBeats*peers.BeatEvery {
		w.warn(ctx, fmt.Errorf("the bridge does not hear its own heartbeat; let its NATS user publish and subscribe to %s", heartbeatSubject(w.opts.Stream)))
	}
}

func heartbeatSubject(stream string) string { return "_JETBRIDGE." + stream + ".presence" }

// storedEvent is what repair needs of an event in the state.
type storedEvent struct {
	ID      uint64 `json:"id"`
	Subject string `json:"subject"`
	Data    struct {
		Type  string `json:"type"`
		Key   string `json:"key"`
		Value struct {
			Identity string `json:"identity"`
		} `json:"value"`
	} `json:"data"`
}

// repair compares a topic's state with this bridge's table, and with the bridges that
// are running. That one step recovers from a failed write, a killed bridge, a pause in
// which the others took this bridge for gone, and a replaced stream.
func (w *Writer) repair(ctx context.Context, topic string) error {
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	view, err := w.opts.Read(bounded, topic)
	if err != nil {
		w.bridges.Distrust() // This bridge may be the one that is cut off.
		return fmt.Errorf("read the state of topic %s: %w", topic, err)
	}
	complete, own := view.Complete(), map[place]uint64{}
	var deletions []change
	for text := range view.Events {
		var e storedEvent
		if json.Unmarshal([]byte(text), &e, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) != nil || e.Data.Type != catalog.PresenceType {
			continue // The entity dates from before the topic was used for presence.
		}
		p := place{topic, e.Subject, e.Data.Value.Identity}
		if owner, _, _ := strings.Cut(e.Data.Key, "."); owner == w.name {
			own[p] = e.ID
		} else if w.bridges.Gone(owner) {
			deletions = append(deletions, change{place: p, op: opDelete, goneBridgeKey: e.Data.Key, goneBridgeID: e.ID})
		}
	}
	view.Close()
	for _, p := range w.table.compare(w.list, topic, own) {
		deletions = append(deletions, change{place: p, op: opDelete})
	}
	if err := w.write(ctx, deletions); err != nil {
		return err
	}
	return w.markComplete(ctx, topic, complete)
}

// markComplete ends the incompleteness that a gap or a loss leaves, once every running bridge
// has had time to repair its entries.
func (w *Writer) markComplete(ctx context.Context, topic string, complete bool) error {
	beats, trusted := w.bridges.Beats()
	since, seen := w.incompleteSince[topic]
	switch {
	case complete:
		delete(w.incompleteSince, topic)
	case !seen:
		w.incompleteSince[topic] = beats
	case trusted && beats-since >= peers.SilentBeats:
		delete(w.incompleteSince, topic)
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return w.opts.MarkComplete(ctx, topic)
	}
	return nil
}
