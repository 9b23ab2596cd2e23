package ws

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/port"
)

const (
	// maxPendingBytes of commands wait their turn; then the socket is not read.
	maxPendingBytes = 512 << 10
	commandOverhead = 64
)

// commands carries out a Kiosk socket's commands in order. It is apart from the
// reader, which must see a repeat arrive while the first subscribe is under way.
type commands struct {
	socket *socket

	mu           sync.Mutex
	room         sync.Cond
	busy         bool // a goroutine is working, or the URL's subscriptions are not done
	pending      []pendingCommand
	pendingBytes int
	held         map[string]*port.Label // by identifier
	// unconfirmed has the identifiers whose latest command is a subscribe that has not
	// been answered. A second confirmation would make AnyCable's client unsubscribe.
	unconfirmed map[string]*pendingAnswer
	limiter     *rate.Limiter
}

// pendingAnswer stands for one subscribe; it is compared by address.
type pendingAnswer struct{ _ byte }

type pendingCommand struct {
	command
	answer   *pendingAnswer
	asked    time.Time
	overRate bool
}

// channelState is what Kiosk framing keeps for a subscription, as its label's Owner.
type channelState struct {
	identifier string
	opening    []byte         // {"identifier":ID,
	answer     *pendingAnswer // until the confirmation is written
}

func newCommands(s *socket) *commands {
	c := &commands{socket: s, busy: true, held: map[string]*port.Label{}, unconfirmed: map[string]*pendingAnswer{}}
	c.room.L = &c.mu
	return c
}

// receive queues a command. It blocks while too many wait.
func (c *commands) receive(cmd command) {
	h := c.socket.handler
	c.mu.Lock()
	defer c.mu.Unlock()
	next := pendingCommand{command: cmd, asked: time.Now()}
	if !cmd.subscribe {
		delete(c.unconfirmed, cmd.identifier)
	} else if c.unconfirmed[cmd.identifier] != nil {
		return
	} else {
		next.answer = new(pendingAnswer)
		c.unconfirmed[cmd.identifier] = next.answer
	}
	if c.limiter == nil {
		c.limiter = rate.NewLimiter(rate.Limit(h.opts.MaxCommandsPerSecond), h.hub.MaxSubscriptions())
	}
	next.overRate = !c.limiter.Allow()
	c.pending = append(c.pending, next)
	c.pendingBytes += commandOverhead + len(cmd.identifier)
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
		c.pendingBytes -= commandOverhead + len(cmd.identifier)
		label := c.held[cmd.identifier]
		if !cmd.subscribe {
			delete(c.held, cmd.identifier)
		}
		c.room.Signal()
		c.mu.Unlock()

		// Answers must not pile up for a client that does not read them.
		c.socket.awaitFlow()
		if c.socket.ctx.Err() == nil {
			c.perform(cmd, label)
		}
	}
}

func (c *commands) perform(cmd pendingCommand, label *port.Label) {
	s := c.socket
	if label != nil && !cmd.subscribe {
		s.session.Unsubscribe(label)
		return
	}
	if label != nil {
		c.answered(cmd.identifier, cmd.answer)
		if s.session.Send(label, confirmFrame(nil, stateOf(label).opening)) {
			return
		}
	}
	t, since, why := parseIdentifier(cmd.identifier)
	if cmd.overRate {
		why = port.Refuse(port.Full, "limits.max_commands_per_second (%d) is reached", s.handler.opts.MaxCommandsPerSecond)
	} else if !cmd.subscribe {
		why = port.Refuse(port.Invalid, "there is no subscription with this identifier")
	}
	if why != nil {
		c.answered(cmd.identifier, cmd.answer)
		s.reject(cmd.identifier, why)
		return
	}
	r := port.Request{Filters: []*port.Label{c.holdFor(cmd.identifier, t, cmd.answer)}, Since: since, Asked: cmd.asked}
	if err := s.session.Subscribe(s.ctx, r); err != nil {
		// Stock clients never ask again after a rejection, but do after a disconnect.
		s.end(port.AsRefusal(err))
	}
}

// hold makes the label for a subscription of the URL.
func (c *commands) hold(identifier string, t target) *port.Label {
	answer := new(pendingAnswer)
	c.mu.Lock()
	if c.unconfirmed[identifier] == nil {
		c.unconfirmed[identifier] = answer
	}
	c.mu.Unlock()
	return c.holdFor(identifier, t, answer)
}

func (c *commands) holdFor(identifier string, t target, answer *pendingAnswer) *port.Label {
	state := &channelState{identifier, openingOf(identifier), answer}
	label := &port.Label{Topic: t.topic, Subject: t.subject, Overhead: len(state.opening), Owner: state}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held[identifier] = label
	return label
}

func stateOf(label *port.Label) *channelState { return label.Owner.(*channelState) }

func (c *commands) answered(identifier string, answer *pendingAnswer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unconfirmed[identifier] == answer {
		delete(c.unconfirmed, identifier)
	}
}

// confirm reports, once, that a subscription's confirmation is due. It is for the writer.
func (c *commands) confirm(state *channelState) bool {
	if state.answer == nil {
		return false
	}
	c.answered(state.identifier, state.answer)
	state.answer = nil
	return true
}

// release forgets a subscription that the bridge refused or withdrew. It is for the writer.
func (c *commands) release(label *port.Label) {
	state := stateOf(label)
	c.confirm(state)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held[state.identifier] == label {
		delete(c.held, state.identifier)
	}
}

func (s *socket) reject(identifier string, why *port.Refusal) {
	s.handler.hub.CountRefusal(why.Code)
	s.session.Send(nil, rejectFrame(nil, openingOf(identifier), why))
}
