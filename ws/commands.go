package ws

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/port"
	"github.com/jetbridge/jetbridge/internal/session"
	"github.com/jetbridge/jetbridge/internal/wire"
)

const (
	// maxPendingBytes of commands may wait. Beyond that, the socket is not read.
	maxPendingBytes = 512 << 10
	commandOverhead = 64
)

// commands carries out a Kiosk socket's commands in order. It does not run on the
// reader's goroutine, which must see a repeat arrive while the first subscribe is under way.
type commands struct {
	socket *socket

	mu           sync.Mutex
	room         sync.Cond
	busy         bool // a goroutine is working, or the URL's subscriptions are not done
	pending      []pendingCommand
	pendingBytes int
	// unanswered holds, by name, each subscribe that is the latest command for its
	// identifier and has not been answered. A repeat of one is ignored, as a second
	// confirmation would make AnyCable's client unsubscribe.
	unanswered map[string]*session.Subscription
	limiter    *rate.Limiter
}

type pendingCommand struct {
	command
	sub      *session.Subscription
	asked    time.Time
	overRate bool
}

func newCommands(s *socket) *commands {
	c := &commands{socket: s, busy: true, unanswered: map[string]*session.Subscription{}}
	c.room.L = &c.mu
	return c
}

// receive queues a command. It blocks while too many wait.
func (c *commands) receive(cmd command) {
	h := c.socket.handler
	next := pendingCommand{command: cmd, sub: &session.Subscription{Name: wire.NameOf(cmd.identifier)}, asked: time.Now()}
	if cmd.subscribe && !c.expectAnswer(next.sub) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !cmd.subscribe && cmd.token == "" {
		delete(c.unanswered, next.sub.Name)
	}
	if c.limiter == nil {
		c.limiter = rate.NewLimiter(rate.Limit(h.opts.MaxCommandsPerSecond), h.hub.MaxSubscriptions())
	}
	next.overRate = !c.limiter.Allow()
	c.pending = append(c.pending, next)
	c.pendingBytes += commandOverhead + len(cmd.identifier) + len(cmd.token)
	if !c.busy {
		c.busy = true
		go c.work()
	}
	for c.pendingBytes > maxPendingBytes {
		c.room.Wait()
	}
}

// work runs until no command waits. The caller has set busy.
func (c *commands) work() {
	for {
		c.mu.Lock()
		if len(c.pending) == 0 {
			c.pending, c.busy = nil, false
			c.mu.Unlock()
			return
		}
		cmd := c.pending[0]
		c.pending = c.pending[1:]
		c.pendingBytes -= commandOverhead + len(cmd.identifier) + len(cmd.token)
		c.room.Signal()
		c.mu.Unlock()

		// Answers must not pile up for a client that does not read them.
		c.socket.awaitBlockedWrite()
		if c.socket.ctx.Err() == nil {
			c.perform(cmd)
		}
	}
}

func (c *commands) perform(cmd pendingCommand) {
	s := c.socket
	if cmd.token != "" {
		if err := c.authenticate(cmd); err != nil {
			s.end(port.AsRefusal(err))
		}
		return
	}
	if !cmd.subscribe && s.session.Unsubscribe(cmd.sub.Name) {
		return
	}
	if cmd.subscribe && s.session.ConfirmRepeat(cmd.sub) {
		c.answered(cmd.sub)
		return
	}
	r, why := wire.RequestFor(cmd.sub, cmd.identifier, cmd.asked)
	if cmd.overRate {
		why = port.Refuse(port.Full, "limits.max_commands_per_second (%d) is reached", s.handler.opts.MaxCommandsPerSecond)
	} else if !cmd.subscribe {
		why = port.Refuse(port.Invalid, "there is no subscription with this identifier")
	}
	if why != nil {
		c.answered(cmd.sub)
		s.session.Refuse(cmd.sub, why)
		return
	}
	if err := s.session.Subscribe(s.ctx, r); err != nil {
		// Stock clients never ask again after a rejection, but do after a disconnect.
		s.end(port.AsRefusal(err))
	}
}

// expectAnswer notes a subscribe, and reports false if it repeats one that is unanswered.
func (c *commands) expectAnswer(sub *session.Subscription) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unanswered[sub.Name] != nil {
		return false
	}
	c.unanswered[sub.Name] = sub
	return true
}

func (c *commands) answered(sub *session.Subscription) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unanswered[sub.Name] == sub {
		delete(c.unanswered, sub.Name)
	}
}
