package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/manual"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

const presenceSettings = `
auth: {anonymous: true, ` + accessJWT + `}
streams: [{name: LIVE}]
topics:
  - {name: news, reach: published}
  - {name: online, reach: published, presence: true, wildcards: true, stream: LIVE}
`

// waitPresent waits until the topic's state is complete and has exactly these entities, each as "subject identity info".
func waitPresent(t *testing.T, b *rig.Bridge, want ...string) {
	t.Helper()
	var got []string
	defer func() {
		if t.Failed() {
			t.Logf("present: %q", got)
		}
	}()
	rig.Eventually(t, fmt.Sprintf("the presence %q", want), func() bool {
		var state struct {
			Complete bool
			Events   []struct {
				Subject string
				Data    struct {
					Value struct {
						Identity string
						Info     json.RawMessage
					}
				}
			}
		}
		_ = json.Unmarshal([]byte(b.Get("/state/online").Body), &state)
		got = nil
		for _, e := range state.Events {
			got = append(got, fmt.Sprintf("%s %s %s", e.Subject, e.Data.Value.Identity, e.Data.Value.Info))
		}
		slices.Sort(got)
		return state.Complete && slices.Equal(got, want)
	})
}

func TestPresenceFollowsSubscriptionsButNotReconnects(t *testing.T) {
	t.Parallel()
	app := startCookieApp(t)
	b := rig.StartBridge(t, "", strings.Replace(presenceSettings, "anonymous: true", "anonymous: true, "+app.setting(), 1)+
		"api_keys: [{name: reader, key: a-key-that-may-only-read, may: [read]}]")
	b.Keyed("POST", "/publish/online/a", accessEvent).WantProblem(t, 422, "presence")

	watcher := subscribedTo(b, "online:a")
	subscribedTo(b, "online:a", asBearer("a-key-that-may-only-read")...)
	subscribedTo(b, "online", grantedTo("whole")...)
	subscribedTo(b, "online:*", grantedTo("pattern")...)
	ann := asBearer(tokenOf("ann", members{"info": members{"name": "Ann"}}))
	first := subscribedTo(b, "online:a", ann...)
	bob := b.Listen("topic=online:a", "", app.signIn(members{"identity": "bob", "info": []int{1}})...)
	subscribedTo(b, "online:b", asBearer(tokenOf("eve", members{"info": strings.Repeat("x", 1023)}))...)
	waitPresent(t, b, `a ann {"name":"Ann"}`, "a bob [1]", "b eve null")
	b.WaitLog("over 1024 bytes")
	watcher.Expect("event", "event")

	// Each socket is closed before the next one opens, while bob's grace runs out.
	left := time.Now()
	bob.Close()
	first.Conn.Close()
	reconnects := 200
	if suite.Long.On() {
		reconnects = 5000
	}
	for range reconnects {
		subscribedTo(b, "online:a", ann...).Conn.Close()
	}
	subscribedTo(b, "online:a", ann...)
	if f := watcher.Expect("event"); !strings.Contains(string(f.Data), `"delete"`) || time.Since(left) < 5*time.Second {
		t.Errorf("got %s after %v", f.Raw, time.Since(left))
	}
	waitPresent(t, b, `a ann {"name":"Ann"}`, "b eve null")
	var stream struct{ Head uint64 }
	if b.Get("/head?topic=online").Decode(t, &stream); stream.Head != 4 {
		t.Errorf("%d events were written for three arrivals and one departure", stream.Head)
	}
	b.WaitMetric("jetbridge_presence_entries", 2)

	subscribedTo(b, "online:a", asBearer(tokenOf("ann", members{"info": "away"}))...)
	waitPresent(t, b, `a ann "away"`, "b eve null")
}

func TestPresenceWorksWithTheManualsNATSPermissions(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t, "authorization { users: [{\nuser: bridge, password: "+natsSecret+"\n"+manual.Block(t, "docs/nats.md", "permissions {")+"}] }")
	b := rig.StartBridge(t, "nats://bridge:"+natsSecret+"@"+server.Address, "auth: {"+accessJWT+"}\ntopics: [{name: orders, reach: published, presence: true}]")
	subscribedTo(b, "orders:1", grantedTo("ann")...).Expect("event")
	if b.Stop(); strings.Contains(server.Log(), "Violation") {
		t.Error("presence needed a permission that the manual lacks")
	}
}

// keepReading has a socket answer pings, as a long test can outlast limits.pong_timeout.
// If the test fails, it logs when and why the socket ended, which the bridge does not.
func keepReading(t *testing.T, identity string, s *rig.Socket) *rig.Socket {
	ended := make(chan string, 1)
	go func() {
		err := s.Conn.SetReadDeadline(time.Time{})
		for err == nil {
			_, _, err = s.Conn.ReadMessage()
		}
		ended <- fmt.Sprintf("at %s: %v", time.Now().Format(time.TimeOnly), err)
	}()
	t.Cleanup(func() {
		if t.Failed() && len(ended) > 0 {
			t.Logf("a socket of %s ended %s", identity, <-ended)
		}
	})
	return s
}

func TestPresenceRecoversFromEachFault(t *testing.T) {
	suite.Long.Require(t)
	t.Parallel()
	nats := rig.StartNATS(t)
	a, b := rig.StartBridge(t, nats.URL, presenceSettings), rig.StartBridge(t, nats.URL, presenceSettings)
	within := func(limit time.Duration, fault string, cause func(), want ...string) {
		t.Helper()
		cause()
		began := time.Now()
		waitPresent(t, a, want...)
		if t.Logf("%s: %v", fault, time.Since(began)); time.Since(began) > limit {
			t.Errorf("%s took over %v", fault, limit)
		}
	}
	join := func(on *rig.Bridge, identity string) *rig.Socket {
		return keepReading(t, identity, subscribedTo(on, "online:r", grantedTo(identity)...))
	}
	const ann, bob, eve = "r ann null", "r bob null", "r eve null"
	join(a, "ann")
	join(b, "bob")
	leaver := join(b, "eve")
	waitPresent(t, a, ann, bob, eve)

	within(10*time.Second, "a close", func() { leaver.Conn.Close() }, ann, bob)
	within(30*time.Second, "a pause", b.Pause, ann)
	within(30*time.Second, "its end", b.Resume, ann, bob)

	// An outage longer than the silence that means "gone" writes only the departure in it.
	leaver = join(a, "eve")
	waitPresent(t, a, ann, bob, eve)
	writes := func() float64 {
		return a.Metric("jetbridge_presence_writes_total") + b.Metric("jetbridge_presence_writes_total")
	}
	before := writes()
	nats.Kill()
	leaver.Conn.Close()
	time.Sleep(15 * time.Second)
	within(30*time.Second, "an outage", nats.Start, ann, bob)
	time.Sleep(15 * time.Second)
	if n := writes() - before; n > 1 {
		t.Errorf("an outage cost %v writes", n)
	}

	within(45*time.Second, "a replaced stream", func() { orPanic(0, a.Producer().JS.DeleteStream(t.Context(), "LIVE")) }, ann, bob)
	within(30*time.Second, "a kill", b.Kill, ann)

	// In a deploy, bob moves to the other bridge after 4.5 s, and eve does not come back.
	b.Start()
	join(b, "bob")
	join(b, "eve")
	waitPresent(t, a, ann, bob, eve)
	within(5500*time.Millisecond, "the rest of a deploy", func() {
		began := time.Now()
		b.Stop()
		time.Sleep(time.Until(began.Add(4500 * time.Millisecond)))
		waitPresent(t, a, ann, bob, eve)
		join(a, "bob")
	}, ann, bob)
}
