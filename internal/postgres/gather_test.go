package postgres

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
)

func TestBatchesGrowOnlyWhenTransactionsComeFast(t *testing.T) {
	t.Parallel()
	const transactions = 5000
	for name, c := range map[string]struct {
		every, maxWait time.Duration
		maxBatches     int
	}{
		"500 a second go at once":             {2 * time.Millisecond, 0, transactions},
		"5,000 a second share batches":        {200 * time.Microsecond, maxPause, 30},
		"100,000 a second fill their batches": {10 * time.Microsecond, maxPause, 15},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &session{log: &logReader{steps: make(chan *step, event.MaxTransaction)}}
				began := time.Now()
				committed := func(n int) time.Time { return began.Add(time.Duration(n) * c.every) }
				go func() {
					for n := range transactions {
						time.Sleep(time.Until(committed(n)))
						s.log.steps <- &step{xid: uint32(n), changes: make([]change, 1)}
					}
				}()
				var batches int
				var longest time.Duration
				for n := 0; n < transactions; batches++ {
					for _, st := range s.gather(<-s.log.steps) {
						if st.xid != uint32(n) {
							t.Errorf("transaction %d came in place %d", st.xid, n)
						}
						longest = max(longest, time.Since(committed(n)))
						n++
					}
					synctest.Wait() // The log is read on while a batch is published.
				}
				if batches > c.maxBatches || longest > c.maxWait {
					t.Errorf("got %d batches and a wait of %v, want at most %d and %v", batches, longest, c.maxBatches, c.maxWait)
				}
			})
		})
	}
}
