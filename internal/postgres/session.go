package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// checkpointEvery is how often the relay makes a checkpoint while there are changes: it writes the record
	// and confirms the slot. That is unrelated to Postgres's own checkpoints.
	checkpointEvery = time.Second
	// idleBytes is how far the log may grow with nothing to publish before the relay makes a checkpoint. A checkpoint
	// itself writes to the log, so making one for every byte would keep an idle database busy.
	idleBytes = 64 << 10
	// idleMessages is how many messages other producers may store before the relay advances record.searchedID.
	// It bounds how much of the stream the next session reads to find the last published position.
	idleMessages = 10_000
	// batchTimeout frees a session whose connection has gone silent.
	batchTimeout = time.Minute
	// resumeTimeout does the same at the start, which may search much of the stream and drain a long queue.
	resumeTimeout = 15 * time.Minute
)

var errUndecodable = errors.New("the slot cannot be decoded, so it is replaced")

// session lasts from when this bridge takes a slot until it gives it up; it is unrelated to a client's session. Any error
// ends it, and the next session finds out from the stream what was stored. Only the goroutine that runs follow changes its plain fields.
type session struct {
	*follower
	holder
	log    *logReader
	writer *writer
	topics map[string]*followedTopic
	// byLeaf has the topics of each table or partition that holds rows, by its OID.
	// lookedUp has the unknown relations for which Postgres's catalog was read again.
	lookedUp map[uint32]bool
	byLeaf   map[uint32][]*followedTopic
	// calls has functions for follow to run between two batches.
	calls chan func(context.Context) error
	// onMarker has the function to call when each marker comes through the log.
	onMarker sync.Map

	// The log is published up to record.lsn and record.position. savedLSN is the lsn of the last checkpoint.
	// dirty is true if a message was stored or the record otherwise needs writing since then.
	record   record
	savedLSN lsn
	dirty    bool
	// due is when the next batch begins, unless it is full sooner.
	due time.Time
	// unfinished is the start of a transaction whose end has not come yet, or nil.
	unfinished *step
	// resuming is true until the log has come to the transaction of record.position.
	resuming bool
	// snapshot is the latest that was read. It says which transactions queries can see.
	snapshot snapshot
	// unseen lists the published transactions that queries may not see yet. A commit is in the
	// log a moment before it is visible, and much longer if it waits for a standby.
	unseen []unseenTransaction
	// lastWrittenID is the id of the writer's last message as of the last checkServers. A stream that ends before it was rolled back.
	lastWrittenID atomic.Uint64
	// needsDrain asks for the outbox's queued rows to be sent through the log.
	needsDrain chan struct{}
	// parkLog and lossLog limit how often parked rows and losses are logged.
	parkLog, lossLog rate.Sometimes
}

type unseenTransaction struct {
	txid uint64
	// after is an LSN from which the slot would send the transaction again.
	after lsn
}

// followedTopic is a topic during one session.
type followedTopic struct {
	*Topic
	// table is nil for a topic that has none.
	table atomic.Pointer[table]
	// incomplete is true from a loss on the whole topic until a load has repaired it. Only a topic with both a table and state sets it.
	incomplete atomic.Bool
	// wake tells keepLoaded of a new loss.
	wake chan struct{}
	// load is the load that is running, or nil.
	load *load
	// mirror stands in for a change's old row where the log lacks it. It is nil until a topic with state needs it.
	// A load reads a mirror of its own. mirrorFailedAt is when reading it last failed.
	mirror         mirror
	mirrorFailedAt time.Time
	// hasParked is false while jetbridge.parked is known to have no row of the table.
	// hadParked is its value at the start, which other goroutines may read.
	hasParked, hadParked bool
}

func newSession(f *follower, log *logReader) *session {
	s := &session{
		follower: f, holder: holder{log.slot, log.conn.PID()}, log: log, topics: map[string]*followedTopic{}, lookedUp: map[uint32]bool{},
		calls: make(chan func(context.Context) error), needsDrain: make(chan struct{}, 1),
		parkLog: rate.Sometimes{Interval: 10 * time.Second}, lossLog: rate.Sometimes{First: 100, Interval: 10 * time.Second},
	}
	for i, t := range f.Topics {
		s.topics[t.Name] = &followedTopic{Topic: &f.Topics[i], wake: make(chan struct{}, 1)}
	}
	return s
}

func (s *session) run(ctx context.Context, slotIsNew bool) error {
	server, err := s.takeSlot(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	ended := make(chan struct{})
	group.Go(func() error {
		// Closing the connection makes read fail. So this waits until the group has its real error, and the last checkpoint is written.
		<-ctx.Done()
		<-ended
		s.log.close()
		return nil
	})
	group.Go(func() error { return s.log.acknowledge(ctx) })
	group.Go(func() error {
		err := s.log.read(ctx)
		if codeOf(err) == codeNoObject { // The publication did not exist at that place in the log.
			return fmt.Errorf("%w: %w", errUndecodable, err)
		}
		return err
	})
	group.Go(func() error {
		defer close(ended)
		resumeCtx, cancel := context.WithTimeout(ctx, resumeTimeout)
		defer cancel()
		if err := s.resume(resumeCtx, server, slotIsNew); err != nil {
			return err
		}
		s.logger.Info("relaying from Postgres", "slot", s.slot)
		s.reportProblem(ctx, nil)
		s.declaredUnfollowed = false
		s.relaying.Store(true)
		defer s.relaying.Store(false)
		group.Go(func() error { return s.watch(ctx) })
		group.Go(func() error { return s.keepDraining(ctx) })
		for _, t := range s.topics {
			if t.Table != nil {
				group.Go(func() error { return s.keepLoaded(ctx, t) })
			}
		}
		return s.follow(ctx)
	})
	return group.Wait()
}

// follow publishes the log.
func (s *session) follow(ctx context.Context) (err error) {
	for ticker := time.Tick(checkpointEvery); err == nil; {
		work := s.checkpointIfDue
		select {
		case <-ctx.Done():
			// Retention may remove the latest positions from the stream before the next session.
			finalCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
			_ = s.checkpointIfDue(finalCtx) // Without it, the next session searches the stream.
			cancel()
			return ctx.Err()
		case <-ticker:
		case work = <-s.calls:
		case first := <-s.log.steps:
			work = func(ctx context.Context) error { return s.handle(ctx, s.gather(first)) }
		}
		workCtx, cancel := context.WithTimeout(ctx, batchTimeout)
		err = work(workCtx)
		cancel()
	}
	return err
}

// call runs a function on the goroutine that follows the log, and does not wait for it. Its error ends the session.
func (s *session) call(ctx context.Context, f func(context.Context) error) error {
	select {
	case s.calls <- f:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *session) handle(ctx context.Context, steps []*step) error {
	for _, st := range steps {
		defer s.log.release(st.bytes)
	}
	steps, err := s.rejoin(ctx, steps)
	if err != nil || len(steps) == 0 {
		return err
	}
	var fresh []*step
	for _, st := range steps {
		if isFresh, err := s.checkFresh(ctx, st); err != nil {
			return err
		} else if isFresh {
			fresh = append(fresh, st)
		}
	}
	if err := s.publish(ctx, fresh); err != nil {
		return err
	}
	for _, st := range steps {
		if len(st.changes) > 0 {
			s.unseen = append(s.unseen, unseenTransaction{s.snapshot.widen(st.xid), s.record.lsn})
		}
		if st.queued {
			wait.Signal(s.needsDrain)
		}
		s.record.lsn = max(s.record.lsn, st.through)
	}
	for _, st := range fresh {
		// After a resume, an early step of a large transaction must not move the position back.
		if st.commit != s.record.position.commit || st.end > s.record.position.changes {
			s.record.position = position{commit: st.commit, changes: st.end}
		}
	}
	last := steps[len(steps)-1]
	if reached, ok := s.onMarker.LoadAndDelete(last.marker); ok {
		if err := reached.(func(context.Context, uint64) error)(ctx, s.snapshot.widen(last.xid)); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(steps, func(st *step) bool { return st.marker == barrier }) {
		return s.checkpoint(ctx)
	}
	return nil
}

// write stores messages that come from no change in the log, such as marks and a load's rows. They carry the current position.
func (s *session) write(ctx context.Context, messages ...message) error {
	for i := range messages {
		messages[i].at = s.record.position
	}
	return s.writeGroups(ctx, messages)
}

func (s *session) writeGroups(ctx context.Context, groups ...[]message) error {
	if err := s.writer.write(ctx, groups...); err != nil {
		return err
	}
	for _, group := range groups {
		s.relay.published.Add(uint64(len(group)))
		s.dirty = s.dirty || len(group) > 0
	}
	return nil
}

func (s *session) checkpointIfDue(ctx context.Context) error {
	// Only a checkpoint clears unseen, which holds the slot back.
	if s.dirty || len(s.unseen) > 0 || s.record.lsn-s.savedLSN > idleBytes {
		return s.checkpoint(ctx)
	}
	return nil
}

// checkpoint records what the stream holds, and then confirms the slot that far.
func (s *session) checkpoint(ctx context.Context) (err error) {
	r := &s.record
	r.proof, r.searchedID, r.incomplete = s.writer.last, max(r.searchedID, s.writer.last.id), nil
	for _, name := range slices.Sorted(maps.Keys(s.topics)) {
		if s.topics[name].incomplete.Load() {
			r.incomplete = append(r.incomplete, name)
		}
	}
	if s.snapshot, err = s.db.writeRecord(ctx, s.holder, s.Name, s.relay.opts.Origin, *r); err != nil {
		return err
	}
	s.savedLSN, s.dirty = r.lsn, false
	// The next holder must learn of the unseen transactions too, so the slot stays before them.
	if s.unseen = slices.DeleteFunc(s.unseen, func(t unseenTransaction) bool { return s.snapshot.sees(t.txid) }); len(s.unseen) > 0 {
		s.log.confirm(s.unseen[0].after)
	} else {
		s.log.confirm(r.lsn)
	}
	return nil
}
