package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/internal/support"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// tab is a page with one subscription. It answers pings until its network drops.
type tab struct {
	*rig.Socket
	subject  string
	observer bool
	dropped  atomic.Bool
}

// asTab has a socket answer pings, as a browser's does.
func asTab(s *rig.Socket) *tab {
	tab := &tab{Socket: s}
	s.Conn.SetPingHandler(func(payload string) error {
		if tab.dropped.Load() {
			return nil
		}
		return s.Conn.WriteControl(websocket.PongMessage, []byte(payload), time.Time{})
	})
	go func() {
		for {
			if f, err := s.Read(time.Hour); err != nil || f.Type == "close" {
				return
			}
		}
	}()
	return tab
}

// biography plays one identity's history, and keeps the true verdict on each event.
type biography struct {
	t        *testing.T
	random   *rand.Rand
	bridges  []*rig.Bridge
	identity string
	tabs     []*tab
	// access is "granted", "revoked" or empty, and turnedAway says that the last attempt was refused. Both are by subject.
	access     map[string]string
	turnedAway map[string]bool
	events     []*storedEvent
}

type storedEvent struct {
	id               uint64
	subject, verdict string
}

func oneOf[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func (b *biography) check(e *storedEvent) {
	wantVerdict(b.t, oneOf(b.random, b.bridges), b.identity, "orders", e.id, e.verdict)
}

// settle waits until the bridges have as many connections as there are tabs.
func (b *biography) settle() {
	awaitConnections(b.t, b.bridges[0], "identity="+b.identity, "the tabs", func(p support.Page) bool { return len(p.Connections) == len(b.tabs) })
}

func (b *biography) open(subject string) {
	observer, query := b.random.IntN(5) == 0, "topic=orders:"+subject
	if observer {
		query += "&observer=1"
	}
	var since uint64
	if len(b.events) > 0 && b.random.IntN(3) == 0 {
		since = oneOf(b.random, b.events[len(b.events)/2:]).id
		query += "&since=" + strconv.FormatUint(since, 10)
	}
	b.t.Log("open", query)
	s := oneOf(b.random, b.bridges).Dial(query, grantedTo(b.identity)...)
	if !observer {
		b.turnedAway[subject] = b.access[subject] != "granted"
	}
	if b.access[subject] != "granted" {
		s.ExpectClose(4403)
		return
	}
	s.Expect("subscribed")
	tab := asTab(s)
	tab.subject, tab.observer, b.tabs = subject, observer, append(b.tabs, tab)
	for _, e := range b.events {
		if since > 0 && !observer && e.subject == subject && (e.id > since || e.verdict == "unconfirmed") {
			e.verdict = "sent"
			b.check(e)
		}
	}
}

func (b *biography) changeAccess(subject, action, result string) {
	b.t.Log(action, subject)
	administer(b.t, oneOf(b.random, b.bridges), action, b.identity, "orders", subject)
	for _, bridge := range b.bridges {
		rig.Eventually(b.t, "both bridges to know", func() bool {
			var stored support.Records
			bridge.Keyed("GET", "/admin/grants?identity="+b.identity, "").Decode(b.t, &stored)
			return slices.ContainsFunc(stored.Grants, func(r support.Record) bool { return *r.Subject == subject }) == (action == "grant")
		})
	}
	if b.access[subject] = result; action == "revoke" {
		b.tabs = slices.DeleteFunc(b.tabs, func(tab *tab) bool { return tab.subject == subject })
	}
}

func (b *biography) publish(subject string) {
	anyTab := func(holds func(*tab) bool) bool {
		return slices.ContainsFunc(b.tabs, func(tab *tab) bool { return !tab.observer && holds(tab) })
	}
	e := &storedEvent{b.bridges[0].Publish("orders."+subject, accessEvent), subject, "offline"}
	switch {
	case anyTab(func(tab *tab) bool { return tab.subject == subject && !tab.dropped.Load() }):
		e.verdict = "sent"
	case anyTab(func(tab *tab) bool { return tab.subject == subject }):
		e.verdict = "unconfirmed"
	case b.access[subject] == "revoked":
		e.verdict = "revoked"
	case b.turnedAway[subject]:
		e.verdict = "refused"
	case anyTab(func(*tab) bool { return true }):
		e.verdict = "not_subscribed"
	}
	b.t.Log("publish", *e)
	b.events = append(b.events, e)
	b.check(e)
}

func (b *biography) step() {
	subject := fmt.Sprint(b.identity, "-", b.random.IntN(5)%3)
	switch n := b.random.IntN(20); {
	case n < 5:
		b.open(subject)
	case n < 7:
		b.changeAccess(subject, "grant", "granted")
	case n < 8:
		b.changeAccess(subject, "revoke", "revoked")
	case n < 11 && len(b.tabs) > 0:
		i := b.random.IntN(len(b.tabs))
		b.t.Log("close", b.tabs[i].subject)
		b.tabs[i].Close()
		b.tabs = slices.Delete(b.tabs, i, i+1)
	case n < 13 && len(b.tabs) > 0:
		tab := oneOf(b.random, b.tabs)
		b.t.Log("drop", tab.subject)
		tab.dropped.Store(true)
	default:
		b.publish(subject)
		return
	}
	b.settle()
}

func TestEveryVerdictOnARandomHistoryIsTrue(t *testing.T) {
	t.Parallel()
	_, first, second := startTwo(t, accessSettings(accessJWT))
	var mu sync.Mutex
	var histories sync.WaitGroup
	seen := map[string]int{}
	for seed := range uint64(6) {
		// These mostly wait, so they do not queue for the slots of parallel tests.
		histories.Go(func() {
			t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
				b := &biography{
					t: t, random: rand.New(rand.NewPCG(seed, 1)), bridges: []*rig.Bridge{first, second},
					identity: fmt.Sprint("user", seed), access: map[string]string{}, turnedAway: map[string]bool{},
				}
				for subject := range 2 {
					b.changeAccess(fmt.Sprint(b.identity, "-", subject), "grant", "granted")
				}
				for range 40 {
					b.step()
				}
				for _, tab := range b.tabs {
					tab.Close()
				}
				b.tabs = nil
				b.settle()
				for _, e := range b.events {
					b.check(e)
					mu.Lock()
					seen[e.verdict]++
					mu.Unlock()
				}
			})
		})
	}
	histories.Wait()
	if t.Log(seen); len(seen) != 6 {
		t.Error("the histories do not reach all six verdicts")
	}
}

func TestALaterPongConfirmsAnEvent(t *testing.T) {
	t.Parallel()
	_, serving, asked := startTwo(t, accessSettings(accessJWT))
	s := serving.DialKiosk("topic=news", grantedTo("ann")...)
	s.Expect("welcome", "subscribed")
	ann := asTab(s)
	ann.dropped.Store(true)
	id := serving.Publish("news", accessEvent)
	wantVerdict(t, asked, "ann", "news", id, "unconfirmed", "has not answered")
	// A pong that answers no ping shows nothing.
	orPanic(0, s.Conn.WriteControl(websocket.PongMessage, nil, time.Time{}))
	wantVerdict(t, asked, "ann", "news", id, "unconfirmed")
	ann.dropped.Store(false)
	wantVerdict(t, asked, "ann", "news", id, "sent", "has answered")
}

func TestARevokedIdentityStaysTheCauseAfterItIsLetBackIn(t *testing.T) {
	t.Parallel()
	_, serving, asked := startTwo(t, accessSettings(accessJWT))
	subscribedTo(serving, "news", grantedTo("ann")...).Close()
	awaitClosed(t, asked, "ann")
	before := serving.Publish("news", accessEvent)
	administer(t, asked, "revoke", "ann", "", "")
	during := serving.Publish("news", accessEvent)
	again := subscribedTo(serving, "news", asBearer(tokenOf("ann", members{"iat": time.Now().Unix() + 2}))...)
	again.Close()
	awaitConnections(t, asked, "identity=ann", "ann to leave", func(p support.Page) bool { return len(p.Connections) == 0 })
	wantVerdict(t, asked, "ann", "news", before, "offline", "connection_lost")
	wantVerdict(t, asked, "ann", "news", during, "revoked", "identity was revoked")
	wantVerdict(t, asked, "ann", "news", serving.Publish("news", accessEvent), "offline")
}

func TestAVerdictIsUnknownWhereMemoryEnds(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	first := rig.StartBridge(t, server.URL, accessSettings(accessJWT))
	old := first.Publish("news", accessEvent)
	first.Stop()
	b := rig.StartBridge(t, server.URL, accessSettings(accessJWT))
	wantVerdict(t, b, "ann", "news", old, "unknown", "remember only")

	visit := func(query string) {
		subscribedTo(b, query, grantedTo("ann")...).Close()
		b.WaitMetric("jetbridge_connections", 0)
	}
	ann := subscribedTo(b, "mail", grantedTo("ann")...)
	id := b.Publish("news", accessEvent)
	ann.Close()
	for range 21 {
		visit("news&observer=1")
	}
	wantVerdict(t, b, "ann", "news", id, "not_subscribed", `"mail"`)
	for range 20 {
		visit("mail")
	}
	wantVerdict(t, b, "ann", "news", id, "unknown", "have forgotten")
	wantVerdict(t, b, "ann", "news", b.Publish("news", accessEvent), "offline")
}

func TestALossIsNeverSent(t *testing.T) {
	t.Parallel()
	_, serving, asked := startTwo(t, accessSettings(accessJWT))
	asTab(subscribedTo(serving, "news", grantedTo("ann")...))
	declared := serving.Publish("news.1", "", "Jetbridge-Lost", "the row is too large")
	invalid := serving.Publish("news.1", `{"type":"story"}`)
	note := serving.Publish("news", "", "Jetbridge-Source", "a note")
	// Ann has confirmed an id above them all.
	wantVerdict(t, asked, "ann", "news", serving.Publish("news.1", accessEvent), "sent")
	wantVerdict(t, asked, "ann", "news", declared, "lost", "the row is too large", "told truncated")
	wantVerdict(t, asked, "ann", "news", invalid, "rejected", "told truncated")
	wantVerdict(t, asked, "ann", "news", note, "no_such_event", "mark")
}

func TestARevocationThatIsDatedAheadAppliesFromWhenItWasMade(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", accessSettings(accessJWT))
	subscribedTo(b, "news", asBearer(tokenOf("ann", members{"iat": time.Now().Unix() + 20}))...).Close()
	awaitClosed(t, b, "ann")
	administer(t, b, "revoke", "ann", "orders", "1")
	during := b.Publish("orders.1", accessEvent)
	administer(t, b, "grant", "ann", "orders", "1")
	wantVerdict(t, b, "ann", "orders", during, "revoked")
	wantVerdict(t, b, "ann", "orders", b.Publish("orders.1", accessEvent), "offline")
}
