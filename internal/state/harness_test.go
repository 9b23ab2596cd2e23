package state

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

func TestMain(m *testing.M) {
	// These are defaults, which the command line overrides.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	suite.Parallel(32) // Most tests here wait for one bridge to take over from another.
	goleak.VerifyTestMain(m)
}

// change is a message as the tests think of it.
type change struct {
	id uint64
	// stored tells apart the messages that have had one id.
	stored                        int64
	topic, subject, op, key, text string
}

func put(subject, key, text string) change {
	return change{topic: "orders", subject: subject, op: "insert", key: key, text: text}
}
func del(subject, key string) change {
	return change{topic: "orders", subject: subject, op: "delete", key: key}
}
func control(subject, op string) change { return change{topic: "orders", subject: subject, op: op} }

// lost declares the loss of an entity, or with no key of a subject, or with no subject either of the topic.
func lost(subject, key string) change {
	return change{topic: "orders", subject: subject, op: "lost", key: key}
}

var markedComplete = change{topic: "orders", op: "complete"}

// addTo adds the change to a span, as a bridge does that accepts it or rejects it.
func (c change) addTo(span *bridge.Span, accepted bool) {
	switch ev := c.event(); {
	case c.op == "complete":
		span.Marks = append(span.Marks, event.Mark{ID: c.id, Kind: event.Complete, Topic: c.topic})
	case c.op == "lost":
		span.Marks = append(span.Marks, event.Mark{ID: c.id, Kind: event.Lost, Topic: c.topic, Subject: c.subject, Change: ev.Change})
	case accepted:
		span.Events = append(span.Events, ev)
	default:
		span.Rejected = append(span.Rejected, bridge.RejectedAt{ID: c.id, Topic: c.topic, Subject: c.subject, Change: ev.Change})
	}
}

// filler is text that does not compress, so that records stay as large as a test means them. It begins with x.
func filler(seed, size int) string {
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(noise)
	return ("x" + base64.StdEncoding.EncodeToString(noise))[:size]
}

func puts(subject string, n, size int) []change {
	changes := make([]change, n)
	for i := range changes {
		changes[i] = put(subject, strconv.Itoa(i), filler(i, size))
	}
	return changes
}

func (c change) json() string {
	return fmt.Sprintf(`{"id":%d,"topic":"%s","value":"%s"}`, c.id, c.topic, c.text)
}

func (c change) event() *event.Event {
	ev := &event.Event{ID: c.id, Topic: c.topic, Subject: c.subject, JSON: []byte(c.json())}
	if c.key != "" {
		ev.Change = &event.Change{Op: c.op, Type: "item", Key: c.key}
	} else if c.op != "lost" {
		ev.Change = &event.Change{Op: c.op}
	}
	return ev
}

// model is the plainest fold there is: the events that a subject, or the topic, has as of a cursor.
func model(history []change, topic, only string, cursor uint64) []string {
	type name struct{ subject, key string }
	live, starts := map[name]change{}, map[string]uint64{}
	for _, c := range history {
		if c.id > cursor || c.topic != topic || !filterOf(only).MatchesSubject(c.subject) {
			continue
		}
		switch c.op {
		case "insert", "update":
			live[name{c.subject, c.key}] = c
		case "delete":
			delete(live, name{c.subject, c.key})
		case "snapshot-start":
			starts[c.subject] = c.id
		case "reset", "snapshot-end":
			for n, e := range live {
				if n.subject == c.subject && (c.op == "reset" || e.id < starts[c.subject]) {
					delete(live, n)
				}
			}
		}
	}
	var events []string
	for _, c := range history {
		if live[name{c.subject, c.key}] == c {
			events = append(events, c.json())
		}
	}
	return events
}

// world is a real store beside a log in memory, whose retention and readers a test
// can steer exactly. The end-to-end tests have the real log.
type world struct {
	t      testing.TB
	server *natstest.Server
	js     jetstream.JetStream

	mu      sync.Mutex
	changed chan struct{}
	epoch   string
	origin  uint64
	// log is the current history, of which ids up to expired are gone.
	log     []change
	expired uint64
	// published counts the messages of all histories.
	published int64
}

func newWorld(t testing.TB, tune ...func(*server.Options)) *world {
	w := &world{t: t, server: natstest.Start(t, tune...), changed: make(chan struct{}), epoch: "first", origin: 1}
	w.js = w.connect()
	return w
}

func (w *world) connect() jetstream.JetStream {
	js, err := jetstream.New(w.server.Connect(w.t, nats.ReconnectBufSize(-1)))
	if err != nil {
		w.t.Fatal(err)
	}
	return js
}

func (w *world) change(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
	close(w.changed)
	w.changed = make(chan struct{})
}

func (w *world) last() uint64 { return w.origin - 1 + uint64(len(w.log)) }

func (w *world) positionAt(id uint64) event.Position {
	at := event.Position{Epoch: w.epoch, ID: id}
	if id >= w.origin && id <= w.last() {
		at.Proof = event.Proof{ID: id, Stored: w.log[id-w.origin].stored}
	}
	return at
}

func (w *world) publish(changes ...change) (last uint64) {
	w.change(func() {
		for _, c := range changes {
			w.published++
			c.id, c.stored = w.last()+1, w.published
			w.log = append(w.log, c)
		}
		last = w.last()
	})
	return last
}

func (w *world) expire() { w.change(func() { w.expired = w.last() }) }

func (w *world) replace(epoch string, origin uint64) {
	w.change(func() { w.epoch, w.origin, w.log, w.expired = epoch, origin, nil, 0 })
}

func (w *world) history() []change {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clip(w.log)
}

func (w *world) stream() jetstream.Stream {
	w.t.Helper()
	stream, err := w.js.Stream(w.t.Context(), "S_STATE")
	if err != nil {
		w.t.Fatal(err)
	}
	return stream
}

func (w *world) journalEnd() message {
	m, _ := newStore(w.js, "S", 1).last(w.t.Context(), "orders")
	return m
}

// stored waits until the journal is whole and accounts for all that was published.
func (w *world) stored() {
	w.t.Helper()
	w.mu.Lock()
	want := w.positionAt(w.last())
	w.mu.Unlock()
	eventually(w.t, "the journal reaches the head", func() bool {
		m := w.journalEnd()
		return m.position() == want && !m.Restoring
	})
}

// replica is one bridge.
type replica struct {
	*Keeper
	w    *world
	conn *nats.Conn
	stop func()
	// stalled holds its tails back.
	stalled atomic.Bool
}

// currentStats returns the figures of orders once they cover all that was published. They follow the journal a little later.
func (r *replica) currentStats() (s Stats) {
	r.w.t.Helper()
	eventually(r.w.t, "there is no lag", func() bool {
		s = r.Stats()["orders"]
		return s.Lag == 0
	})
	return s
}

func (w *world) start(tune ...func(*Options)) *replica {
	r := w.newReplica(tune...)
	r.run()
	return r
}

func (w *world) newReplica(tune ...func(*Options)) *replica {
	opts := Options{
		Stream: "S", Topics: map[string]TopicOptions{"orders": {}}, Budget: NewBudget(512 << 20),
		Logger: slog.New(slog.NewTextHandler(w.t.Output(), nil)),
	}
	for _, f := range tune {
		f(&opts)
	}
	js := w.connect()
	r := &replica{w: w, conn: js.Conn()}
	r.Keeper = New(js, source{r}, opts)
	return r
}

func (r *replica) run() {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { _ = r.Run(ctx) })
	r.stop = func() { cancel(); wg.Wait(); r.conn.Close() }
	r.w.t.Cleanup(r.stop)
}

// crash ends the replica with no last flush.
func (r *replica) crash() { r.conn.Close(); r.stop() }

// accepts stands for a schema: the replica's rules list the texts that it rejects.
func (r *replica) accepts(c change) bool {
	return !slices.Contains(strings.Fields(r.opts.Topics[c.topic].Rules), c.text)
}

func rejecting(texts string) func(*Options) {
	return func(o *Options) { o.Topics["orders"] = TopicOptions{Rules: texts} }
}

func (r *replica) stall(on bool) { r.w.change(func() { r.stalled.Store(on) }) }

type result struct {
	cursor   event.Position
	complete bool
	events   []string
}

func (r *replica) try(topic, subj string) (result, error) {
	view, err := r.Read(r.w.t.Context(), subject.Filter{Topic: topic, Subject: subj})
	if err != nil {
		return result{}, err
	}
	defer view.Close()
	return result{view.Cursor(), view.Complete(), slices.Collect(view.Events)}, nil
}

// read waits out a 503, which a busy machine can cause.
func (r *replica) read(topic, subject string) (got result) {
	r.w.t.Helper()
	eventually(r.w.t, "the state is served", func() bool {
		var err error
		if got, err = r.try(topic, subject); err != nil && refusal.From(err).Code != refusal.Unavailable {
			r.w.t.Fatal(err)
		}
		return err == nil
	})
	return got
}

// exact checks a read against the model.
func (r *replica) exact(topic, subject string) {
	r.w.t.Helper()
	head, _ := source{r}.Head(r.w.t.Context())
	got := r.read(topic, subject)
	want := model(r.w.history(), topic, subject, got.cursor.ID)
	if got.cursor.Epoch != head.Epoch || got.cursor.ID < head.ID || !got.complete || !slices.Equal(got.events, want) {
		r.w.t.Fatalf("%s/%s after %v: got cursor %v, complete %v, %d events %.300q; want %d events %.300q",
			topic, subject, head, got.cursor, got.complete, len(got.events), strings.Join(got.events, ""), len(want), strings.Join(want, ""))
	}
}

// expect checks a read of orders against a list of ids.
func (r *replica) expect(subject string, complete bool, ids ...uint64) {
	r.w.t.Helper()
	got := r.read("orders", subject)
	var gotIDs []uint64
	for _, event := range got.events {
		var e struct{ ID uint64 }
		if err := json.Unmarshal([]byte(event), &e); err != nil {
			r.w.t.Fatal(err)
		}
		gotIDs = append(gotIDs, e.ID)
	}
	if got.complete != complete || !slices.Equal(gotIDs, ids) {
		r.w.t.Fatalf("subject %q: got complete %v, ids %v; want %v, %v", subject, got.complete, gotIDs, complete, ids)
	}
}

type source struct{ r *replica }

func (s source) Head(context.Context) (event.Position, error) { return s.Stats().Position, nil }
func (s source) Tail(after event.Position) bridge.Tail        { return &tail{s.r, after} }

func (s source) Stats() bridge.Stats {
	w := s.r.w
	w.mu.Lock()
	defer w.mu.Unlock()
	return bridge.Stats{Position: w.positionAt(w.last())}
}

type tail struct {
	r  *replica
	at event.Position
}

func (t *tail) Next(ctx context.Context) (bridge.Span, error) {
	for w := t.r.w; ; {
		w.mu.Lock()
		span, ok := t.next(w)
		changed := w.changed
		w.mu.Unlock()
		if ok {
			t.at = span.Through
			return span, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return bridge.Span{}, ctx.Err()
		}
	}
}

func (t *tail) next(w *world) (span bridge.Span, ok bool) {
	span.Through.Epoch = w.epoch
	switch {
	case t.r.stalled.Load():
		return span, false
	case t.at.Epoch != w.epoch:
		span.Restarted, span.Through.ID = t.at.Epoch != "", w.origin-1
	case t.at.ID > w.last():
		span.Restarted, span.Through.ID = true, w.last()
	case !t.at.Proof.IsZero() && t.at != w.positionAt(t.at.ID):
		span.Restarted, span.Through.ID = true, max(w.expired, w.origin-1)
	case t.at.ID == w.last():
		return span, false
	default:
		from := max(t.at.ID, w.expired)
		span.Missed, span.Through.ID = from > t.at.ID, min(from+500, w.last())
		for _, c := range w.log[from+1-w.origin : span.Through.ID+1-w.origin] {
			c.addTo(&span, t.r.accepts(c))
		}
	}
	span.Through = w.positionAt(span.Through.ID)
	span.Missed = span.Missed || span.Restarted
	return span, true
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
