package bridge_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

var staff = access.Caller{Identity: "ann", Role: "staff"}

// demoting confirms a caller as their socket opens. At a recheck it calls during,
// and takes their role away.
func demoting(during func()) *authorizer {
	var calls atomic.Int32
	return &authorizer{confirm: func(c bridge.Caller) (bridge.Caller, error) {
		if calls.Add(1) > 1 {
			during()
			c.Role = ""
		}
		return c, nil
	}}
}

// expectWithdrawnNow fails unless the subscription has ended with no time passing.
func (r *reader) expectWithdrawnNow(sub *bridge.Subscription) {
	r.t.Helper()
	synctest.Wait()
	items, _ := r.Next(nil)
	if !slices.ContainsFunc(items, func(item bridge.Item) bool { return item.Kind == bridge.Unsubscribed && item.Sub == sub }) {
		r.t.Fatalf("%+v goes on, though the role is known to be lost", sub.Filter)
	}
}

func TestARecheckCoversWhatWasSubscribedWhileItAsked(t *testing.T) {
	var asking, answer chan struct{}
	inBubble(t, demoting(func() { close(asking); <-answer }), func(t *testing.T, core *bridge.Bridge) {
		asking, answer = make(chan struct{}), make(chan struct{})
		r, alerts := open(t, core, staff), sub("alerts", "")
		<-asking
		r.subscribe(nil, alerts)
		close(answer)
		r.expectWithdrawnNow(alerts)
	})
}

func TestALostRoleEndsASubscriptionThoughAGrantCannotBeChecked(t *testing.T) {
	var (
		asked chan struct{}
		down  atomic.Bool
	)
	a := demoting(func() { down.Store(true); close(asked) })
	a.allow = func(bridge.Caller, string) (bool, error) {
		if down.Load() {
			return false, errors.New("the app is down")
		}
		return true, nil
	}
	inBubble(t, a, func(t *testing.T, core *bridge.Bridge) {
		asked = make(chan struct{})
		r, alerts := open(t, core, staff), sub("alerts", "")
		r.subscribe(nil, sub("shops", ""), alerts)
		<-asked
		r.expectWithdrawnNow(alerts)
	})
}

// slowLog has one message, which reaches the follower after a delay.
type slowLog struct{ emptyLog }

func (slowLog) Bounds(context.Context) (bridge.Bounds, error) {
	return bridge.Bounds{Epoch: "e", Origin: 1, First: 1, Last: 1}, nil
}

func (l slowLog) Follow(ctx context.Context, _ bridge.Spec, f bridge.Follower) error {
	bounds, _ := l.Bounds(ctx)
	err := f.Attach(ctx, bridge.Attachment{Bounds: bounds})
	time.Sleep(40 * time.Second)
	f.Append(bridge.Page{Messages: []event.Message{{ID: 1, Subject: "alerts", Body: []byte(change)}}, Through: 1})
	<-ctx.Done()
	return err
}

func TestASubscribeThatWaitedIsJudgedByTheLatestAnswer(t *testing.T) {
	for _, topic := range []string{"alerts", "shops"} {
		synctest.Test(t, func(t *testing.T) {
			a := demoting(func() {})
			a.allow = func(c bridge.Caller, _ string) (bool, error) { return c.Role != "", nil }
			core := run(t, slowLog{}, bridge.Options{Topics: reaches, Authorizer: a})
			err := open(t, core, staff).try(new(uint64(0)), sub(topic, ""))
			if !errors.Is(err, &refusal.Error{Code: refusal.Forbidden}) {
				t.Errorf("%s is replayed after the recheck that took it away: %v", topic, err)
			}
		})
	}
}

// unreadableLog has a hole that nobody has seen, and gives no page.
type unreadableLog struct{ emptyLog }

func (unreadableLog) Bounds(context.Context) (bridge.Bounds, error) {
	return bridge.Bounds{Epoch: "e", Origin: 1, First: 1, Last: 9, Holes: 1}, nil
}

func (unreadableLog) Read(context.Context, uint64, uint64) (bridge.Page, error) {
	return bridge.Page{}, errors.New("no answer")
}

func (unreadableLog) ListHoles(context.Context) (bridge.Bounds, []uint64, error) {
	return bridge.Bounds{}, nil, errors.New("no answer")
}

func (l unreadableLog) Follow(ctx context.Context, _ bridge.Spec, f bridge.Follower) error {
	bounds, _ := l.Bounds(ctx)
	err := f.Attach(ctx, bridge.Attachment{Bounds: bounds, From: bounds.Last})
	<-ctx.Done()
	return err
}

func TestASearchForHolesGivesUpOnALogThatDoesNotAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, run(t, unreadableLog{}, bridge.Options{}), access.Caller{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		began := time.Now()
		err := r.Subscribe(ctx, bridge.Request{Subs: []*bridge.Subscription{sub("a", "")}, Resume: bridge.Resume{Since: new(uint64(1)), Asked: began}})
		if took := time.Since(began); !errors.Is(err, &refusal.Error{Code: refusal.Unavailable}) || took != 5*time.Second {
			t.Errorf("after %s: %v", took, err)
		}
	})
}
