package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetbridge/jetbridge/client"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

var anyEvent = rig.Insert("k", "1")

func TestEachEventComesOnceWhereverResponsesAreCut(t *testing.T) {
	t.Parallel()
	b := startBridge(t)
	random, cuts := rand.New(rand.NewPCG(1, 2)), new(atomic.Int64)
	var want []any
	for range 80 {
		subject := []string{"orders.1", "orders.2", "chat.a,b", "chat.a"}[random.IntN(4)]
		if id := b.Publish(subject, anyEvent); subject != "chat.a" {
			want = append(want, id)
		}
	}
	c := connect(t, b.URL, client.Options{HTTPClient: &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
		res, err := http.DefaultTransport.RoundTrip(r)
		if err == nil {
			cuts.Add(1)
			res.Body = struct {
				io.Reader
				io.Closer
			}{io.LimitReader(res.Body, random.Int64N(2500)), res.Body}
		}
		return res, err
	})}})
	l := subscribe(t, c, client.Start, "orders", "orders:1", "chat:a,b")
	l.expect(want...)
	l.expect(b.Publish("orders.1", anyEvent))
	if cuts.Load() < 5 {
		t.Errorf("only %d responses were cut", cuts.Load())
	}
}

func TestALossIsYieldedAndTheLoopGoesOn(t *testing.T) {
	t.Parallel()
	b := startBridge(t)
	c := connect(t, b.URL, client.Options{})
	head, err := c.Head(t.Context(), "chat")
	if err != nil {
		t.Fatal(err)
	}
	b.Publish("chat", anyEvent)
	stream, err := b.Producer().JS.Stream(t.Context(), "JETBRIDGE")
	if err != nil || stream.Purge(t.Context()) != nil {
		t.Fatal("the purge failed: ", err)
	}
	kept := b.Publish("chat", anyEvent)
	b.Restart() // Its cache would still have the purged event.
	l := subscribe(t, c, head.Cursor, "chat")
	l.expect("truncated", kept)
	b.Restart()
	l.expect(b.Publish("chat", anyEvent))
}

func TestACursorIsSavedOnlyOnceItsEventIsHandled(t *testing.T) {
	t.Parallel()
	b := startBridge(t)
	first, second := b.Publish("chat", anyEvent), b.Publish("chat", anyEvent)
	c, saved := connect(t, b.URL, client.Options{}), client.Start
	s := client.Subscription{Targets: []string{"chat"}, Since: saved, Save: func(cursor client.Cursor) error {
		saved = cursor
		return nil
	}}
	for e, err := range c.Subscribe(t.Context(), s) {
		if err != nil || saved.ID() >= e.ID || e.Cursor.ID() != e.ID {
			t.Fatalf("got %+v, %v with %s saved", e, err, saved)
		}
		if e.ID == second {
			break
		}
	}
	if saved.ID() != first {
		t.Errorf("%s is saved, want the id %d", saved, first)
	}
	subscribe(t, c, saved+"\r\n", "chat").expect(second)

	// It would be retried if the subscription itself had met it.
	failure := &client.Error{Status: 503}
	s.Since, s.Save = saved, func(client.Cursor) error { return failure }
	var last error
	for _, last = range c.Subscribe(t.Context(), s) {
	}
	if !errors.Is(last, failure) {
		t.Errorf("the loop ended with %v", last)
	}
}

func TestASubscriptionThatCannotWorkEnds(t *testing.T) {
	t.Parallel()
	b := startBridge(t)
	c := connect(t, b.URL, client.Options{})
	subscribe(t, c, "", "nothing").expect("unknown_topic", ended)
	subscribe(t, c, "", "chat:").expect("invalid_request", ended)
	subscribe(t, c, "", "shops").expect("forbidden", ended)
	subscribe(t, c, "").expect("the subscription has no targets", ended)
	subscribe(t, c, "42", "chat").expect(`"42" is not a cursor; for a bare id, use client.At`, ended)
	subscribe(t, connect(t, b.URL, client.Options{Token: "a\nb"}), "", "chat").expect("the token has a line break or another control character", ended)
}

// The transport stands in for a bridge, because minutes must pass.
func TestSilenceIsALostConnectionButASlowLoopIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var resumedAt []string
		c := connect(t, "http://127.0.0.1", client.Options{HTTPClient: &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
			resumedAt = append(resumedAt, r.Header.Get("Last-Event-ID"))
			body, w := io.Pipe()
			context.AfterFunc(r.Context(), func() { w.CloseWithError(r.Context().Err()) })
			go func(first int) {
				for id := first; id < first+2; id++ {
					fmt.Fprintf(w, "id: e:%d:p\n: from a proxy\ndata: {\"id\":%[1]d,\"occurred_at\":\"2016-12-31T23:59:60Z\"}\n\n", id)
				}
			}(2*len(resumedAt) - 1)
			return &http.Response{StatusCode: 200, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body}, nil
		})}})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var got []string
		for e, err := range c.Subscribe(ctx, client.Subscription{Targets: []string{"chat"}}) {
			got = append(got, fmt.Sprint(e.ID, " ", err))
			if time.Sleep(time.Hour); e.ID == 3 {
				cancel()
			}
		}
		if summary := strings.Join(append(got, resumedAt...), ", "); summary != "1 <nil>, 2 <nil>, 3 <nil>, 0 context canceled, , e:2:p" {
			t.Error(summary)
		}
	})
}
