package postgres

import (
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
)

const (
	// maxBatchBytes is the size at which a batch takes no more steps.
	maxBatchBytes = 4 << 20
	// A batch costs a query and several syncs, however small it is, and the app's writes may need the same disk and cores.
	// So each of its transactions puts the next batch off by pausePerTransaction. While transactions come less often than
	// that, none waits. When they come more often, the batches grow until they are maxPause apart.
	pausePerTransaction, maxPause = time.Millisecond, 50 * time.Millisecond
	// readBeforeDue is how long before a batch is due the log is read again.
	readBeforeDue = 2 * time.Millisecond
)

// gather returns the steps of one batch: first, and those that are waiting or come before the batch is due, until it is full.
//
// A step may carry a marker, which is a message that a bridge has put in the log (see step.marker). A load, which
// compares a table with the state (load.go), publishes at exactly the place of its marker, so such a marker ends the batch.
// The only other marker is barrier (committed.go), which can wait until the batch ends.
func (s *session) gather(first *step) (steps []*step) {
	var changes, transactions int
	var size int64
	for st := first; st != nil; st = s.nextStep(changes > 0) {
		steps, changes, size = append(steps, st), changes+len(st.changes), size+st.bytes
		if len(st.changes) > 0 {
			transactions++
		}
		if changes >= event.MaxTransaction || len(steps) >= event.MaxTransaction || size >= maxBatchBytes || st.marker != "" && st.marker != barrier {
			s.due = time.Time{} // The relay may be behind, so the next batch does not wait.
			return steps
		}
	}
	if transactions > 0 {
		s.due = time.Now().Add(min(time.Duration(transactions)*pausePerTransaction, maxPause))
	}
	return steps
}

// nextStep returns nil if no step is waiting. With mayWait, it first sleeps until the batch is due, unless a step is already there.
func (s *session) nextStep(mayWait bool) *step {
	if pause := time.Until(s.due); mayWait && pause > 0 && len(s.log.steps) == 0 {
		s.log.rest(pause - readBeforeDue)
		time.Sleep(pause)
	}
	select {
	case st := <-s.log.steps:
		return st
	default:
		return nil
	}
}
