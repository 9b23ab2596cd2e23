package publish

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

type outcome struct {
	Receipt
	err error
}

// sendAsGroup sends each body with its key, so that all are waiting when the first has its turn.
func (f *fixture) sendAsGroup(keys, bodies []string) []outcome {
	f.opts.MaxMessageBytes = 1 << 20
	outcomes := make([]outcome, len(bodies))
	members := make([]*member, len(bodies))
	for i, body := range bodies {
		msgs, err := f.prepare(Request{Topic: "orders", Key: keys[i], Body: []byte(body)})
		must(f.t, err)
		members[i] = &member{msg: msgs[0], done: make(chan struct{})}
	}
	f.group.waiting = slices.Clone(members[2:])
	f.storeGroup(f.t.Context(), members[0], members[1])
	for i, m := range members {
		if outcomes[i] = (outcome{m.receipt, m.err}); m.err == errStoreAlone { //nolint:errorlint // It is never wrapped.
			outcomes[i].Receipt, outcomes[i].err = f.send(keys[i], bodies[i])
		}
	}
	return outcomes
}

func TestConcurrentPublishesShareABatchAndEachGetsItsOwnID(t *testing.T) {
	f := start(t, jetstream.StreamConfig{AllowAtomicPublish: true})
	f.opts.MaxMessageBytes = 1 << 20
	const producers, each = 32, 20
	var crowd sync.WaitGroup
	ids := make([]uint64, producers*each)
	for p := range producers {
		crowd.Go(func() {
			for n := p * each; n < (p+1)*each; n++ {
				got, err := f.send(strconv.Itoa(n), strconv.Itoa(n))
				if err != nil || got.Duplicate || len(got.IDs) != 1 {
					t.Errorf("got %+v, %v", got, err)
					return
				}
				ids[n] = got.IDs[0]
			}
		})
	}
	crowd.Wait()
	grouped := 0
	for n, id := range ids {
		stored, err := f.stream.GetMsg(t.Context(), id)
		if must(t, err); string(stored.Data) != strconv.Itoa(n) {
			t.Fatalf("message %d was given the id of %s", n, stored.Data)
		}
		if stored.Header.Get(jetstreamext.BatchIDHeader) != "" {
			grouped++
			f.stores(strconv.Itoa(n), strconv.Itoa(n), true, id) // A retry finds it.
		}
	}
	if grouped == 0 || f.last() != producers*each {
		t.Errorf("%d messages were grouped, and %d stored", grouped, f.last())
	}
}

// NATS drops a message that the bridge may not publish, so a batch that it was to commit would get no answer.
func TestATopicJoinsNoGroupUntilAMessageHasBeenStoredToIt(t *testing.T) {
	f := start(t, jetstream.StreamConfig{AllowAtomicPublish: true})
	f.opts.MaxMessageBytes = 1 << 20
	f.group.requests.Store(minGroupMessages)
	f.group.turn <- struct{}{}
	for _, wantWait := range []bool{false, true} {
		sent := make(chan error)
		go func() {
			_, err := f.send("", "1")
			sent <- err
		}()
		waited := false
		for done := false; !done; {
			select {
			case err := <-sent:
				must(t, err)
				done = true
			case <-time.After(time.Millisecond):
				f.group.mu.Lock()
				waited = waited || len(f.group.waiting) > 0
				f.group.mu.Unlock()
			}
		}
		if waited != wantWait {
			t.Errorf("the message waited for a group: %v, want %v", waited, wantWait)
		}
	}
}

func TestOneMessageOfAGroupFailsAlone(t *testing.T) {
	f := start(t, jetstream.StreamConfig{AllowAtomicPublish: true, MaxMsgSize: 1000, MaxMsgs: 8, Discard: jetstream.DiscardNew})
	f.stores("old", "0", false, 1)
	large := strconv.Quote(fmt.Sprintf("%2000s", ""))
	for _, c := range []struct {
		keys, bodies []string
		want         string
	}{
		{[]string{"", "old", "old"}, []string{"1", "0", "9"}, "[2] [1]again invalid_request "},
		{[]string{"twice", "twice"}, []string{"2", "2"}, "[3] [3]again "},
		{[]string{"", "", ""}, []string{"3", large, "4"}, "[4] too_large [5] "},
		{[]string{"", ""}, []string{"5", "6"}, "[6] [7] "},
		{[]string{"", ""}, []string{"7", "8"}, "[8] unavailable "},
	} {
		got := ""
		for _, o := range f.sendAsGroup(c.keys, c.bodies) {
			switch {
			case o.err != nil:
				got += string(refusal.From(o.err).Code) + " "
			case o.Duplicate:
				got += fmt.Sprint(o.IDs, "again ")
			default:
				got += fmt.Sprint(o.IDs, " ")
			}
		}
		if got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestAMessageNearTheLimitDoesNotJoinAGroup(t *testing.T) {
	f := start(t, jetstream.StreamConfig{AllowAtomicPublish: true})
	f.opts.MaxMessageBytes = 1000
	for size, want := range map[int]bool{800: true, 990: false} {
		msgs, err := f.prepare(Request{Topic: "orders", Body: fmt.Appendf(nil, `"%*s"`, size, "")})
		_, infoErr := f.Publisher.stream.Info(t.Context())
		must(t, infoErr)
		if must(t, err); f.mayJoinGroup(t.Context(), msgs[0]) != want {
			t.Errorf("%d bytes: want %t", size, want)
		}
	}
}
