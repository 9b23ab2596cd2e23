package ws

import (
	"bytes"
	"runtime"
	"sync"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

const (
	// maxKeptBuffer is the largest buffer that is kept while there is nothing to write.
	maxKeptBuffer = 256 << 10
	// largeWrite is the size of a write that shows a burst, after which a writer may yield.
	largeWrite = 4 << 10
	// writesPerTurn is the most writes in a turn. A second one finds the socket in the processor's cache, which
	// saves a tenth of a burst's CPU time. So would a write of twice the size, but a stalled reader would hold it.
	writesPerTurn = 2
)

// writers serve the sockets that have something to say, one turn at a time, on as
// many goroutines as there are processors. They never wait for a socket: a write
// that would block moves to a goroutine of its own.
type writers struct {
	mu      sync.Mutex
	waiting turnQueue
	running int // goroutines in run
}

// scratch is a writer's memory for one write of a turn. Sockets have none of their own.
type scratch struct {
	items   []bridge.Item
	buf     []byte // the frames for items
	records []byte // up to maxSealed of buf, encrypted
	framed  framed
}

// release lets go of what an idle writer should not keep.
func (mem *scratch) release() {
	mem.framed.forget()
	if cap(mem.buf) > maxKeptBuffer {
		mem.buf = nil
	}
}

var scratches = sync.Pool{New: func() any { return new([writesPerTurn]scratch) }}

func (w *writers) add(s *socket, backlog bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting.push(s, backlog)
	if w.running < processors() {
		w.running++
		go w.run()
	}
}

var processors = sync.OnceValue(func() int { return runtime.GOMAXPROCS(0) })

func (w *writers) run() {
	mem := scratches.Get().(*[writesPerTurn]scratch)
	var pace yielder
	for s := w.next(); s != nil; s = w.next() {
		s.takeTurn(mem)
		if len(mem[0].buf) >= largeWrite {
			pace.yield()
		}
	}
	for i := range mem {
		mem[i].release()
	}
	scratches.Put(mem)
}

// next returns the socket whose turn it is. If it returns nil, the calling writer must stop.
func (w *writers) next() *socket {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.waiting.pop()
	if s == nil {
		w.running--
	}
	return s
}

// wake queues the socket for a turn, unless it is queued or taking one. The session calls it under a lock.
func (s *socket) wake() {
	if s.wakes.Add(1) == 1 {
		s.handler.writers.add(s, false)
	}
}

// takeTurn sends what is waiting, in up to writesPerTurn writes.
func (s *socket) takeTurn(mem *[writesPerTurn]scratch) {
	for i := range mem {
		if !s.writeBatch(&mem[i], i+1 < len(mem)) {
			return
		}
	}
}

// writeBatch makes one write. It reports true if the turn goes on, which it may only after a large write that the
// kernel took whole. Otherwise it ends the turn, or leaves a write that would block to finishTurn.
func (s *socket) writeBatch(mem *scratch, mayGoOn bool) (goesOn bool) {
	wakes := s.wakes.Load()
	items, more := s.session.Next(mem.items[:0])
	last := s.encode(mem, items)
	if last != nil {
		s.session.NoteEnd(last.Why)
		mem.buf = s.appendLastFrames(mem.buf, last)
	}
	if s.saved != 0 {
		s.handler.bridge.CountSaved(s.saved)
		s.saved = 0
	}
	defer clear(items)
	mem.items = items
	t := turn{wakes: wakes, more: more, last: last != nil}

	taken, records, err := s.writeNow(mem)
	switch {
	case err == nil && (taken < len(mem.buf) || len(records) > 0):
		blocked := make(chan struct{})
		s.mu.Lock()
		s.blocked = blocked
		s.mu.Unlock()
		go s.finishTurn(t, bytes.Clone(records), wire.Detach(mem.buf, taken, items), blocked)
	case err == nil && mayGoOn && t.more && !t.last && taken >= largeWrite:
		s.session.Wrote()
		return true
	default:
		s.endTurn(t, err)
	}
	return false
}

// turn describes the last write of a turn, from the call of Next until all of it is sent.
type turn struct {
	wakes      int32 // the socket's count of wakes when the write began
	more, last bool  // the session has more waiting; this write closes the socket
}

// finishTurn writes what the kernel did not take at once: first the encrypted records, and then the rest. It blocks.
func (s *socket) finishTurn(t turn, records []byte, rest [][]byte, blocked chan struct{}) {
	var err error
	if len(records) > 0 {
		err = s.writeBare(records)
	}
	for ; len(rest) > 0 && err == nil; rest = rest[1:] {
		err = s.write(rest[0])
	}
	s.mu.Lock()
	s.blocked = nil
	s.mu.Unlock()
	close(blocked)
	s.endTurn(t, err)
}

// endTurn queues the socket again if more is waiting.
func (s *socket) endTurn(t turn, err error) {
	if t.last || err != nil {
		go s.writeEnded(err) // wakes stays above 0, so there is no other turn
		return
	}
	s.session.Wrote()
	if t.more {
		s.handler.writers.add(s, true)
	} else if s.wakes.Add(-t.wakes) > 0 {
		s.handler.writers.add(s, false)
	}
}

// awaitBlockedWrite waits until the write that the client is holding up, if any, has ended.
func (s *socket) awaitBlockedWrite() {
	s.mu.Lock()
	blocked := s.blocked
	s.mu.Unlock()
	if blocked != nil {
		<-blocked
	}
}
