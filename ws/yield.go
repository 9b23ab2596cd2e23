package ws

import (
	"runtime"
	"time"
)

// maxYieldCredit caps the credit: time spent writing, which a writer may later spend on yielding.
const maxYieldCredit = 20 * time.Millisecond

// yielder lets other goroutines run between a writer's turns. A turn never blocks, so NATS and the follower
// would otherwise wait for the writers' time slices to end, and a burst would reach each socket in more, smaller writes.
//
// It gives away at most about half of the writer's time, or busy goroutines would starve the sockets.
type yielder struct {
	notBefore time.Time
}

func (y *yielder) yield() {
	began := time.Now()
	if began.Before(y.notBefore) {
		return
	}
	credit := min(began.Sub(y.notBefore), maxYieldCredit)
	runtime.Gosched()
	// The yield is paid for by writing for as long again, less the credit.
	y.notBefore = began.Add(2*time.Since(began) - credit)
}
