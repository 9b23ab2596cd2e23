package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const typedOrders = `auth: {anonymous: true}
topics: [{name: orders, reach: published, types: {item: {type: integer}}}, {name: chat, reach: published}]`

func typedItem(value string) string {
	return `{"type":"item","key":"k","value":` + value + `,"headers":{"operation":"update"}}`
}

func historyIsTruncated(t *testing.T, b *rig.Bridge, path string) bool {
	t.Helper()
	var answer struct{ Truncated bool }
	b.Get("/history/"+path).Decode(t, &answer)
	return answer.Truncated
}

func TestALossIsToldToItsSubjectAlone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		subject, body string
		header        []string
		told          []string
	}{
		"a value of the wrong type":  {"orders.1", typedItem(`"seven"`), nil, []string{"orders:1", "orders"}},
		"a mistyped header":          {"orders.1", typedItem("7"), []string{"Jetbridge-Audiences", "ann"}, []string{"orders:1", "orders"}},
		"a declared loss":            {"orders.1", "", []string{"Jetbridge-Lost", "set aside"}, []string{"orders:1", "orders"}},
		"a loss of the whole topic":  {"orders", "", []string{"Jetbridge-Lost", "set aside"}, []string{"orders:1", "orders:2", "orders"}},
		"a loss for an audience":     {"orders.1", typedItem(`"seven"`), []string{"Jetbridge-Audience", "ann"}, nil},
		"a message that is not JSON": {"orders.1", "seven", nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := rig.StartBridge(t, "", typedOrders+"\nlimits: {cache_bytes: 1KiB}")
			targets := []string{"orders:1", "orders:2", "orders", "chat"}
			var live []*rig.Socket
			for _, target := range targets {
				live = append(live, b.Dial("topic="+target))
				live[len(live)-1].Expect("subscribed")
			}
			b.Publish(c.subject, c.body, c.header...)
			b.Producer().PublishMany("chat.filler", rig.Insert("k", "1"), 20) // The replay then reads by subject.
			b.Publish("orders.1", typedItem("1"))
			b.Publish("orders.2", typedItem("2"))
			for i, target := range targets {
				want := strings.Contains(" "+strings.Join(c.told, " ")+" ", " "+target+" ")
				replay := b.Dial("since=0&topic=" + target)
				if replay.Expect("subscribed").Truncated {
					t.Errorf("%s: the first notice says truncated", target)
				}
				for how, s := range map[string]*rig.Socket{"live": live[i], "replay": replay} {
					if f := s.Next(); f.Truncated != want {
						t.Errorf("%s, %s: got %s", target, how, f.Raw)
					}
				}
				path := strings.Replace(target, ":", "/", 1)
				if historyIsTruncated(t, b, path+"?since=0") != want || historyIsTruncated(t, b, path) != want || historyIsTruncated(t, b, path+"?since=1") {
					t.Errorf("%s: /history does not say truncated: %t for that range alone", target, want)
				}
			}
		})
	}
}

func TestANarrowedSchemaHidesNoEventFromAReplay(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", strings.Replace(typedOrders, "integer", "number", 1))
	b.Publish("orders.1", typedItem("1.5"))
	last := b.Publish("orders.1", typedItem("2"))
	b.WriteFile("jetbridge.yaml", typedOrders)
	b.Restart()
	s := b.Dial("topic=orders:1&since=0")
	s.Expect("subscribed")
	s.ExpectTruncated()
	s.ExpectEvents(last)
}

func TestARunOfLossesCostsAboutANoticeASecond(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", typedOrders)
	s := b.Dial("topic=orders:1")
	s.Expect("subscribed")
	began, lastLoss := time.Now(), uint64(0)
	for range 200 {
		lastLoss = b.Publish("orders.1", typedItem("null"))
	}
	b.Publish("orders.1", typedItem("1"))
	notices, head := 0, uint64(0)
	for f := s.Next(); f.Type != "event"; f = s.Next() {
		notices, head = notices+1, f.Head
	}
	if most := 1 + int(time.Since(began).Seconds()); notices > most || head < lastLoss {
		t.Errorf("got %d notices, the last up to %d; want at most %d, up to %d", notices, head, most, lastLoss)
	}
}

func TestAnUnknownHeaderNamesTheNearestKnownOne(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", typedOrders)
	b.Keyed("POST", "/publish/orders/1", typedItem("1"), "Jetbridge-Audiences", "ann").
		WantProblem(t, http.StatusUnprocessableEntity, "Jetbridge-Audiences", "did you mean Jetbridge-Audience?")
}

func TestACursorFromBeforeARestoreIsTruncated(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders)
	publish := func(n int) uint64 { return b.Producer().PublishMany("orders", rig.Insert("k", "1"), n) }
	data, backup := b.Dir+"/jetbridge-data", b.Dir+"/backup"
	// positions returns the id of an EventSource and the cursor of /head, with its proof.
	positions := func(id uint64) (string, string) {
		s := b.Listen(fmt.Sprint("topic=orders&since=", id-1), "")
		defer s.Close()
		s.Expect("subscribed", "event")
		var head struct{ Epoch, Proof string }
		b.Get("/head?proof=").Decode(t, &head)
		return s.LastID, fmt.Sprintf("since=%d&epoch=%s&proof=%s", id, head.Epoch, head.Proof)
	}

	keptID, kept := positions(publish(3))
	b.Stop()
	if err := os.CopyFS(backup, os.DirFS(data)); err != nil {
		t.Fatal(err)
	}
	b.Start()
	lostID, lost := positions(publish(2))
	b.Stop()
	if err := os.RemoveAll(data); err != nil || os.Rename(backup, data) != nil {
		t.Fatal("could not restore the copy", err)
	}
	b.Start()
	publish(4)

	check := func() {
		t.Helper()
		for want, at := range map[bool][2]string{false: {keptID, kept}, true: {lostID, lost}} {
			source := b.Listen("topic=orders", "", "Last-Event-ID", at[0]).Expect("subscribed")
			socket := b.Dial("topic=orders&" + at[1]).Expect("subscribed")
			if history := historyIsTruncated(t, b, "orders?"+at[1]); source.Truncated != want || socket.Truncated != want || history != want {
				t.Errorf("from %v: an EventSource got %s, a socket %s, and /history truncated: %t", at, source.Raw, socket.Raw, history)
			}
		}
	}
	check()
	// A bridge that never followed those messages has to ask the stream.
	publish(1001)
	b.Restart()
	check()
	b.Dial("topic=orders&since=1&proof=yesterday").ExpectClose(4400, "proof")
}

// Kiosk's specification has its listener record head at once, and then the id of each event.
func TestKiosksListenerLosesNothingWhereverItsReplayIsCut(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders)
	const events = 21
	b.Producer().PublishMany("orders", rig.Insert("k", "1"), events)
	for cut := range events + 2 {
		var cursor, got uint64
		for frames := cut; got < events; frames = events + 2 {
			s := b.DialKiosk(fmt.Sprint("topic=orders&since=", cursor))
			s.Expect("welcome")
			for ; frames > 0 && got < events; frames-- {
				switch f := s.Next(); {
				case f.Type == "subscribed" && (f.Truncated || f.Head > got):
					t.Fatalf("cut after %d frames, with %d events: got %s", cut, got, f.Raw)
				case f.Type == "subscribed":
					cursor = f.Head
				case f.Type == "event":
					if got++; f.ID != got {
						t.Fatalf("cut after %d frames: want event %d, got %s", cut, got, f.Raw)
					}
					cursor = f.ID
				}
			}
			s.Close()
		}
	}
}

func TestAMistypedAudienceIsToldOnAPrincipalTopic(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", accessSettings(accessJWT))
	s := subscribedTo(b, "mail", grantedTo("ann")...)
	b.Publish("mail", accessEvent, "Jetbridge-Audiences", "ann")
	s.ExpectTruncated()
	s.ExpectEvents(b.Publish("mail", accessEvent, "Jetbridge-Audience", "ann"))
}

func TestAnArrayOfChangesOverNATSLeavesItsSubjectIncomplete(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", statefulOrders)
	s := b.Dial("topic=orders:1")
	s.Expect("subscribed")
	b.Publish("orders.1", "["+rig.Insert("a", "1")+","+rig.Insert("b", "1")+"]")
	s.ExpectTruncated()
	if readState(t, b, "orders/1").Complete || !readState(t, b, "orders/2").Complete {
		t.Error("the state of that subject, and of no other, must be incomplete")
	}
	b.Publish("orders.1", `{"headers":{"control":"reset"}}`)
	if !readState(t, b, "orders/1").Complete {
		t.Error("a reset did not end the loss")
	}
}
