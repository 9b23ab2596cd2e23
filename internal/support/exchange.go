package support

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// answerTimeout is how long another bridge has to answer. It takes readTimeout at most to read an event.
	answerTimeout = 3 * time.Second
	readTimeout   = 2 * time.Second
	// shortestWait gives the bridges that are not in the roster, or not expected, time to answer.
	shortestWait = 100 * time.Millisecond
	// maxAsking and maxAnswering limit the questions that a bridge has under way.
	maxAsking    = 4
	maxAnswering = 16
	// everyone is the last token of the NATS subject of questions.
	everyone = "all"
)

var validID = regexp.MustCompile(`^[a-z0-9]{8}$`)

// question goes to every bridge. With no Number it only says that its sender is there.
type question struct {
	Bridge string `json:"bridge"`
	// From is the id to which answers go.
	From     string `json:"from"`
	Number   uint64 `json:"number,omitzero"`
	Stopping bool   `json:"stopping,omitzero"`

	List   *selection `json:"list,omitzero"`
	Event  *eventID   `json:"event,omitzero"`
	Forget string     `json:"forget,omitzero"`
}

// answer is what one bridge knows.
type answer struct {
	Bridge
	Number uint64 `json:"number"`
	// Error says why the bridge has no answer.
	Error string `json:"error,omitzero"`
	// Seen lets a bridge learn of those that fell silent before it started.
	Seen []sighting `json:"seen,omitzero"`

	Connections []Connection `json:"connections,omitzero"`
	More        bool         `json:"more,omitzero"`
	Finding     finding      `json:"finding,omitzero"`
}

// subject returns a NATS subject of the exchange. No topic starts with an underscore, and
// answers do not go to an inbox, so a bridge needs no permission to publish to those.
func (s *Service) subject(token string) string {
	return "_JETBRIDGE." + s.opts.Stream + ".support." + token
}

// IsDenied reports whether a NATS error says that the exchange is not permitted.
func IsDenied(err error) bool {
	return errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), `"_JETBRIDGE.`) && strings.Contains(err.Error(), ".support.")
}

// Run answers the other bridges and announces this one, until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	var answering errgroup.Group
	answering.SetLimit(maxAnswering)
	defer answering.Wait() //nolint:errcheck // None fails.
	answers, err := s.nc.Subscribe(s.subject(s.id), s.receiveAnswer)
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", s.subject(s.id), err)
	}
	defer answers.Unsubscribe() //nolint:errcheck // It fails only once the connection is closed.
	received := make(chan *nats.Msg, 2*maxBridges)
	questions, err := s.nc.ChanSubscribe(s.subject(everyone), received)
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", s.subject(everyone), err)
	}
	defer questions.Unsubscribe() //nolint:errcheck // The same.

	var announcing sync.WaitGroup
	defer announcing.Wait()
	announcing.Go(func() { s.announce(ctx) })
	for {
		select {
		case m := <-received:
			s.receiveQuestion(ctx, m, &answering)
		case <-ctx.Done():
			return nil
		}
	}
}

// announce tells the others of this bridge: at each connect to NATS, at intervals, and at its end.
// NATS logs each publish that it denies, so a bridge that is not permitted tries only at a connect.
func (s *Service) announce(ctx context.Context) {
	var connects uint64
	var announced time.Time
	for {
		pause := time.Second
		switch now := s.nc.Stats().Reconnects + 1; {
		case !s.nc.IsConnected():
			pause = 50 * time.Millisecond
		case now != connects:
			// The answers to this tell of the other bridges.
			if s.publish(question{Number: s.nextNumber()}) == nil {
				connects, announced = now, time.Now()
			}
		case s.permitted.Load() && time.Since(announced) >= announceEvery:
			_ = s.publish(question{}) // The next one makes up for it.
			announced = time.Now()
		}
		if wait.Sleep(ctx, pause) != nil {
			break
		}
		if connects > 0 {
			s.settle()
		}
	}
	if s.permitted.Load() {
		_ = s.publish(question{Stopping: true}) // If this is lost, the others list the bridge as not answering.
	}
}

func (s *Service) nextNumber() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastQuestion++
	return s.lastQuestion
}

func (s *Service) publish(q question) error {
	q.Bridge, q.From = s.self.Name, s.id
	body, err := json.Marshal(q)
	if err != nil {
		return err
	}
	return s.nc.Publish(s.subject(everyone), body)
}

func (s *Service) receiveQuestion(ctx context.Context, m *nats.Msg, answering *errgroup.Group) {
	var q question
	if json.Unmarshal(m.Data, &q) != nil || !validID.MatchString(q.From) {
		return
	}
	if q.From == s.id {
		s.permitted.Store(true)
		s.settle()
		return
	}
	s.roster.note(sighting{Bridge: q.Bridge, Stopped: q.Stopping})
	s.bridge.Forget(q.Forget)
	if q.Number == 0 {
		return
	}
	reply := func(a *answer) error {
		a.Bridge, a.Number, a.Seen = s.self, q.Number, s.roster.list()
		// If the answer is lost, the bridge that asked lists this one as missing.
		if body, err := json.Marshal(a); err == nil {
			_ = s.nc.Publish(s.subject(q.From), body)
		}
		return nil
	}
	if !answering.TryGo(func() error { return reply(s.answer(ctx, q)) }) {
		_ = reply(&answer{Error: "it is busy with other questions; ask again"})
	}
}

// answer returns this bridge's answer to a question.
func (s *Service) answer(ctx context.Context, q question) *answer {
	a := &answer{Bridge: s.self}
	if q.Event != nil {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		var err error
		if a.Finding, err = s.examine(ctx, *q.Event); err != nil {
			a.Error = "it cannot read the event from the stream; ask again"
			return a
		}
	}
	if q.List != nil {
		a.Connections, a.More = s.list(*q.List)
	}
	return a
}

func (s *Service) receiveAnswer(m *nats.Msg) {
	a := new(answer)
	if json.Unmarshal(m.Data, a) != nil {
		return
	}
	for _, seen := range append(a.Seen, sighting{Bridge: a.Name}) {
		if seen.Bridge != s.self.Name {
			s.roster.note(seen)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case s.waiting[a.Number] <- a:
	default: // Nobody waits for it any more.
	}
}

// Forget has every bridge that NATS reaches drop what it remembers of an identity.
func (s *Service) Forget(identity string) {
	s.bridge.Forget(identity)
	if s.permitted.Load() {
		_ = s.publish(question{Forget: identity}) // A bridge that misses this forgets within a day.
	}
}
