package peers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/natstest"
)

func TestAskListsEveryBridgeAsAnsweredOrMissing(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	start := func(factor int) (_ *Exchange[int, int], stop func()) {
		e := NewExchange(server.Connect(t), "test", func(_ context.Context, n int) (int, error) {
			if factor == 0 {
				return 0, errors.New("it has no factor")
			}
			return n * factor, nil
		})
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() {
			if err := e.Run(ctx); err != nil {
				t.Error(err)
			}
		})
		stop = func() { cancel(); running.Wait() }
		t.Cleanup(stop)
		return e, stop
	}
	await := func(e *Exchange[int, int], want string) (all Answers[int]) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); ; {
			all, _ = e.Ask(t.Context(), 10)
			var got []string
			for _, a := range all.Answered {
				got = append(got, fmt.Sprint(a.Body))
			}
			for _, m := range all.Missing {
				got = append(got, m.Reason)
			}
			if slices.Sort(got); fmt.Sprint(got) == want {
				return all
			} else if time.Now().After(deadline) {
				t.Fatalf("got %v, want %s", got, want)
			}
		}
	}

	first, _ := start(1)
	_, stop := start(2)
	start(0)
	await(first, "[10 20 no_answer]")
	stop()
	await(first, "[10 no_answer stopped]")
	// This one never heard the stopped bridge itself.
	late, _ := start(3)
	if all := await(late, "[10 30 no_answer stopped]"); !all.CompleteFrom.Equal(first.Self().StartedAt) {
		t.Errorf("the lists are complete from %s, and the first bridge started at %s", all.CompleteFrom, first.Self().StartedAt)
	}
}

func TestAChannelWorksAgainAfterTheReconnectThatIsSignalled(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	channel, got := Channel[[]string]{server.Connect(t), "test"}, make(chan []string, 2)
	reconnects := Reconnects(t.Context(), channel.Conn)
	if err := channel.Listen(t.Context(), func(value []string) { got <- value }); err != nil || len(reconnects) > 0 {
		t.Fatal(err, len(reconnects))
	}
	server.Restart()
	<-reconnects
	if err := errors.Join(channel.Conn.Publish("test", nil), channel.Send([]string{"a"})); err != nil {
		t.Fatal(err)
	}
	if value := <-got; !slices.Equal(value, []string{"a"}) {
		t.Errorf("got %q", value)
	}
}
