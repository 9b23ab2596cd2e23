package ws

import (
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// poller waits for the next frame of every idle socket, on one goroutine. A goroutine for
// each would take a third of the socket's memory. It runs only while it has sockets.
type poller struct {
	mu    sync.Mutex
	epoll *os.File
	fd    int // of epoll
	// sockets is keyed by an id that the poller assigns, and that epoll reports back. A file
	// descriptor would not do, as it may be reused for another socket at any time.
	sockets map[int32]*socket
	lastID  int32
}

// pollState is what the poller knows of a socket. The poller's lock guards it.
type pollState struct {
	id      int32 // its key in poller.sockets
	added   bool  // the socket is in the poller's map
	waiting bool  // no goroutine is reading
}

// watch arranges for s.read to start when the client sends something, or when release is called.
// If it reports false, the caller must start s.read.
func (p *poller) watch(s *socket) bool {
	if s.sealer != nil || !s.direct.usable() { // TLS may hold bytes that the kernel no longer has.
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.ctx.Err() != nil || p.epoll == nil && p.start() != nil {
		return false
	}
	op := unix.EPOLL_CTL_MOD
	if !s.poll.added {
		for p.lastID++; p.sockets[p.lastID] != nil; { // The numbers wrap around.
			p.lastID++
		}
		op, s.poll, p.sockets[p.lastID] = unix.EPOLL_CTL_ADD, pollState{id: p.lastID, added: true}, s
	}
	_ = s.direct.raw.Control(func(fd uintptr) { // It fails only for a closed connection, which the read then meets.
		s.poll.waiting = unix.EpollCtl(p.fd, op, int(fd), &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT, Fd: s.poll.id}) == nil
	})
	return s.poll.waiting
}

// release stops watching a closing socket and starts its reading goroutine, as only a read notices
// a deadline or a closed connection. Call it after the socket's context has ended.
func (p *poller) release(s *socket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !s.poll.added {
		return
	}
	s.poll.added = false
	s.resumeReading()
	if delete(p.sockets, s.poll.id); len(p.sockets) == 0 {
		go p.epoll.Close() // It waits for run, which may be waiting for the lock.
		p.epoll, p.sockets = nil, nil
	}
}

// resumeReading starts the socket's reading goroutine, unless it has one. The caller holds the poller's lock.
func (s *socket) resumeReading() {
	if s.poll.waiting {
		s.poll.waiting = false
		go s.read()
	}
}

func (p *poller) start() error {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return err
	}
	_ = unix.SetNonblock(fd, true) // The runtime then waits for it as for a connection. This fails only for a bad descriptor.
	epoll := os.NewFile(uintptr(fd), "epoll")
	if err := epoll.SetReadDeadline(time.Time{}); err != nil { // The runtime could not add the descriptor to its own poller.
		epoll.Close()
		return err
	}
	p.epoll, p.fd, p.sockets = epoll, fd, map[int32]*socket{}
	go p.run(epoll)
	return nil
}

// run starts a reading goroutine for each socket that is ready, until epoll is closed.
func (p *poller) run(epoll *os.File) {
	raw, _ := epoll.SyscallConn() // It fails only for a nil file.
	events := make([]unix.EpollEvent, 128)
	_ = raw.Read(func(fd uintptr) (done bool) {
		for {
			n, _ := unix.EpollWait(int(fd), events, 0) // With no timeout, no signal interrupts it.
			if n <= 0 {
				return false
			}
			p.mu.Lock()
			for _, e := range events[:n] {
				if s := p.sockets[e.Fd]; s != nil {
					s.resumeReading()
				}
			}
			p.mu.Unlock()
		}
	})
}
