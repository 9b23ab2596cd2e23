package postgres

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// retryEvery plus senderTimeout is about the longest that another bridge takes to replace a stalled one.
	retryEvery = 500 * time.Millisecond
	// maxRetryPause limits the growing pause after sessions that keep failing. The pause grows because each session stores a note in the stream (see writer).
	maxRetryPause = 4 * time.Second
	// stateTimeout limits a read of the state whose answer the relay can do without.
	stateTimeout = 3 * time.Second
)

// follower tries to take the slot of one stream, and relays for as long as it has it. It follows
// Postgres's log, and is not the follower of the package jetstream, which reads the stream.
type follower struct {
	Stream
	relay  *Relay
	logger *slog.Logger
	stream *natsio.Stream
	db     *pool
	tables *inspector

	problems problemLog
	// problem is the latest reason why this bridge could not relay. It points to nil if the latest attempt had none.
	problem atomic.Pointer[error]
	// relaying is true while this bridge has the slot and has resumed.
	relaying atomic.Bool
	// shortSessions counts the consecutive sessions that have failed within maxRetryPause.
	shortSessions int
	// created holds the slots that this process has tried to create.
	created map[string]bool
	// declaredUnfollowed is true once declareUnfollowed has declared its losses, until this bridge next relays.
	declaredUnfollowed bool
	// waiters takes the calls of AwaitCommitted to answerWaiters.
	waiters chan waiter
	// lastSlot is the latest result of slotName. The monitor uses it while NATS is out of reach.
	lastSlot atomic.Pointer[string]
}

func newFollower(r *Relay, s Stream) *follower {
	logger := r.logger.With("stream", s.Name)
	return &follower{
		Stream: s, relay: r, logger: logger, stream: natsio.NewStream(r.js, s.Name, natsTimeout),
		problems: problemLog{logger: logger, message: "cannot relay from Postgres now; trying again"},
		created:  map[string]bool{}, waiters: make(chan waiter),
	}
}

func (f *follower) run(ctx context.Context) {
	for ctx.Err() == nil {
		// A bridge that is cut off from NATS leaves the slot to another, and reports the cause itself.
		if f.Feed.Ready() != nil {
			_ = wait.Sleep(ctx, retryEvery/25) // Asking the feed is cheap, and relaying should start soon after it is ready.
			continue
		}
		f.reportProblem(ctx, f.attempt(ctx))
		// The pause doubles with each short session after the second.
		_ = wait.Sleep(ctx, min(retryEvery<<max(f.shortSessions-2, 0), maxRetryPause))
	}
}

func (f *follower) reportProblem(ctx context.Context, err error) {
	f.problems.report(ctx, err)
	f.problem.Store(&err)
}

// slotName returns the name of the slot for the stream's current epoch.
func (f *follower) slotName(ctx context.Context) (string, error) {
	head, err := f.Feed.Head(ctx)
	if err != nil {
		return "", err
	}
	name := f.relay.opts.Database.slotName(f.Name, head.Epoch)
	f.lastSlot.Store(&name)
	return name, nil
}

// attempt relays until something fails. It returns nil at once if another bridge has the slot.
func (f *follower) attempt(ctx context.Context) error {
	name, slot, err := f.prepare(ctx)
	if err != nil || slot.active {
		f.shortSessions = 0
		return err
	}
	log, err := f.db.connectToLog(ctx, name)
	if err != nil {
		return err
	}
	defer log.close()
	if !slot.usable {
		f.created[name] = true
		if err := f.db.createSlot(ctx, log, func(waiting error) { f.reportProblem(ctx, waiting) }); codeOf(err) == codeDuplicate { // Another bridge came first.
			delete(f.created, name)
			return nil
		} else if err != nil {
			return err
		}
		f.logger.Info("created a replication slot", "slot", name)
	}
	began := time.Now()
	err = newSession(f, log).run(ctx, !slot.usable)
	if codeOf(err) == codeInUse { // Another bridge came first.
		return nil
	}
	// The cap keeps the shift in run from overflowing.
	if f.shortSessions = min(f.shortSessions+1, 8); time.Since(began) > maxRetryPause {
		f.shortSessions = 0
	}
	// Postgres decodes the log with its catalog as it was at the time. So a slot never gets past
	// a stretch in which the publication did not exist, and must be replaced.
	if errors.Is(err, errUndecodable) {
		ctx, cancel := context.WithTimeout(ctx, queryTimeout)
		defer cancel()
		return errors.Join(err, f.db.dropSlot(ctx, name))
	}
	return err
}

// prepare finds the stream's slot. Unless another bridge has it, prepare checks that it can be followed or created.
func (f *follower) prepare(ctx context.Context) (name string, slot slotState, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	if name, err = f.slotName(ctx); err != nil {
		return "", slot, err
	}
	server, err := f.db.readServer(ctx)
	if err == nil {
		slot, err = f.db.readSlot(ctx, name)
	}
	// A standby that lacks the slot proves nothing, as the primary may have it.
	if codeOf(err) == codeNoDatabase || err == nil && !slot.usable && !server.inRecovery {
		f.declareUnfollowed(ctx)
	}
	if err != nil || slot.active {
		return name, slot, err
	}
	if err := failures(f.relay.serverFindings(server, !slot.usable)); err != nil {
		return name, slot, err
	}
	if err := f.db.checkMigration(ctx); err != nil {
		if errors.Is(err, errNoMigration) {
			f.declareUnfollowed(ctx)
		}
		return name, slot, err
	}
	if !slot.usable {
		var dropped []string
		if dropped, err = f.db.dropUselessSlots(ctx, name, f.Name, f.relay.opts.Origin); len(dropped) > 0 {
			f.logger.Warn("dropped replication slots that were of no more use", "slots", dropped)
		}
	}
	return name, slot, err
}

// declareUnfollowed declares a loss on each topic that has a table and state, as no slot keeps its changes.
// A session would do that too, but creating its slot may take long. The losses are declared only once,
// so that a bridge with a wrong URL cannot make the bridge that relays load the tables again and again.
func (f *follower) declareUnfollowed(ctx context.Context) {
	if f.declaredUnfollowed {
		return
	}
	for _, t := range f.Topics {
		if t.Table == nil || !t.KeepsState || f.isWhollyLost(ctx, t.Name) {
			continue
		}
		mark := &nats.Msg{Subject: t.NATSSubject, Header: nats.Header{event.LostHeader: {"no replication slot follows the table"}}}
		if _, err := f.relay.js.PublishMsg(ctx, mark, jetstream.WithExpectStream(f.Name)); err != nil {
			return // The next attempt tries again.
		}
	}
	f.declaredUnfollowed = true
}

// isWhollyLost reports whether the state has a loss on the whole topic. It is false if the state does not answer.
func (f *follower) isWhollyLost(ctx context.Context, topic string) bool {
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	losses, err := f.State.Losses(ctx, subject.Filter{Topic: topic})
	return err == nil && losses.Topic
}
