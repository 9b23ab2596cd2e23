package bridge_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
)

var reaches = []bridge.Topic{
	{Name: "news", Reach: bridge.Published},
	{Name: "mail"},
	{Name: "inbox", OwnedBySubject: true},
	{Name: "shops", Reach: bridge.Consented},
	{Name: "alerts", Reach: bridge.Role, Roles: []string{"staff"}},
}

// authorizer confirms everyone and allows everything, unless given other answers.
type authorizer struct {
	confirm func(bridge.Caller) (bridge.Caller, error)
	allow   func(c bridge.Caller, subject string) (bool, error)
}

func (a *authorizer) Confirm(_ context.Context, c bridge.Caller) (bridge.Caller, error) {
	if a.confirm == nil {
		return c, nil
	}
	return a.confirm(c)
}

func (a *authorizer) Allow(_ context.Context, c bridge.Caller, _, subject string) (bool, error) {
	if a.allow == nil {
		return true, nil
	}
	return a.allow(c, subject)
}

func TestEachReachGivesTheSameLiveAndOnReplay(t *testing.T) {
	t.Parallel()
	grants := &authorizer{allow: func(c bridge.Caller, subject string) (bool, error) { return c.Identity == "ann" && subject == "1", nil }}
	f := start(t, natstest.Start(t).Connect(t), bridge.Options{Topics: reaches, Authorizer: grants})
	ann, bob, comma := access.Caller{Identity: "ann", Role: "staff"}, access.Caller{Identity: "bob"}, access.Caller{Identity: "a,b%"}
	forbidden := []uint64{0}
	cases := []struct {
		caller         access.Caller
		topic, subject string
		want           []uint64
	}{
		{access.Caller{}, "news", "", []uint64{1}},
		{ann, "news", "", []uint64{1, 2}},
		{bob, "news", "x", []uint64{1}},
		{access.Caller{}, "mail", "", forbidden},
		{ann, "mail", "", []uint64{3, 4}},
		{ann, "mail", "x", []uint64{3}},
		{bob, "mail", "", []uint64{4}},
		{comma, "mail", "", []uint64{4}},
		{ann, "inbox", "", []uint64{5}},
		{bob, "inbox", "bob", []uint64{6}},
		{bob, "inbox", "ann", forbidden},
		{ann, "shops", "1", []uint64{8}},
		{ann, "shops", "", forbidden},
		{bob, "shops", "1", forbidden},
		{ann, "alerts", "", []uint64{10}},
		{bob, "alerts", "", forbidden},
	}
	subscribeAll := func(since *uint64) (readers []*reader) {
		for _, c := range cases {
			r := open(t, f.bridge, c.caller)
			err := r.try(since, sub(c.topic, c.subject))
			if refused := errors.Is(err, refusal.New(refusal.Forbidden, "")); refused != slices.Equal(c.want, forbidden) {
				t.Fatalf("%+v: %v", c, err)
			} else if refused {
				r = nil
			}
			readers = append(readers, r)
		}
		return readers
	}
	live := subscribeAll(nil)
	f.publish("news.x", change)
	f.publish("news.x", change, "jetbridge-audience", "ann")
	f.publish("mail.x", change, "Jetbridge-Audience", "ann,ann")
	f.publish("mail.y", change, "Jetbridge-Audience", "bob , a%2Cb%25", "JETBRIDGE-AUDIENCE", "ann")
	f.publish("inbox.ann", change)
	f.publish("inbox.bob", change)
	f.publish("inbox.bob", change, "Jetbridge-Audience", "ann") // narrows, and never grants
	f.publish("shops.1", change)
	f.publish("shops.1", change, "Jetbridge-Audience", "bob")
	last := f.publish("alerts", change)

	for _, readers := range [][]*reader{live, subscribeAll(new(uint64(0)))} {
		for i, r := range readers {
			if r != nil {
				r.expect(bridge.Subscribed)
				if got := r.eventsThrough(last); !slices.Equal(got, cases[i].want) {
					t.Errorf("%+v: got %v", cases[i], got)
				}
			}
		}
	}
}

func TestRevokingDropsWhatIsQueued(t *testing.T) {
	t.Parallel()
	f := start(t, natstest.Start(t).Connect(t), bridge.Options{Topics: reaches, Authorizer: &authorizer{}})
	r := open(t, f.bridge, access.Caller{Identity: "ann"})
	one, two, all := sub("shops", "1"), sub("shops", "2"), sub("shops", "")
	r.subscribe(nil, one, two, all)
	for range 3 {
		r.expect(bridge.Subscribed)
	}
	f.publish("shops.1", change)
	kept := f.publish("shops.2", change)
	f.awaitPosition(kept)

	f.bridge.Guard().Enforce("ann", subject.Filter{Topic: "shops", Subject: "1"})
	// The notices come first, or the next event would move a shared cursor past the dropped one.
	if r.expect(bridge.Unsubscribed).Sub != one || r.expect(bridge.Unsubscribed).Sub != all {
		t.Fatal("the wrong subscriptions were withdrawn")
	}
	if item := r.expect(bridge.Delivered); item.Sub != two || item.Event.ID != kept {
		t.Fatalf("got %+v", item)
	}

	f.publish("shops.2", change)
	r.expect(bridge.Delivered)
	f.awaitPosition(f.publish("shops.2", change))
	r.Ping()
	f.bridge.Guard().Enforce("ann", subject.Filter{Topic: "", Subject: ""})
	if why := r.expect(bridge.Ended).Why; why.Code != refusal.Revoked {
		t.Fatalf("ended as %s", why.Code)
	}
}

// emptyLog lets tests of time run in a synctest bubble, where sockets cannot.
type emptyLog struct{ bridge.Log }

func (emptyLog) Bounds(context.Context) (bridge.Bounds, error) {
	return bridge.Bounds{Epoch: "e", Origin: 1, First: 1}, nil
}

func (l emptyLog) Follow(ctx context.Context, _ bridge.Spec, f bridge.Follower) error {
	bounds, _ := l.Bounds(ctx)
	err := f.Attach(ctx, bridge.Attachment{Bounds: bounds})
	<-ctx.Done()
	return err
}

func inBubble(t *testing.T, a bridge.Authorizer, test func(*testing.T, *bridge.Bridge)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, run(t, emptyLog{}, bridge.Options{Topics: reaches, Authorizer: a}))
	})
}

func TestARevocationDuringTheCheckIsNotLost(t *testing.T) {
	a := &authorizer{}
	inBubble(t, a, func(t *testing.T, core *bridge.Bridge) {
		allowed := true
		a.allow = func(bridge.Caller, string) (bool, error) {
			answer := allowed
			if allowed = false; answer {
				core.Guard().Enforce("ann", subject.Filter{Topic: "shops", Subject: ""})
			}
			return answer, nil
		}
		if err := open(t, core, access.Caller{Identity: "ann"}).try(nil, sub("shops", "")); err == nil {
			t.Fatal("subscribed on an answer from before the revocation")
		}
	})
}

func TestHowAccessEnds(t *testing.T) {
	down := errors.New("the app is down")
	for name, c := range map[string]struct {
		expires          time.Duration
		later            func(bridge.Caller) (bridge.Caller, error)
		want             refusal.Code // empty: the subscription is withdrawn
		earliest, latest time.Duration
	}{
		"expiry":       {expires: 100 * time.Second, want: refusal.Expired, earliest: 100 * time.Second, latest: 100 * time.Second},
		"logged out":   {later: func(c bridge.Caller) (bridge.Caller, error) { return c, bridge.ErrUnauthorized }, want: refusal.Unauthorized, latest: 30 * time.Second},
		"someone else": {later: func(bridge.Caller) (bridge.Caller, error) { return bridge.Caller{Identity: "bob"}, nil }, want: refusal.Unauthorized, latest: 30 * time.Second},
		"no answer":    {later: func(c bridge.Caller) (bridge.Caller, error) { return c, down }, want: refusal.Unavailable, earliest: time.Minute, latest: time.Minute},
		"role lost":    {later: func(bridge.Caller) (bridge.Caller, error) { return bridge.Caller{Identity: "ann"}, nil }, latest: 30 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			var calls atomic.Int32
			a := &authorizer{confirm: func(caller bridge.Caller) (bridge.Caller, error) {
				if calls.Add(1) == 1 || c.later == nil {
					return caller, nil
				}
				return c.later(caller)
			}}
			inBubble(t, a, func(t *testing.T, core *bridge.Bridge) {
				began, caller := time.Now(), access.Caller{Identity: "ann", Role: "staff"}
				if c.expires > 0 {
					caller.Expires = began.Add(c.expires)
				}
				r := open(t, core, caller)
				r.subscribe(nil, sub("alerts", ""))
				r.expect(bridge.Subscribed)
				if c.want == "" {
					r.expect(bridge.Unsubscribed)
				} else if why := r.expect(bridge.Ended).Why; why.Code != c.want || strings.Contains(why.Reason, down.Error()) {
					t.Errorf("ended as %s: %s", why.Code, why)
				}
				if took := time.Since(began); took < c.earliest || took > c.latest {
					t.Errorf("after %s", took)
				}
			})
		})
	}
}

func TestRechecksAreSpreadAndFewAtOnce(t *testing.T) {
	const sockets = 900
	var (
		mu                   sync.Mutex
		opened               bool
		now, most, rechecked int
		perSecond            = map[int64]int{}
	)
	a := &authorizer{confirm: func(c bridge.Caller) (bridge.Caller, error) {
		mu.Lock()
		defer mu.Unlock()
		if opened {
			now++
			most = max(most, now)
			perSecond[time.Now().Unix()]++
			mu.Unlock()
			time.Sleep(380 * time.Millisecond)
			mu.Lock()
			now--
			rechecked++
		}
		return c, nil
	}}
	inBubble(t, a, func(t *testing.T, core *bridge.Bridge) {
		for range sockets {
			open(t, core, access.Caller{Identity: "ann"})
		}
		mu.Lock()
		opened = true
		mu.Unlock()
		time.Sleep(35 * time.Second)
		mu.Lock()
		if opened = false; rechecked < sockets || most != 16 || len(perSecond) < 20 {
			t.Errorf("%d rechecks, up to %d at once, in %d different seconds", rechecked, most, len(perSecond))
		}
		mu.Unlock()
		time.Sleep(time.Second)
	})
}

// slowApp confirms a caller as their socket opens, and hangs at every recheck.
type slowApp struct{ authorizer }

func (*slowApp) Confirm(ctx context.Context, c bridge.Caller) (bridge.Caller, error) {
	if _, recheck := ctx.Deadline(); !recheck {
		return c, nil
	}
	<-ctx.Done()
	return c, ctx.Err()
}

func TestASlowAppDoesNotEndAccessThatNeedsNoQuestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core := run(t, emptyLog{}, bridge.Options{Topics: reaches, Authorizer: &slowApp{}, RecheckEvery: time.Second})
		var cookies []*reader
		for range 100 {
			cookies = append(cookies, open(t, core, access.Caller{Identity: "cookie"}))
		}
		token := open(t, core, access.Caller{Identity: "token", Credential: &access.Credential{IsToken: true}})
		time.Sleep(90 * time.Second)
		for _, r := range cookies {
			r.expect(bridge.Ended)
		}
		token.Ping()
		token.expect(bridge.Ping)
	})
}
