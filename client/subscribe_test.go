package client_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jetbridge/jetbridge/client"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

var anyEvent = rig.Insert("k", "1")

// cutConn ends after so many bytes.
type cutConn struct {
	net.Conn
	rest io.Reader
}

func (c cutConn) Read(p []byte) (int, error) { return c.rest.Read(p) }

func TestEachEventComesOnceWhereverSocketsAreCut(t *testing.T) {
	t.Parallel()
	b := startBridge(t)
	random, sockets := rand.New(rand.NewPCG(1, 2)), new(atomic.Int64)
	var want []any
	for range 150 {
		subject := []string{"orders.1", "orders.2", "chat.a,b", "chat.a"}[random.IntN(4)]
		if id := b.Publish(subject, rig.Insert("k", `"`+strings.Repeat("x", random.IntN(20_000))+`"`)); subject != "chat.a" {
			want = append(want, id)
		}
	}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		sockets.Add(1)
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return cutConn{conn, io.LimitReader(conn, random.Int64N(250_000))}, err
	}
	c := connect(t, b.URL, client.Options{HTTPClient: &http.Client{Transport: &http.Transport{DialContext: dial}}})
	l := subscribe(t, c, client.Start, "orders", "orders:1", "chat:a,b")
	l.expect(want...)
	l.expect(b.Publish("orders.1", anyEvent))
	if sockets.Load() < 5 {
		t.Errorf("there were only %d sockets", sockets.Load())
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
	l := subscribe(t, c, head, "chat")
	l.expect("truncated", kept)
	b.Publish("chat", "", "Jetbridge-Lost", "a row was set aside")
	l.expect("truncated")
	l.expect(b.Publish("chat", anyEvent))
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

func TestASubscriptionTrustsWhatItsHTTPClientTrusts(t *testing.T) {
	t.Parallel()
	b := startBridge(t)
	proxy := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: b.Address}))
	proxy.EnableHTTP2, proxy.TLS = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	proxy.StartTLS()
	t.Cleanup(proxy.Close)
	c := connect(t, proxy.URL+"/live", client.Options{HTTPClient: proxy.Client()})
	head, err := c.Head(t.Context(), "chat")
	if err != nil {
		t.Fatal(err)
	}
	// Package time cannot parse a leap second.
	subscribe(t, c, head, "chat").expect(b.Publish("chat", anyEvent, "Jetbridge-Occurred-At", "2016-12-31T23:59:60Z"))
}

func TestNothingIsYieldedOnceTheContextHasEnded(t *testing.T) {
	t.Parallel()
	b := startBridge(t)
	b.Producer().PublishMany("chat", anyEvent, 3)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var got []error
	for _, err := range connect(t, b.URL, client.Options{}).Subscribe(ctx, client.Subscription{Targets: []string{"chat"}, Since: client.Start}) {
		got = append(got, err)
		cancel()
	}
	if !slices.Equal(got, []error{nil, context.Canceled}) {
		t.Errorf("got %v", got)
	}
}
