package ws

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

const (
	// maxPendingBytes of commands may wait. Beyond that, the socket is not read.
	maxPendingBytes = 1 << 20
	// commandOverhead is the bytes that a waiting command counts for, beside its text.
	commandOverhead = 64
	// endOfRun replaces command.name in a repeated subscribe that lacks "more". Such a
	// subscribe is ignored, but it still ends its run (see [command]).
	endOfRun = ""
)

// commands carries out a Kiosk socket's commands in order. It does not use the goroutine that reads
// the socket, as that one must notice a repeated subscribe while the first is still under way.
// Only commit does not queue: receive carries it out at once.
type commands struct {
	socket *socket
	paused atomic.Bool // the reading goroutine is waiting for room in pending

	mu           sync.Mutex
	room         sync.Cond // signalled when pendingBytes falls
	busy         bool      // a goroutine is working, or the URL's subscriptions are not done
	pending      []pendingCommand
	pendingBytes int
	// unanswered holds, by name, each subscribe that is the latest command for its
	// identifier and has not been answered. A repeat of one is ignored, as a second
	// confirmation would make AnyCable's client unsubscribe.
	unanswered map[string]*bridge.Subscription
	limiter    *rate.Limiter

	// Only the goroutine in work uses these: the subscribes that wait for the end of their run, and the bytes reserved for them in the session.
	run      wire.Run
	runBytes int
}

type pendingCommand struct {
	command
	sub         *bridge.Subscription // has only its Name until addToRun
	requestedAt time.Time
	overRate    bool // it arrived over Options.MaxCommandsPerSecond
}

// memory returns the bytes that are reserved in the session while the command waits.
func (cmd pendingCommand) memory() int {
	return commandOverhead + len(cmd.identifier) + len(cmd.sub.Name) + len(cmd.token)
}

func newCommands(s *socket) *commands {
	c := &commands{socket: s, busy: true, unanswered: map[string]*bridge.Subscription{}}
	c.room.L = &c.mu
	return c
}

// receive queues a command. It blocks while too many wait.
func (c *commands) receive(cmd command) {
	if cmd.name == commit { // It costs next to nothing, and waits for no other command.
		c.socket.session.RequestCommit(cmd.cursor)
		return
	}
	h := c.socket.handler
	next := pendingCommand{command: cmd, sub: &bridge.Subscription{Name: wire.NameOf(cmd.identifier)}, requestedAt: time.Now()}
	if cmd.name == subscribe && !c.expectAnswer(next.sub) {
		if cmd.more {
			return
		}
		next.name = endOfRun
	}
	if err := c.socket.session.Reserve(next.memory()); err != nil {
		c.socket.end(refusal.From(err))
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if cmd.name == unsubscribe {
		delete(c.unanswered, next.sub.Name)
	}
	if c.limiter == nil {
		c.limiter = rate.NewLimiter(rate.Limit(h.opts.MaxCommandsPerSecond), h.bridge.MaxSubscriptions())
	}
	next.overRate = next.name != endOfRun && !c.limiter.Allow()
	c.pending = append(c.pending, next)
	c.pendingBytes += next.memory()
	if !c.busy {
		c.busy = true
		go c.work()
	}
	for c.pendingBytes > maxPendingBytes {
		c.paused.Store(true)
		c.room.Wait()
		c.paused.Store(false)
	}
}

// start lets the commands run, once the URL's subscriptions are done. They do not run
// on the handler's goroutine, which holds the request's header until it returns.
func (c *commands) start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.busy = len(c.pending) > 0; c.busy {
		go c.work()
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
		c.pending[0], c.pending = pendingCommand{}, c.pending[1:]
		c.pendingBytes -= cmd.memory()
		c.room.Signal()
		c.mu.Unlock()

		// Answers must not pile up for a client that does not read them.
		c.socket.awaitBlockedWrite()
		c.runBytes += cmd.memory()
		if c.socket.ctx.Err() == nil {
			if err := c.perform(cmd); err != nil {
				// Action Cable's usual clients never subscribe again after a rejection, but do after a disconnect.
				c.socket.end(refusal.From(err))
			}
		}
		if len(c.run) == 0 {
			c.releaseRunBytes()
		}
	}
}

func (c *commands) releaseRunBytes() {
	if c.runBytes > 0 {
		c.socket.session.Release(c.runBytes)
		c.runBytes = 0
	}
}

// perform carries out a command. An error ends the socket.
func (c *commands) perform(cmd pendingCommand) error {
	s := c.socket
	if cmd.name == subscribe {
		c.addToRun(cmd)
	}
	if cmd.more && c.runBytes < maxPendingBytes { // A larger run is split, to bound its memory.
		return nil
	}
	c.releaseRunBytes()
	if err := c.run.Subscribe(s.ctx, s.session); err != nil {
		return err
	}
	switch {
	case cmd.name == authenticate:
		return c.authenticate(cmd)
	case cmd.name == unsubscribe && !s.session.Unsubscribe(cmd.sub.Name):
		c.refuse(cmd, refusal.New(refusal.Invalid, "there is no subscription with this identifier"))
	}
	return nil
}

// addToRun adds a subscribe to the run, unless it can be answered at once.
func (c *commands) addToRun(cmd pendingCommand) {
	if c.socket.session.ConfirmRepeat(cmd.sub) {
		c.answered(cmd.sub)
	} else if r, why := wire.RequestFor(cmd.sub, cmd.identifier, cmd.requestedAt); why != nil || cmd.overRate {
		c.refuse(cmd, why)
	} else {
		c.run.Add(r)
	}
}

// refuse rejects a command. If it was over the rate, that is the reason.
func (c *commands) refuse(cmd pendingCommand, why *refusal.Error) {
	if cmd.overRate {
		why = refusal.New(refusal.Full, "limits.max_commands_per_second (%d) is reached", c.socket.handler.opts.MaxCommandsPerSecond)
		why.RateLimited = true
	}
	c.answered(cmd.sub)
	c.socket.session.Refuse(cmd.sub, why)
}

// expectAnswer notes a subscribe, and reports false if it repeats one that is unanswered.
func (c *commands) expectAnswer(sub *bridge.Subscription) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unanswered[sub.Name] != nil {
		return false
	}
	c.unanswered[sub.Name] = sub
	return true
}

func (c *commands) answered(sub *bridge.Subscription) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unanswered[sub.Name] == sub {
		delete(c.unanswered, sub.Name)
	}
}
