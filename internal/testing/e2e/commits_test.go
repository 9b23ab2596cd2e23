package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const twoTopics = `auth: {anonymous: true}
topics: [{name: issues, reach: published}, {name: comments, reach: published}]`

func kioskIdentifier(topic string, since uint64) string {
	return fmt.Sprintf(`{"channel":"KioskEvents","topic":%q,"since":%d}`, topic, since)
}

// readCommits reads until a commit at an id. It fails unless the events come in id order,
// and each commit follows exactly those up to its cursor, at a multiple of size.
func readCommits(t *testing.T, next func() rig.Frame, after, through, size uint64) {
	t.Helper()
	for caughtUp := 0; ; {
		switch f := next(); {
		case f.Type == "caught_up":
			caughtUp++
		case f.Type == "event":
			if after++; f.ID != after {
				t.Fatalf("want event %d, got %.200s", after, f.Raw)
			}
		case f.Type == "commit" && caughtUp == 2:
			if f.Cursor != after || f.Cursor%size != 0 || f.Cursor > 0 && f.Proof == "" {
				t.Fatalf("after event %d came %s", after, f.Raw)
			}
			if f.Cursor == through {
				return
			}
		}
	}
}

func TestCommitsFallBetweenTransactionsAndTopicsStayInOrder(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", twoTopics+"\nlimits: {cache_bytes: 256KiB}")
	const size, transactions = 300, 8 // A transaction is larger than a page of the follower, and than a write.
	var batch []string
	for i := range size {
		batch = append(batch, []string{"issues", "comments"}[i%2], rig.Insert("k", `"`+strings.Repeat("x", 500)+`"`))
	}
	subscribe := func() (*rig.Socket, *rig.EventSource) {
		s := b.DialKiosk("commits=1")
		first, _ := json.Marshal(map[string]any{"command": "subscribe", "identifier": kioskIdentifier("comments", 0), "more": true})
		s.Send(string(first))
		s.Send(rig.Command("subscribe", kioskIdentifier("issues", 0)))
		body, _ := json.Marshal([]string{kioskIdentifier("comments", 0), kioskIdentifier("issues", 0)})
		return s, b.Listen("commits=1", string(body))
	}
	check := func(s *rig.Socket, source *rig.EventSource) {
		readCommits(t, s.Next, 0, size*transactions, size)
		readCommits(t, func() rig.Frame {
			f, err := source.Read(rig.Patience)
			if err != nil {
				t.Fatal(err)
			}
			return f
		}, 0, size*transactions, size)
	}
	s, source := subscribe()
	b.WaitMetric("jetbridge_subscriptions", 4)
	for range transactions {
		b.Producer().PublishBatch(batch...)
	}
	check(s, source)
	check(subscribe())
}

func TestACommitCanBeAskedFor(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", twoTopics)
	s := b.DialKiosk("commits=1&topic=issues")
	s.Expect("welcome", "subscribed", "confirm_subscription", "caught_up", "commit")
	s.Send(`{"command":"commit","cursor":1}`)
	b.Publish("comments", rig.Insert("k", "1"))
	if f := s.Expect("commit"); f.Cursor != 1 {
		t.Errorf("got %s", f.Raw)
	}
	s.Subscribe(`"topic":"missing"`)
	if f := s.Expect("reject_subscription"); !strings.Contains(f.Raw, `"code":"unknown_topic"`) {
		t.Errorf("got %s", f.Raw)
	}
}

func TestABatchWhoseEndWasRemovedHoldsNothingUp(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, rig.StartNATS(t).URL, twoTopics)
	last := b.Producer().PublishBatch("issues", rig.Insert("k", "1"), "comments", rig.Insert("k", "2"))
	stream, err := b.Producer().JS.Stream(t.Context(), "JETBRIDGE")
	if err != nil || stream.DeleteMsg(t.Context(), last) != nil {
		t.Fatal("could not delete the message", err)
	}
	b.Restart()
	s := b.Dial("topic=issues&since=0")
	s.ExpectTruncated()
	s.ExpectEvents(last - 1)
}
