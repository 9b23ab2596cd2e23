package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/outbox"

	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// maxBatchRows is the most that JetStream stores all or nothing.
	maxBatchRows  = 1000
	maxBatchBytes = 4 << 20
	// pollEvery is the delay of a change whose notification is lost.
	pollEvery  = 250 * time.Millisecond
	retryAfter = 250 * time.Millisecond
	// stepTimeout frees a lane whose connection has gone silent.
	stepTimeout = time.Minute
)

// lane relays the topics of one stream, in id order. It is for one goroutine.
type lane struct {
	*term
	stream  Stream
	logger  *slog.Logger
	names   []string
	byName  map[string]*Topic
	sender  *sender
	woken   chan struct{}
	parkLog rate.Sometimes
	// held has the time until which a topic is passed over, because its state did not answer.
	held map[string]time.Time
	// settled is true while the database is known to hold no unfinished batch.
	settled bool
}

func newLane(t *term, s Stream) *lane {
	l := &lane{
		term:    t,
		stream:  s,
		logger:  t.logger.With("stream", s.Name),
		byName:  map[string]*Topic{},
		sender:  newSender(t.js, s.Name, t.valid),
		held:    map[string]time.Time{},
		woken:   make(chan struct{}, 1),
		parkLog: rate.Sometimes{Interval: 10 * time.Second},
	}
	for _, topic := range s.Topics {
		l.names, l.byName[topic.Name] = append(l.names, topic.Name), &topic
	}
	return l
}

func (l *lane) wake() { wait.Signal(l.woken) }

func (l *lane) run(ctx context.Context) {
	problems := problemLog{logger: l.logger, message: "cannot relay the outbox now; trying again"}
	for ctx.Err() == nil {
		if l.stream.Ready() != nil { // The bridge reports that itself.
			sleep(ctx, retryAfter)
			continue
		}
		step, cancel := context.WithTimeout(ctx, stepTimeout)
		idle, err := l.step(step)
		cancel()
		problems.report(ctx, err)
		switch {
		case err != nil:
			l.settled = false
			sleep(ctx, retryAfter)
		case idle:
			select {
			case <-l.woken:
			case <-time.After(pollEvery):
			case <-ctx.Done():
			}
		}
	}
}

// step handles what is at the front of the outbox: a marker, unfit rows or a batch.
func (l *lane) step(ctx context.Context) (idle bool, err error) {
	if !l.settled {
		return false, l.settle(ctx)
	}
	names := slices.DeleteFunc(slices.Clone(l.names), func(name string) bool { return time.Now().Before(l.held[name]) })
	rows, err := l.lease.Read(ctx, names, outbox.Limits{Rows: l.sender.maxRows, Bytes: maxBatchBytes, BodyBytes: l.opts.MaxEventBytes})
	if err != nil || len(rows) == 0 {
		return true, err
	}
	if at := slices.IndexFunc(rows, outbox.Row.IsMarker); at == 0 {
		return false, l.replaceMarker(ctx, rows[0])
	} else if at > 0 {
		rows = rows[:at]
	}

	batch := &outbox.Batch{Stream: l.stream.Name}
	var msgs []*nats.Msg
	var unfit []outbox.Unfit
	controlled := map[string][]string{} // by topic, the subjects for which the batch may have a control message
	for _, row := range rows {
		msg, err := l.validMessage(row)
		if err != nil && controlled[row.Topic] != nil {
			break // The row's gap must follow the control message, which would otherwise make the subject complete again.
		} else if err != nil {
			unfit = append(unfit, outbox.Unfit{Row: row, Reason: lossOf(row, err)})
			continue
		}
		batch.Rows, msgs = append(batch.Rows, row), append(msgs, msg)
		if l.byName[row.Topic].mayBeControl(row) {
			controlled[row.Topic] = append(controlled[row.Topic], row.Subject...)
		}
	}
	if len(unfit) > 0 {
		// This may put a gap marker at the front, so the other rows are read again.
		return false, l.park(ctx, unfit)
	}
	// A reset or a snapshot makes clients take the subject for complete, so the next gap is news to them.
	for topic, subjects := range controlled {
		if err := l.lease.Forget(ctx, topic, subjects); err != nil {
			return false, err
		}
	}
	if err := l.sender.prepare(ctx, batch, msgs); err != nil {
		return false, err
	}
	if err := l.lease.Begin(ctx, batch); err != nil {
		return false, err
	}
	return false, l.send(ctx, batch, msgs)
}

// settle sends the batch that an earlier step or another bridge left unfinished.
func (l *lane) settle(ctx context.Context) error {
	if err := l.sender.readLimits(ctx); err != nil {
		return err
	}
	batch, err := l.lease.Unfinished(ctx, l.stream.Name)
	if l.settled = true; err != nil || batch == nil {
		return err
	}
	var msgs []*nats.Msg
	for _, row := range batch.Rows {
		if topic := l.byName[row.Topic]; topic != nil {
			if subject, err := topic.subjectOf(row); err == nil {
				msgs = append(msgs, topic.message(subject, row))
			}
		}
	}
	if len(msgs) == 0 || len(msgs) < len(batch.Rows) {
		return l.lease.Finish(ctx, batch, 0) // It was made under other settings, or its rows were deleted by hand.
	}
	return l.send(ctx, batch, msgs)
}

func (l *lane) send(ctx context.Context, batch *outbox.Batch, msgs []*nats.Msg) error {
	stored, err := l.sender.send(ctx, batch, msgs)
	if errors.Is(err, errRefused) {
		l.logger.Debug("the stream refused a batch, whose remaining rows go into another", "error", err)
	} else if err != nil {
		return fmt.Errorf("publish to %s: %w", msgs[stored].Subject, err)
	}
	if err := l.lease.Finish(ctx, batch, stored); err != nil {
		return err
	}
	l.published.Add(uint64(stored))
	return nil
}

func (l *lane) park(ctx context.Context, unfit []outbox.Unfit) error {
	gaps := map[string][]string{}
	var lost []outbox.Unfit
	for _, u := range unfit {
		if u.Reason == "" {
			continue
		}
		lost = append(lost, u)
		// A gap would cancel the backfill's snapshots, so its own rows count only at its end.
		if topic := l.byName[u.Topic]; topic.KeepsState && u.Kind != outbox.Backfilled {
			subject, _ := topic.subjectOf(u.Row) // A row with no valid subject concerns those who follow the whole topic.
			gaps[u.Topic] = append(gaps[u.Topic], subject)
		}
	}
	if err := l.lease.Park(ctx, unfit, gaps); err != nil || len(lost) == 0 {
		return err
	}
	l.parked.Add(uint64(len(lost)))
	l.parkLog.Do(func() {
		l.logger.Error("parked rows that cannot be published; see jetbridge.parked", "rows", len(lost), "topic", lost[0].Topic, "reason", lost[0].Reason)
	})
	return nil
}
