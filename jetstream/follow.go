package jetstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	retryDelay = 250 * time.Millisecond
	// maxFailures is how many heartbeats, polls of the stream or consumers may fail in a row.
	maxFailures = 3
	// appendMessages bounds how many messages go to the bridge at once.
	appendMessages = 256
	// switchServerAfter is how long the connected server may fail to reach the stream before another is tried.
	switchServerAfter = 5 * time.Second
	warnEvery         = 30 * time.Second
)

var errSilent = errors.New("the consumer has gone silent")

// follower turns a consumer, which may skip or stall without an error, into pages that
// account for every id. Any id that the consumer leaves out is read from the stream, which
// either returns the message or shows that it was removed.
type follower struct {
	*Stream
	spec bridge.Spec
	to   bridge.Follower // the bridge, which takes the pages

	at        event.Position // how far the stream has been followed; zero until the first attach
	head      uint64         // of the stream, when it was last asked
	highestID uint64         // the highest id seen in any epoch; a stream that is created again starts above it
	// checkpoint is the last message followed.
	checkpoint natsio.Checkpoint
	// inTransaction is true if that message says that more of its transaction follows.
	inTransaction bool
}

// Follow implements [bridge.Log].
func (l *Stream) Follow(ctx context.Context, spec bridge.Spec, to bridge.Follower) error {
	if err := l.mapSubjects(spec); err != nil {
		return err
	}
	f := &follower{Stream: l, spec: spec, to: to}
	defer l.followed.Store(nil)
	// When the outage began, when it was last logged, and from when switchServerAfter counts.
	var lostAt, warnedAt, partitionedSince time.Time
	var failedConsumers int // consumers in a row that ended soon and brought nothing
	for {
		began, from := time.Now(), f.at
		attached, err := f.runConsumer(ctx, func() {
			if failedConsumers >= maxFailures {
				return // The outage is over only when a consumer works.
			}
			if !warnedAt.IsZero() {
				l.opts.Logger.Info("reached the stream", "after", time.Since(lostAt).Round(time.Millisecond))
			}
			lostAt, warnedAt, partitionedSince = time.Time{}, time.Time{}, time.Time{}
		})
		if ctx.Err() != nil {
			return nil
		}
		if l.nc.IsClosed() {
			return errors.Join(errors.New("the NATS connection was closed"), l.nc.LastError())
		}
		if _, fatal := errors.AsType[setupError](err); fatal && !f.everAttached() {
			return err
		}
		if attached && (f.at != from || time.Since(began) > pullExpiry) {
			failedConsumers, lostAt, warnedAt = 0, time.Time{}, time.Time{}
		} else if attached {
			failedConsumers++
		}
		if attached && failedConsumers < maxFailures && l.nc.IsConnected() {
			// Consumers are often lost, so one failure is not reported as an outage.
			l.opts.Logger.Debug("replacing the consumer", "cause", err)
			_ = wait.Sleep(ctx, retryDelay/10)
			continue
		}
		to.Detach(err)

		now := time.Now()
		if lostAt.IsZero() {
			lostAt, partitionedSince = now, now
		}
		if now.Sub(warnedAt) > warnEvery {
			l.opts.Logger.Warn("waiting for the stream", "cause", err)
			warnedAt = now
		}
		if !isPartitioned(err) || l.anySiblingFollowed() {
			partitionedSince = now
		} else if now.Sub(partitionedSince) > switchServerAfter && len(l.nc.Servers()) > 1 {
			l.opts.Logger.Warn("this NATS server cannot reach the stream; trying another", "cause", err)
			_ = l.nc.ForceReconnect() // fails only on a closed connection, which the next round sees
			partitionedSince = now
		}
		_ = wait.Sleep(ctx, retryDelay)
	}
}

// isPartitioned reports whether the error is one that a server gives while it is cut off from its cluster.
func isPartitioned(err error) bool {
	const errCodeClusterUnavailable jetstream.ErrorCode = 10008
	return natsio.ErrorCode(err) == errCodeClusterUnavailable || errors.Is(err, natsio.ErrNoLeader) || errors.Is(err, context.DeadlineExceeded)
}

// runConsumer follows one consumer until something goes wrong or ctx ends.
func (f *follower) runConsumer(ctx context.Context, onAttach func()) (attached bool, err error) {
	// A reconnection ends the consumer, because the server may have come back with fewer messages.
	disconnects := f.nc.StatusChanged(nats.DISCONNECTED, nats.RECONNECTING, nats.CLOSED)
	defer f.nc.RemoveStatusListener(disconnects)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	helpers.Go(func() {
		select {
		case <-disconnects:
			end(natsio.ErrDisconnected)
		case <-ctx.Done():
		}
	})

	p, err := f.attach(ctx)
	if err == nil {
		attached = true
		onAttach()
		defer p.close()
		heads := make(chan uint64, 1)
		helpers.Go(func() { end(f.poll(ctx, heads)) })
		if epoch := f.at.Epoch; f.opts.Index {
			helpers.Go(func() { f.index.Run(ctx, epoch) })
		}
		err = f.consume(ctx, p, heads)
	}
	if cause := context.Cause(ctx); cause != nil {
		err = cause
	}
	return attached, err
}

// poll sends the stream's head to heads every second. It fails once the stream is out of reach, was
// replaced or rolled back, or is managed and lacks a topic's subjects.
func (f *follower) poll(ctx context.Context, heads chan<- uint64) error {
	for failures := 0; ; {
		select {
		case <-time.After(heartbeatEvery):
		case <-f.pollNow:
		case <-ctx.Done():
			return nil
		}
		info, err := f.followedInfo(ctx)
		if err != nil {
			if failures++; failures == maxFailures || errors.Is(err, errChanged) {
				return err
			}
			continue
		}
		failures = 0
		// Two bridges that add topics at once can undo each other's update.
		if missing := f.missingSubjects(info.Config, f.spec); !f.opts.Adopt && len(missing) > 0 {
			return fmt.Errorf("the stream no longer captures %s", missing[0])
		}
		select {
		case heads <- boundsOf(info).Last:
		default:
		}
	}
}

// consume hands the consumer's messages to the bridge.
func (f *follower) consume(ctx context.Context, p *puller, heads <-chan uint64) error {
	if err := p.request(); err != nil {
		return err
	}
	beats := time.NewTicker(heartbeatEvery)
	defer beats.Stop()
	var (
		silentBeats                int    // heartbeat intervals since the last reply
		polledHead, polledPosition uint64 // the stream's head and the follower's position at the last poll
		batch                      []event.Message
	)
	for {
		select {
		case reply := <-p.replies:
			silentBeats = 0
			var err error
			if batch, err = f.appendReplies(ctx, p, reply, batch); err != nil {
				return err
			}
		case <-beats.C:
			if silentBeats++; silentBeats > maxFailures && len(p.replies) == 0 {
				return errSilent
			}
		case head := <-heads:
			f.head, f.highestID = head, max(f.highestID, head)
			if f.at.ID == polledPosition && polledPosition < polledHead && len(p.replies) == 0 {
				// The consumer has not moved since the last poll, though the head was beyond it. Either
				// those messages were removed before it got to them, or its replica is stuck.
				found, err := f.readThrough(ctx, polledHead)
				if err != nil {
					return err
				}
				if found {
					return errors.New("the consumer has stalled")
				}
			}
			if f.inTransaction && f.at.ID == head && head == polledHead {
				// NATS stores a transaction all at once, so no more of this one will come. Either its other
				// messages were removed, or the producer set the batch headers on an ordinary message.
				f.inTransaction = false
				f.to.Append(bridge.Page{Through: f.at.ID})
			}
			polledHead, polledPosition = head, f.at.ID
		case <-ctx.Done():
			return nil
		}
	}
}

// appendReplies passes to the bridge the message in reply, and those that are waiting behind it.
// batch is an empty buffer, which it returns for the next call.
func (f *follower) appendReplies(ctx context.Context, p *puller, reply *nats.Msg, batch []event.Message) (_ []event.Message, err error) {
	flush := func() {
		if n := len(batch); n > 0 {
			f.append(bridge.Page{Messages: batch, Through: batch[n-1].ID})
			clear(batch)
			batch = batch[:0]
		}
	}
	for {
		m, err := p.handle(reply)
		if m.ID > f.at.ID+uint64(len(batch))+1 {
			flush()
			// The consumer skipped ids. More gaps may follow, as after an erasure, so up to a whole
			// page is read: that confirms many gaps in the time of one.
			if _, err := f.readThrough(ctx, max(m.ID-1, min(f.head, f.at.ID+pageMessages))); err != nil {
				return batch, err
			}
		}
		if m.ID == f.at.ID+uint64(len(batch))+1 {
			batch = append(batch, m)
		}
		if err != nil || len(batch) == appendMessages || len(p.replies) == 0 {
			flush()
			return batch, err
		}
		reply = <-p.replies
	}
}

// readThrough reads the stream up to an id, and reports whether any message was there.
func (f *follower) readThrough(ctx context.Context, through uint64) (found bool, err error) {
	for f.at.ID < through {
		page, err := f.Read(ctx, f.at.ID, through)
		if err != nil {
			return found, err
		}
		found = found || len(page.Messages) > 0
		f.append(page)
	}
	return found, nil
}

func (f *follower) append(page bridge.Page) {
	if n := len(page.Messages); n > 0 {
		f.checkpoint = natsio.Checkpoint{Seq: page.Messages[n-1].ID, Stored: page.Messages[n-1].Stored}
		f.inTransaction = page.Messages[n-1].Continues
	}
	f.highestID = max(f.highestID, page.Through)
	// The position moves first, so that Bounds never answers with less than subscribers have had.
	f.moveTo(event.Position{Epoch: f.at.Epoch, ID: page.Through})
	f.to.Append(page)
	if f.opts.Index {
		f.index.Add(page)
	}
}

func (f *follower) moveTo(at event.Position) {
	f.at = at
	f.followed.Store(&at)
}
