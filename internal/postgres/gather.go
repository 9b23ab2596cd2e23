package postgres

import (
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
)

const (
	// maxBatchBytes is the size from which no more transactions are joined.
	maxBatchBytes = 4 << 20
	// A batch costs a query and several syncs, however small it is, and the app's writes may need the same disk and cores.
	// So each of its transactions puts the next batch off by pausePerTransaction. While transactions come less often than
	// that, none waits. When they come more often, the batches grow until they are maxPause apart.
	pausePerTransaction, maxPause = time.Millisecond, 50 * time.Millisecond
	// readAhead is how long before a batch is due the log is read again.
	readAhead = 2 * time.Millisecond
)

// gather adds the steps that are waiting or come before the batch is due, up to a full batch. A load's marker ends it.
func (s *session) gather(first *step) (steps []*step) {
	var changes, transactions int
	var size int64
	for st := first; st != nil; st = s.nextStep(changes > 0) {
		steps, changes, size = append(steps, st), changes+len(st.changes), size+st.bytes
		if len(st.changes) > 0 {
			transactions++
		}
		if changes >= event.MaxTransaction || len(steps) >= event.MaxTransaction || size >= maxBatchBytes || st.marker != "" && st.marker != barrier {
			s.due = time.Time{} // The relay may be behind.
			return steps
		}
	}
	if transactions > 0 {
		s.due = time.Now().Add(min(time.Duration(transactions)*pausePerTransaction, maxPause))
	}
	return steps
}

// nextStep returns nil if no step is waiting. If patient, it looks again when the batch is due.
func (s *session) nextStep(patient bool) *step {
	if pause := time.Until(s.due); patient && pause > 0 && len(s.log.steps) == 0 {
		s.log.rest(pause - readAhead)
		time.Sleep(pause)
	}
	select {
	case st := <-s.log.steps:
		return st
	default:
		return nil
	}
}
