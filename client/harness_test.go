package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jws"

	"github.com/jetbridge/jetbridge/client"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const (
	secret     = "the-secret-of-the-go-clients-tests"
	serviceKey = "the-key-of-the-go-clients-service"
)

func startBridge(t *testing.T) *rig.Bridge {
	t.Helper()
	return rig.StartBridge(t, "", `
base_path: /live
auth: {anonymous: true, jwt: {secret: `+secret+`}}
api_keys: [{name: service, key: `+serviceKey+`, may: [read, publish]}]
topics:
  - {name: orders, reach: published, state: true}
  - {name: chat, reach: published}
  - {name: shops, reach: consented}
  - {name: inbox, reach: principal}
`)
}

func connect(t *testing.T, address string, opts client.Options) *client.Client {
	t.Helper()
	opts.Logger = slog.New(slog.DiscardHandler)
	c, err := client.Connect(address, opts)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// jwt has the given claims, which are JSON members, and lasts for ttl.
func jwt(key string, ttl time.Duration, claims string) string {
	token, err := jws.Sign(fmt.Appendf(nil, `{"exp":%d,%s}`, time.Now().Add(ttl).Unix(), claims), jws.WithKey(jwa.HS256(), []byte(key)))
	if err != nil {
		panic(err)
	}
	return string(token)
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// loop is a running subscription. What it yields is an id, "truncated", or the code or text of an error.
type loop struct {
	t       *testing.T
	yielded chan string
}

func subscribe(t *testing.T, c *client.Client, since client.Cursor, targets ...string) loop {
	l := loop{t, make(chan string, 1000)}
	go func() {
		defer close(l.yielded)
		for e, err := range c.Subscribe(t.Context(), client.Subscription{Targets: targets, Since: since}) {
			switch {
			case err == nil:
				l.yielded <- fmt.Sprint(e.ID)
			case errors.Is(err, client.ErrTruncated):
				l.yielded <- "truncated"
			default:
				l.yielded <- codeOf(err)
			}
		}
	}()
	return l
}

func codeOf(err error) string {
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		return refusal.Code
	}
	return fmt.Sprint(err)
}

// ended is what expect reads once the loop is over.
const ended = ""

func (l loop) expect(want ...any) {
	l.t.Helper()
	for _, w := range want {
		select {
		case got := <-l.yielded:
			if got != fmt.Sprint(w) {
				l.t.Fatalf("got %q, want %q of %v", got, fmt.Sprint(w), want)
			}
		case <-time.After(30 * time.Second):
			l.t.Fatalf("got nothing, want %q of %v", fmt.Sprint(w), want)
		}
	}
}

func wantIDs(t *testing.T, events []client.Event, want ...uint64) {
	t.Helper()
	var got []uint64
	for _, e := range events {
		got = append(got, e.ID)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got the ids %v, want %v", got, want)
	}
}

// tokens returns a NewToken that gives these in turn, and then the last for ever.
func tokens(list ...string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) {
		token := list[0]
		if len(list) > 1 {
			list = list[1:]
		}
		return token, nil
	}
}
