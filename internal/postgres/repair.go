package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// pollEvery is how often the relay looks for a request of jetbridge backfill, and for a loss that only the state knows.
	pollEvery = 500 * time.Millisecond
	// reportEvery is how often a load stores its progress.
	reportEvery = time.Second
	// maxLoadPause limits the growing pause after loads that fail.
	maxLoadPause = 30 * time.Second
)

// Progress is how far a load has come. It is stored in jetbridge.loads.
type Progress struct {
	Running bool `json:"running"`
	// Rows counts the rows that have been read. Total is an estimate of the table's rows, which Rows may exceed.
	Rows  int64 `json:"rows"`
	Total int64 `json:"total"`
	// Published counts the changes that the load has published.
	Published int64 `json:"published"`
	// WaitingFor says what holds the load up, if anything does.
	WaitingFor string `json:"waiting_for,omitempty"`
	// Problem is why the load has failed.
	Problem string `json:"problem,omitempty"`
}

// request is what jetbridge backfill has asked for.
type request struct {
	// number counts the requests so far.
	number int64
	// pending is true until a load has served the latest request. publishAll asks to publish every row, even unchanged ones.
	pending, publishAll bool
}

// keepLoaded runs a load of a topic's table whenever one is needed or asked for.
func (s *session) keepLoaded(ctx context.Context, t *followedTopic) error {
	if _, err := s.db.Exec(ctx, `
		insert into jetbridge.loads (slot, topic) values ($1, $2)
		on conflict (slot, topic) do update set progress = loads.progress || '{"running": false}'`, s.slot, t.Name); err != nil {
		return err
	}
	problems := problemLog{logger: s.logger.With("topic", t.Name), message: "cannot load the table now; trying again"}
	// The rows may have been parked under other settings, such as an older schema, so try them once more.
	retryParked := t.KeepsState && t.hadParked
	var notBefore time.Time
	for pause := pollEvery; ; {
		backfill, err := s.readRequest(ctx, t.Name)
		if err != nil {
			return err
		}
		// A backfill is tried at once, even on a table with a problem, so that it gets an answer.
		if backfill.pending || t.table.Load().problem == nil && time.Now().After(notBefore) && (retryParked || t.incomplete.Load() || s.stateNeedsLoad(ctx, t)) {
			switch err := s.runLoad(ctx, t, backfill); {
			case err == nil:
				retryParked, pause = false, pollEvery
			case !errors.Is(err, errLoadOutdated): // An outdated load is no failure, so it adds no pause.
				problems.report(ctx, err)
				notBefore, pause = time.Now().Add(pause), min(2*pause, maxLoadPause)
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-t.wake:
			notBefore = time.Time{}
		case <-time.After(pollEvery):
		}
	}
}

func (s *session) readRequest(ctx context.Context, topic string) (r request, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	err = s.db.QueryRow(ctx, `select asked, asked > answered, asked_for_all > answered from jetbridge.loads where slot = $1 and topic = $2`,
		s.slot, topic).Scan(&r.number, &r.pending, &r.publishAll)
	return r, s.db.explain(err)
}

func (s *session) stateNeedsLoad(ctx context.Context, t *followedTopic) bool {
	if !t.KeepsState || s.State.Stats()[t.Name].Complete {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	losses, err := s.State.Losses(ctx, subject.Filter{Topic: t.Name})
	return err == nil && needsLoad(losses)
}

func (s *session) runLoad(ctx context.Context, t *followedTopic, backfill request) error {
	select {
	case s.relay.loadPlaces <- struct{}{}:
		defer func() { <-s.relay.loadPlaces }()
	case <-ctx.Done():
		return ctx.Err()
	}
	loadCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	l := &load{
		session: s, topic: t, publishAll: backfill.publishAll, cancel: cancel, progress: Progress{Running: true},
		touched: map[entity]bool{}, changed: map[string]bool{}, lackedOldRow: map[string]bool{},
	}
	// Once the load is registered, a new loss cancels it. Its first marker is written after that,
	// and so is later in the log than the cause of any loss that the load will end.
	registered := make(chan struct{})
	if err := s.call(ctx, func(context.Context) error { t.load = l; close(registered); return nil }); err != nil {
		return err
	}
	if err := wait.For(ctx, registered); err != nil {
		return err
	}
	began := time.Now()
	l.reportProgress(ctx, "")
	err := l.run(loadCtx)
	if cause := context.Cause(loadCtx); cause != nil {
		err = cause
	}
	if err := s.call(ctx, func(context.Context) error { t.load = nil; return nil }); err != nil {
		return err
	}
	if errors.Is(err, errLoadOutdated) {
		return err
	}
	if l.progress.Running, l.progress.WaitingFor = false, ""; err != nil {
		l.progress.Problem = printable(err.Error())
	} else {
		s.logger.Info("loaded a table", "topic", t.Name, "rows", l.progress.Rows, "published", l.progress.Published, "took", time.Since(began).Round(time.Millisecond))
	}
	return errors.Join(err, l.store(ctx, backfill.number))
}

// reportProgress stores the progress now and then.
func (l *load) reportProgress(ctx context.Context, waitingFor string) {
	if time.Since(l.reportedAt) >= reportEvery {
		l.reportedAt, l.progress.WaitingFor = time.Now(), waitingFor
		_ = l.store(ctx, 0) // The load's next query meets the same fault.
	}
}

// store writes the progress, and records that the requests up to the number answered are served.
func (l *load) store(ctx context.Context, answered int64) error {
	_, err := l.db.Exec(ctx, `update jetbridge.loads set progress = $3, answered = greatest(answered, $4) where slot = $1 and topic = $2`,
		l.slot, l.topic.Name, l.progress, answered)
	return err
}
