package faults

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// framing is how a reader subscribes.
type framing string

const (
	plainURL    framing = "plain"
	kioskURL    framing = "kiosk-url"
	kioskFrames framing = "kiosk-frames"
	sseURL      framing = "sse-url"
	ssePost     framing = "sse-post"
)

func (f framing) kiosk() bool { return f != plainURL && f != sseURL }

// cursorEach reports whether each filter is a subscription with a cursor of its own.
func (f framing) cursorEach() bool { return f == kioskFrames || f == ssePost }

// habit is how a reader behaves while there are faults.
type habit string

const (
	// steady readers never hang up, so a subscription that stalls is not mended by a resume.
	steady habit = "steady"
	// slow readers stop reading for seconds at a time.
	slow habit = "slow"
	// flighty readers hang up often, stay away a while, and resume.
	flighty habit = "flighty"
	// forgetful readers are slow, hang up often, and start anew: from now, from 0 or from some way back.
	forgetful habit = "forgetful"
)

// reader is a subscriber that resumes from its safe cursor and records all it receives.
type reader struct {
	world   *world
	name    string
	framing framing
	habit   habit
	filters []Filter
	bridges []*replica
	ping    int // seconds, or 0 for the default
	rng     *rand.Rand

	// asked is when the reader last began to connect.
	asked   time.Duration
	epoch   string
	cursors []*cursor
	// history may be read once run has returned.
	history []*Subscription
}

// cursor is a reader's place for all the filters of a URL, or the one of a command.
type cursor struct {
	filters []Filter
	// at is the safe cursor, or -1 until a subscription with no since has begun.
	at        atomic.Int64
	current   *Subscription
	announced bool
}

// startAt sets the reader's first since, where -1 is none.
func (r *reader) startAt(since int64) {
	size := len(r.filters)
	if r.framing.cursorEach() {
		size = 1
	}
	for filters := range slices.Chunk(r.filters, size) {
		c := &cursor{filters: filters}
		c.at.Store(since)
		r.cursors = append(r.cursors, c)
	}
}

// passed reports whether every cursor of the reader has reached the id that goal gives for its filters.
func (r *reader) passed(goal func([]Filter) uint64) bool {
	return !slices.ContainsFunc(r.cursors, func(c *cursor) bool { return c.at.Load() < int64(goal(c.filters)) })
}

func (r *reader) restless() bool { return r.habit != steady && r.world.calm.Err() == nil }

func (r *reader) run(ctx context.Context) {
	for {
		r.asked = now()
		if err := r.visit(ctx, pick(r.rng, r.bridges)); err != nil {
			r.world.t.Errorf("%s at %v: %v", r.name, now(), err)
			return
		}
		if !pause(ctx, between(r.rng, 50*time.Millisecond, 400*time.Millisecond)) {
			return
		}
		if r.restless() && r.habit == flighty && r.rng.IntN(4) == 0 {
			pause(r.world.calm, between(r.rng, 0, 8*time.Second))
		}
		if r.restless() && r.habit == forgetful {
			for _, c := range r.cursors {
				head := int64(r.world.head())
				c.at.Store(pick(r.rng, []int64{-1, 0, head, max(0, head-r.rng.Int64N(300)), max(0, head-r.rng.Int64N(3000))}))
			}
		}
	}
}

func between(rng *rand.Rand, low, high time.Duration) time.Duration {
	return low + time.Duration(rng.Int64N(int64(high-low)))
}

// visit reads one socket until it ends. An error is something that no fault excuses.
func (r *reader) visit(ctx context.Context, b *replica) error {
	if r.framing == sseURL || r.framing == ssePost {
		return r.listen(ctx, b)
	}
	conn, err := r.dial(ctx, b)
	if err != nil {
		return nil // the bridge is down
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	r.begin(b)
	for _, c := range r.cursors {
		if r.framing == kioskFrames && conn.WriteMessage(websocket.TextMessage, []byte(rig.Command("subscribe", r.identifier(c)))) != nil {
			return nil
		}
	}
	for stays := r.newStay(); stays(); {
		_, raw, err := conn.ReadMessage()
		_, broken := errors.AsType[net.Error](err)
		if broken || websocket.IsCloseError(err, websocket.CloseAbnormalClosure, websocket.CloseServiceRestart, websocket.CloseTryAgainLater) {
			return nil
		}
		if err != nil {
			return err // a malformed frame, or a close that says not to come back
		}
		if err := r.handle(raw); err != nil {
			return fmt.Errorf("%w: %.300s", err, raw)
		}
	}
	return nil
}

// begin starts a record for each cursor, on a new connection.
func (r *reader) begin(b *replica) {
	for _, c := range r.cursors {
		name := fmt.Sprintf("%s %v on %s at %v from %d", r.name, c.filters, b.Address, now().Round(time.Millisecond), c.at.Load())
		c.current, c.announced = &Subscription{Name: name, Filters: c.filters, Since: c.since(), Asked: r.asked}, false
		r.history = append(r.history, c.current)
	}
}

// newStay returns a function to call between messages. It stalls as the reader's habit
// says, and reports whether the reader stays on the connection.
func (r *reader) newStay() func() bool {
	leave := time.Now().Add(between(r.rng, 100*time.Millisecond, 6*time.Second))
	return func() bool {
		if r.restless() && r.habit != flighty && r.rng.IntN(200) == 0 {
			pause(r.world.calm, between(r.rng, 0, 8*time.Second))
		}
		return !r.restless() || r.habit == slow || time.Now().Before(leave)
	}
}

func (r *reader) identifier(c *cursor) string {
	identifier, _ := json.Marshal(struct {
		Channel string  `json:"channel"`
		Topic   string  `json:"topic"`
		Subject string  `json:"subject,omitempty"`
		Since   *uint64 `json:"since"`
	}{"KioskEvents", r.world.named(c.filters[0]).Topic, c.filters[0].Subject, c.since()})
	return string(identifier)
}

func (c *cursor) since() *uint64 {
	if at := c.at.Load(); at >= 0 {
		return new(uint64(at))
	}
	return nil
}

func (r *reader) query() url.Values {
	query := url.Values{}
	if r.framing.cursorEach() {
		query.Set("stream", r.world.stream)
	} else {
		for _, f := range r.filters {
			query.Add("topic", r.world.named(f).String())
		}
		if since := r.cursors[0].since(); since != nil {
			query.Set("since", fmt.Sprint(*since))
		}
	}
	if r.framing != plainURL {
		query.Set("ping", fmt.Sprint(cmp.Or(r.ping, 30)))
		query.Set("epoch", r.epoch)
	}
	return query
}

func (r *reader) dial(ctx context.Context, b *replica) (*websocket.Conn, error) {
	dialer := websocket.Dialer{HandshakeTimeout: rig.Patience, NetDialContext: r.dialer().DialContext}
	if r.framing.kiosk() {
		dialer.Subprotocols = []string{rig.Kiosk}
	}
	conn, _, err := dialer.DialContext(ctx, "ws://"+b.Address+"/events?"+r.query().Encode(), nil)
	return conn, err
}

// handle records a frame. It leaves the event schema to other tests, as checking
// each frame would cost more than the bridge spends on sending it.
func (r *reader) handle(raw []byte) error {
	var frame struct {
		rig.Frame
		Message json.RawMessage
	}
	if err := json.Unmarshal(raw, &frame); err != nil {
		return err
	}
	f, c := &frame.Frame, r.cursors[0]
	if r.framing.kiosk() && f.Type == "" {
		if err := json.Unmarshal(frame.Message, f); err != nil {
			return err
		}
		if r.framing.cursorEach() {
			var asked Filter
			if err := json.Unmarshal([]byte(f.Identifier), &asked); err != nil || !slices.Contains(r.filters, r.world.unnamed(asked)) {
				return errors.New("an identifier that was never sent")
			}
			c = r.cursors[slices.Index(r.filters, r.world.unnamed(asked))]
		}
	}

	switch f.Type {
	case "":
		c.record(Step{Kind: Event, ID: f.ID, Digest: crc32.ChecksumIEEE(f.Data)})
	case "subscribed":
		i := slices.Index(c.filters, r.world.unnamed(Filter{f.Topic, f.Subject}))
		if i < 0 {
			return errors.New("a subscription that was never asked for")
		}
		c.record(Step{Kind: Notice, ID: f.Head, Truncated: f.Truncated, Filter: uint16(i)})
	case "ping":
		for _, c := range r.cursors {
			c.record(Step{Kind: Ping, ID: f.Cursor})
		}
	case "welcome":
		if r.epoch != "" && r.epoch != f.Epoch {
			return errors.New("the epoch changed, though the stream was not replaced")
		}
		r.epoch = f.Epoch
	case "disconnect":
		if !f.Reconnect {
			return errors.New("told not to come back")
		}
		if f.Cursor > 0 {
			for _, c := range r.cursors {
				c.record(Step{Kind: Ping, ID: f.Cursor, Last: true})
			}
		}
	case "confirm_subscription":
	default:
		return errors.New("an unexpected frame")
	}
	return nil
}

// record adds a step, and moves the cursor as the manual tells clients to.
func (c *cursor) record(s Step) {
	s.Received = now()
	c.current.Steps = append(c.current.Steps, s)
	c.announced = c.announced || s.Kind == Notice
	if c.announced && (s.Kind != Notice || c.at.Load() < 0) {
		c.at.Store(max(c.at.Load(), int64(s.ID)))
	}
}

func (r *reader) dialer() *net.Dialer {
	if r.habit == slow || r.habit == forgetful {
		return &net.Dialer{Control: narrow}
	}
	return &net.Dialer{}
}
