package peers

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// AnswerTimeout is how long another bridge has to answer.
	AnswerTimeout = 3 * time.Second
	// shortestWait gives a bridge that is not yet known, or was taken for gone, time to answer.
	shortestWait = 100 * time.Millisecond
	// maxAsking and maxAnswering limit the requests that a bridge has under way.
	maxAsking    = 4
	maxAnswering = 16
)

var validID = regexp.MustCompile(`^[a-z0-9]{8}$`)

// Bridge identifies one run of a bridge's process. The name is new at each start.
type Bridge struct {
	Name      string    `json:"bridge"`
	StartedAt time.Time `json:"started_at"`
}

// Missing is a bridge that did not answer. Without a name, it stands for all other bridges.
type Missing struct {
	Bridge   string    `json:"bridge"`
	Reason   string    `json:"reason"`
	Detail   string    `json:"detail"`
	LastSeen time.Time `json:"last_seen,omitzero"`
}

// The reasons for which a bridge is missing.
const (
	Stopped      = "stopped"
	NoAnswer     = "no_answer"
	NotPermitted = "not_permitted"
)

// Answer is one bridge's answer.
type Answer[A any] struct {
	Bridge
	Body A `json:"body"`
}

// Answers are the outcome of a request to all bridges.
type Answers[A any] struct {
	// Answered starts with this bridge, unless it failed to answer.
	Answered []Answer[A]
	Missing  []Missing
	// Every bridge that has run since CompleteFrom is in one of the lists.
	CompleteFrom time.Time
}

// request goes to every bridge. Without a body, it only asks which bridges they know.
type request[Q any] struct {
	// ReplyTo is the last token of the subject for the replies.
	ReplyTo string `json:"reply_to"`
	// From is the name of the bridge that asks.
	From string `json:"from"`
	// Number counts that bridge's requests, and is repeated in each reply. It is 0 without a body.
	Number uint64 `json:"number"`
	Body   *Q     `json:"body,omitzero"`
}

type reply[A any] struct {
	Answer[A]
	Number uint64 `json:"number"`
	// Error says why the bridge has no answer.
	Error string `json:"error,omitzero"`
	// Seen lets a bridge learn of those that fell silent before it started, or while it was cut off.
	Seen []sighting `json:"seen,omitzero"`
}

// Exchange puts requests of type Q to all bridges, which answer with an A. It is safe for concurrent use.
// Replies go to a subject under the exchange's prefix, so a bridge needs no permission to publish to NATS inboxes.
type Exchange[Q, A any] struct {
	nc         *nats.Conn
	prefix, id string // This bridge gets its replies on the subject prefix.id.
	self       Bridge
	group      *Group
	answer     func(context.Context, Q) (A, error)
	asking     *semaphore.Weighted

	mu         sync.Mutex
	lastNumber uint64
	waiting    map[uint64]chan reply[A] // by the request's number
}

// NewExchange does no I/O. The exchange uses the NATS subjects prefix.*. answer gives this
// bridge's answers, well within [AnswerTimeout]. The text of its error is shown to whoever asked.
func NewExchange[Q, A any](nc *nats.Conn, prefix string, answer func(context.Context, Q) (A, error)) *Exchange[Q, A] {
	host, _ := os.Hostname() // The id alone tells bridges apart.
	id := strings.ToLower(rand.Text()[:8])
	self := Bridge{Name: strings.TrimPrefix(host+"-"+id, "-"), StartedAt: time.Now().UTC()}
	return &Exchange[Q, A]{
		nc: nc, prefix: prefix, id: id, self: self, group: NewGroup(nc, prefix+".beat", self.Name), answer: answer,
		asking: semaphore.NewWeighted(maxAsking), waiting: map[uint64]chan reply[A]{},
	}
}

// Self describes this bridge.
func (e *Exchange[Q, A]) Self() Bridge { return e.self }

// Permitted reports whether NATS is known to let this bridge use the exchange's subjects.
func (e *Exchange[Q, A]) Permitted() bool { return e.group.Permitted() }

func (e *Exchange[Q, A]) requests() Channel[request[Q]] {
	return Channel[request[Q]]{e.nc, e.prefix + ".ask"}
}

func (e *Exchange[Q, A]) replies(id string) Channel[reply[A]] {
	return Channel[reply[A]]{e.nc, e.prefix + "." + id}
}

// Run answers the other bridges, and keeps track of them, until ctx ends.
func (e *Exchange[Q, A]) Run(ctx context.Context) error {
	received := make(chan request[Q])
	err := errors.Join(e.replies(e.id).Listen(ctx, e.receiveReply), e.requests().Listen(ctx, func(r request[Q]) {
		select {
		case received <- r:
		case <-ctx.Done():
		}
	}))
	if err != nil {
		return err
	}
	var answering errgroup.Group
	answering.SetLimit(maxAnswering)
	defer answering.Wait() //nolint:errcheck // None fails.

	reconnects, heard := Reconnects(ctx, e.nc), e.group.heard
	ended := make(chan error, 1)
	go func() { ended <- e.group.Run(ctx) }()
	for {
		select {
		case r := <-received:
			e.receiveRequest(ctx, r, &answering)
		case <-heard:
			heard = nil
			e.greet()
		case <-reconnects:
			e.greet()
		case err := <-ended:
			return err
		}
	}
}

// greet asks the others which bridges they know.
func (e *Exchange[Q, A]) greet() {
	if e.Permitted() {
		_ = e.requests().Send(request[Q]{ReplyTo: e.id, From: e.self.Name}) // It is sent again at the next connect.
	}
}

func (e *Exchange[Q, A]) receiveRequest(ctx context.Context, r request[Q], answering *errgroup.Group) {
	// Ask answers this bridge's own request. ReplyTo is checked because it becomes part of a subject.
	if r.ReplyTo == e.id || !validID.MatchString(r.ReplyTo) {
		return
	}
	e.group.learn(sighting{Name: r.From})
	// If a reply is lost, the bridge that asked lists this one as missing.
	send := func(out reply[A]) error {
		out.Bridge, out.Number = e.self, r.Number
		out.Seen, _ = e.group.sightings()
		return e.replies(r.ReplyTo).Send(out)
	}
	if r.Body == nil {
		_ = send(reply[A]{})
	} else if !answering.TryGo(func() error { return send(e.reply(ctx, *r.Body)) }) {
		_ = send(reply[A]{Error: "it is busy with other questions; ask again"})
	}
}

func (e *Exchange[Q, A]) reply(ctx context.Context, q Q) reply[A] {
	body, err := e.answer(ctx, q)
	out := reply[A]{Answer: Answer[A]{e.self, body}}
	if err != nil {
		out.Error = err.Error()
	}
	return out
}

func (e *Exchange[Q, A]) receiveReply(r reply[A]) {
	e.group.learn(append(r.Seen, sighting{Name: r.Name})...)
	e.mu.Lock()
	defer e.mu.Unlock()
	select {
	case e.waiting[r.Number] <- r:
	default: // Nobody waits for it.
	}
}

// Ask returns the answers of all bridges, this one among them, and lists those that gave none.
func (e *Exchange[Q, A]) Ask(ctx context.Context, q Q) (Answers[A], error) {
	ctx, cancel := context.WithTimeout(ctx, 2*AnswerTimeout)
	defer cancel()
	if e.asking.Acquire(ctx, 1) != nil {
		return Answers[A]{}, refusal.New(refusal.Full, "the bridge is busy with other lookups; try again")
	}
	defer e.asking.Release(1)

	var others map[string]reply[A]
	var work sync.WaitGroup
	unreachable := e.whyUnreachable(ctx)
	if unreachable == nil {
		work.Go(func() { others = e.askOthers(ctx, q) })
	}
	own := e.reply(ctx, q)
	work.Wait()

	all := Answers[A]{CompleteFrom: e.self.StartedAt}
	add := func(r reply[A]) {
		if r.Error != "" {
			all.Missing = append(all.Missing, Missing{Bridge: r.Name, Reason: NoAnswer, Detail: r.Error})
			return
		}
		all.Answered = append(all.Answered, r.Answer)
		if r.StartedAt.Before(all.CompleteFrom) {
			all.CompleteFrom = r.StartedAt
		}
	}
	add(own)
	sightings, forgotten := e.group.sightings()
	for _, s := range sightings {
		if r, answered := others[s.Name]; answered {
			add(r)
		} else {
			all.Missing = append(all.Missing, s.missing())
		}
	}
	// The lists may lack a bridge that this one has forgotten, or that was last heard over rememberFor
	// ago, as the other bridges may have forgotten it before they could tell this one.
	all.CompleteFrom = slices.MaxFunc([]time.Time{all.CompleteFrom, forgotten, time.Now().Add(-rememberFor)}, time.Time.Compare)
	all.Missing = append(all.Missing, unreachable...)
	return all, nil
}

// whyUnreachable returns one nameless Missing if the other bridges cannot be asked, and otherwise nil.
func (e *Exchange[Q, A]) whyUnreachable(ctx context.Context) []Missing {
	if !e.Permitted() && e.nc.IsConnected() {
		// The first heartbeat may be on its way.
		ctx, cancel := context.WithTimeout(ctx, BeatEvery)
		defer cancel()
		_ = wait.For(ctx, e.group.heard)
	}
	switch {
	case !e.nc.IsConnected():
		return []Missing{{Reason: NoAnswer, Detail: "this bridge cannot reach NATS, so it cannot ask any other"}}
	case !e.Permitted():
		return []Missing{{Reason: NotPermitted, Detail: "NATS does not let this bridge ask any other; allow it to publish and subscribe to " + e.prefix + ".*"}}
	}
	return nil
}

// askOthers returns the replies by bridge. It waits for every bridge that is running.
func (e *Exchange[Q, A]) askOthers(ctx context.Context, q Q) map[string]reply[A] {
	ctx, cancel := context.WithTimeout(ctx, AnswerTimeout)
	defer cancel()
	arrived := make(chan reply[A], maxMembers)
	e.mu.Lock()
	e.lastNumber++
	number := e.lastNumber
	e.waiting[number] = arrived
	e.mu.Unlock()
	defer func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.waiting, number)
	}()

	if e.requests().Send(request[Q]{ReplyTo: e.id, From: e.self.Name, Number: number, Body: &q}) != nil {
		return nil
	}
	replies := map[string]reply[A]{}
	anyAwaited := func() bool {
		sightings, _ := e.group.sightings()
		return slices.ContainsFunc(sightings, func(s sighting) bool {
			_, answered := replies[s.Name]
			return s.running && !answered
		})
	}
	for shortestTimer := time.After(shortestWait); shortestTimer != nil || anyAwaited(); {
		select {
		case r := <-arrived:
			replies[r.Name] = r
		case <-shortestTimer:
			shortestTimer = nil
		case <-ctx.Done():
			return replies
		}
	}
	return replies
}

func (s sighting) missing() Missing {
	m := Missing{s.Name, NoAnswer, "it was killed, is frozen or cannot reach NATS", time.Now().Add(-s.Ago).UTC()}
	if s.Stopped {
		m.Reason, m.Detail = Stopped, "it has shut down, and what it knew of its connections is gone"
	}
	return m
}
