// Package grants stores grants and revocations in JetStream, and follows that stream
// into an [access.Table]. What the records mean is decided in package access. This package
// also remembers DPoP proofs, the other fact about access that all bridges must share.
package grants

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// pollEvery is how often the table is compared with the stream. A bridge that writes
	// also notifies the others, which is faster, but a notification can be lost.
	pollEvery = 400 * time.Millisecond
	// currentFor is how long the table counts as current after the start of a poll that succeeded.
	currentFor = time.Second
	// requestTimeout limits one request to NATS.
	requestTimeout = 3 * time.Second
	// waitTimeout limits a caller's wait for a poll.
	waitTimeout = 5 * time.Second
)

// Options configure a [Store].
type Options struct {
	// Stream is the name of the bridge's stream of events. The store's streams are named after it.
	Stream string
	// Replicas is how many copies JetStream keeps of the store's streams. It defaults to 1.
	Replicas int
	// OnRead, unless nil, is given each record as it is read, and all again if the stream is reloaded.
	// OnErase, unless nil, is given the key of each grant that was read and has since been erased.
	// Neither may block or call the store.
	OnRead  func(access.Record)
	OnErase func(access.Key)
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Listener is told of whatever must end open reads. It is never called under a lock.
type Listener struct {
	// Revoked is called for each revocation as it comes into force.
	Revoked func(identity string, f subject.Filter)
	// Ungranted is called for the identity of each grant that was erased, or that the stream lost.
	Ungranted func(identity string)
	// Lost is called when the store has been out of reach for a minute.
	Lost func(why *refusal.Error)
}

// Store implements [access.Store] on the _ACCESS stream, and remembers DPoP proofs in _PROOFS.
// It is safe for concurrent use.
type Store struct {
	nc           *nats.Conn
	js           jetstream.JetStream
	log          *slog.Logger
	onRead       func(access.Record)
	onErase      func(access.Key)
	accessConfig jetstream.StreamConfig
	proofsConfig jetstream.StreamConfig
	// accessIO and proofsIO reach the two streams above. events is the event stream, from which their size limits are derived.
	accessIO, proofsIO, events *natsio.Stream

	notifySubject string // the NATS subject on which bridges notify each other of a write
	// maxOutage is how long signed-in readers stay connected while the stream cannot be read.
	maxOutage     time.Duration
	wake          chan struct{}  // starts a poll early
	writeFailures rate.Sometimes // limits how often a failed write is logged
	// now is the wall clock, which may be wrong.
	now func() time.Time
	// raising lets the calls that would raise one watermark to the same iat share a write.
	raising singleflight.Group

	// confirmedAt is when the last successful poll started, and disconnectedAt when NATS was last lost.
	confirmedAt, disconnectedAt atomic.Pointer[time.Time]
	// cancelPoll belongs to the latest poll.
	cancelPoll atomic.Pointer[context.CancelCauseFunc]

	mu    sync.RWMutex
	table *access.Table // only Run changes it
	// watermarks, which accepted.go defines, are keyed by the last token of their subject. Only Run changes them.
	watermarks map[string]watermark
	// capacity is how many messages the stream can hold. messages is how many it held at the last poll.
	capacity, messages int
	next               *poll // the poll that has yet to start
	pollError          error // of the last poll
	// queued holds the unstored revocations that wait for a poll to succeed.
	queued []access.Record
	// lastWriteError is the error of the last failed write of an unstored revocation.
	lastWriteError error
}

// poll is one comparison of the table with the stream.
type poll struct {
	done chan struct{}
	err  error
}

var errNotLoaded = errors.New("they have not been loaded yet")

// NotificationSubject is the NATS subject on which the bridges of a stream notify each other.
func NotificationSubject(stream string) string { return "_JETBRIDGE." + stream + ".access-changed" }

// New returns a store. It does no I/O, and the store never closes the NATS connection.
func New(js jetstream.JetStream, opts Options) *Store {
	// No topic starts with an underscore, so these subjects are nobody else's.
	root := "_JETBRIDGE." + opts.Stream
	replicas := max(opts.Replicas, 1)
	s := &Store{
		onRead: opts.OnRead, onErase: opts.OnErase,
		nc: js.Conn(), js: js, log: cmp.Or(opts.Logger, slog.Default()),
		accessConfig:  accessStream(opts.Stream, root, replicas),
		proofsConfig:  proofStream(opts.Stream, root, replicas),
		events:        natsio.NewStream(js, opts.Stream, requestTimeout),
		notifySubject: NotificationSubject(opts.Stream),
		maxOutage:     time.Minute,
		wake:          make(chan struct{}, 1),
		writeFailures: rate.Sometimes{Interval: 10 * time.Second},
		now:           time.Now,
		table:         access.NewTable(),
		watermarks:    map[string]watermark{},
		next:          &poll{done: make(chan struct{})},
		pollError:     errNotLoaded,
	}
	s.accessIO, s.proofsIO = natsio.NewStream(js, s.accessConfig.Name, requestTimeout), natsio.NewStream(js, s.proofsConfig.Name, requestTimeout)
	return s
}

// Run keeps the table current, through any outage, until ctx ends.
func (s *Store) Run(ctx context.Context, l Listener) error {
	notifications, err := s.nc.Subscribe(s.notifySubject, func(m *nats.Msg) { s.notified(m.Data) })
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", s.notifySubject, err)
	}
	defer notifications.Unsubscribe() //nolint:errcheck // It fails only once the connection is closed.

	defer s.watchConnection()()

	// This needs a timer of its own, because a poll may hang for as long as NATS is silent.
	outageTimer := time.AfterFunc(s.maxOutage, func() {
		l.Lost(refusal.New(refusal.Unavailable, "access could not be confirmed for %.0f s; try again", s.maxOutage.Seconds()))
	})
	defer outageTimer.Stop()
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()

	f := follower{Store: s, listener: l}
	for {
		s.mu.Lock()
		p, queued := s.next, s.queued
		s.next = &poll{done: make(chan struct{})}
		s.mu.Unlock()

		started := time.Now()
		p.err = f.catchUpWhileConnected(ctx)
		f.applyUnstored(queued, p.err == nil)
		if ctx.Err() == nil {
			s.finishPoll(started, p.err)
		}
		if p.err == nil {
			outageTimer.Reset(s.maxOutage)
		}
		close(p.done)
		if p.err == nil {
			f.writeBack(ctx)
		}

		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		case <-s.wake:
		}
	}
}

// watchConnection notes each loss of the connection, until stop is called.
func (s *Store) watchConnection() (stop func()) {
	disconnects := s.nc.StatusChanged(nats.RECONNECTING)
	var watching sync.WaitGroup
	watching.Go(func() {
		for range disconnects {
			s.disconnectedAt.Store(new(time.Now()))
			if cancel := s.cancelPoll.Load(); cancel != nil {
				(*cancel)(natsio.ErrDisconnected)
			}
		}
	})
	return func() {
		s.nc.RemoveStatusListener(disconnects)
		watching.Wait()
	}
}

// finishPoll records a poll's outcome, and logs it if it differs from the last.
func (s *Store) finishPoll(started time.Time, err error) {
	s.mu.Lock()
	was := s.pollError
	s.pollError = err
	if err == nil {
		s.confirmedAt.Store(&started)
	}
	records := s.table.Len()
	s.mu.Unlock()
	switch {
	case err == nil && was != nil:
		s.log.Info("grants and revocations are current", "stream", s.accessConfig.Name, "records", records)
	case err != nil && (was == nil || was.Error() != err.Error()):
		s.log.Warn("cannot read grants and revocations, so the bridge is unready", "stream", s.accessConfig.Name, "error", err)
	}
}

func (s *Store) pollSoon() { wait.Signal(s.wake) }

// Sync returns nil once everything stored before the call is in force here, and
// the Listener has been told of it. It needs Run.
func (s *Store) Sync(ctx context.Context) error {
	s.mu.RLock()
	p := s.next
	s.mu.RUnlock()
	s.pollSoon()
	if err := wait.For(ctx, p.done); err != nil {
		return s.unreadable(err)
	}
	return s.unreadable(p.err)
}

// Ready returns nil while the store is being followed, and otherwise the cause.
func (s *Store) Ready() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.unreadable(s.pollError)
}

func (s *Store) unreadable(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("read grants and revocations from the stream %s: %w", s.accessConfig.Name, cause)
}

var errUnavailable = refusal.New(refusal.Unavailable, "grants and revocations are out of reach; try again")

// Current implements [access.Store]. A poll from before even the shortest outage does not
// count, because the bridge may have missed notifications.
func (s *Store) Current() bool {
	confirmed, disconnected := s.confirmedAt.Load(), s.disconnectedAt.Load()
	return confirmed != nil && time.Since(*confirmed) <= currentFor && (disconnected == nil || confirmed.After(*disconnected))
}

// AwaitCurrent implements [access.Store].
func (s *Store) AwaitCurrent(ctx context.Context) error {
	switch {
	case s.Ready() != nil || !s.nc.IsConnected():
		return errUnavailable
	case s.Current():
		return nil
	}
	return s.syncForClient(ctx)
}

// syncForClient is Sync with a time limit, and with an error that may be shown to a client.
func (s *Store) syncForClient(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	if s.Sync(ctx) != nil {
		return errUnavailable
	}
	return nil
}

// Lookup implements [access.Store].
func (s *Store) Lookup(identity string, f subject.Filter) (granted []subject.Filter, revoked []access.Revocation) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.table.Lookup(identity, f)
}

// List returns an identity's grants and revocations, with all that any bridge stored before the call.
func (s *Store) List(ctx context.Context, identity string) ([]access.Listed, error) {
	if err := s.syncForClient(ctx); err != nil {
		return nil, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.table.List(identity), nil
}

// Grant stores a grant of a filter that [access.Guard.Grantable] returned. When it returns
// nil the grant is in force here. Every error is a *refusal.Error.
func (s *Store) Grant(ctx context.Context, identity string, f subject.Filter) error {
	k := access.Key{Identity: identity, Filter: f}
	s.mu.RLock()
	storedSeq, _ := s.table.Latest(k)
	records, capacity := max(s.table.Len(), s.messages), s.capacity
	s.mu.RUnlock()
	// Grants must never be the reason that access cannot be taken away. One that replaces a record takes no room.
	if storedSeq == 0 && capacity > 0 && records >= capacity-capacity/10 {
		return refusal.New(refusal.Full, "the stream %s is nine tenths full, and the rest is kept for revocations; raise its max_msgs or max_bytes", s.accessConfig.Name)
	}
	return s.write(ctx, access.Record{Key: k, At: s.now()})
}

// Revoke stores a revocation. When it returns nil the revocation is in force here. With no
// topic it revokes the identity itself. Every error is a *refusal.Error.
func (s *Store) Revoke(ctx context.Context, identity string, f subject.Filter) error {
	r := access.Record{Key: access.Key{Identity: identity, Filter: f}, Revokes: true, At: s.now()}
	if accepted := s.lastAccepted(identity); accepted.After(r.At) {
		r.At = accepted
	}
	err := s.write(ctx, r)
	// The write has also read the watermarks that other bridges had raised since the last poll.
	if accepted := s.lastAccepted(identity); accepted.After(r.At) {
		r.At = accepted
		err = s.write(ctx, r)
	}
	if err == nil && r.At.Sub(s.now()) > time.Minute {
		s.log.Warn("a clock is wrong, or was: a bridge has accepted a token that is dated in the future, so the revocation also ends tokens issued until then",
			"identity", identity, "until", r.At.UTC())
	}
	return err
}

// write stores a record, with its own time or a later one.
func (s *Store) write(ctx context.Context, r access.Record) error {
	// A write made during an outage could be stored long after its caller was told
	// that it failed, and its time would be chosen from a stale table.
	if err := s.AwaitCurrent(ctx); err != nil {
		return err
	}
	s.mu.RLock()
	r.At = s.table.NextTime(r.Key, r.At)
	s.mu.RUnlock()
	body, err := encode(r)
	if err != nil {
		return refusal.New(refusal.Invalid, "the identity is not UTF-8")
	}
	switch _, err := s.publish(ctx, subjectIn(s.accessConfig, subjectTokenOf(r.Key)), body); {
	case err == nil:
		return s.notifyAndAwait(ctx)
	case r.Revokes && natsio.ErrorCode(err) != 0: // JetStream answered, and refused it.
		return s.applyRefused(ctx, r, err)
	default:
		return s.refusalOfWrite(s.accessConfig, err)
	}
}

// notifyAndAwait tells the other bridges of a write, and returns once it is in force here.
func (s *Store) notifyAndAwait(ctx context.Context) error {
	// If this is lost, the other bridges' polls find the record.
	_ = s.nc.Publish(s.notifySubject, nil)
	return s.syncForClient(ctx)
}

func (s *Store) publish(ctx context.Context, subject string, body []byte, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.js.Publish(ctx, subject, body, opts...)
}

// refusalOfWrite turns the error of a failed write into one that may be shown to a client.
func (s *Store) refusalOfWrite(stream jetstream.StreamConfig, err error) *refusal.Error {
	if e, ok := errors.AsType[*jetstream.APIError](err); ok && natsio.IsFull(e) {
		return refusal.New(refusal.Full, "the stream %s is full (%s), and forgets nothing to make room", stream.Name, e.Description)
	}
	s.writeFailures.Do(func() { s.log.Warn("cannot write to JetStream", "stream", stream.Name, "error", err) })
	if natsio.IsOutOfStorage(err) {
		return refusal.New(refusal.Unavailable, "NATS has no storage left for the stream %s, as the server's max_file_store or the account's limit is reached", stream.Name)
	}
	return refusal.New(refusal.Unavailable, "the stream %s did not acknowledge the write; try again", stream.Name)
}
