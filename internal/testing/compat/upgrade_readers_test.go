package compat

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// reader reads the topic from its start, and moves to the other bridge every few hundred events.
type reader struct {
	t   *testing.T
	mu  sync.Mutex
	got []event
}

// startReader uses the Kiosk framing for an odd number.
func startReader(t *testing.T, bridges [2]*rig.Bridge, number int) *reader {
	r, header := &reader{t: t}, bearer(t, "reader", `"orders"`)
	if number%2 == 1 {
		header = append(header, "Sec-WebSocket-Protocol", rig.Kiosk)
	}
	var head struct{ Epoch string }
	bridges[0].Get("/head", header[:2]...).Decode(t, &head)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for turn, cursor := number/2, uint64(0); t.Context().Err() == nil; turn++ {
			if s, err := bridges[turn%2].TryDial(fmt.Sprintf("topic=orders&ping=1&since=%d&epoch=%s", cursor, head.Epoch), header...); err == nil {
				cursor = r.read(s, cursor, 200+100*number)
				s.Close()
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
	return r
}

func (r *reader) read(s *rig.Socket, cursor uint64, count int) uint64 {
	for count > 0 && r.t.Context().Err() == nil {
		switch f, err := s.Read(2 * time.Second); {
		case err != nil || f.Type == "close":
			return cursor
		case f.Truncated:
			r.t.Errorf("after %d, a reader got %s", cursor, f.Raw)
		case f.Type == "event":
			r.mu.Lock()
			r.got = append(r.got, eventOf(f))
			r.mu.Unlock()
			cursor, count = f.ID, count-1
		}
	}
	return cursor
}

func (r *reader) expect(want []event) {
	rig.Eventually(r.t, "a reader to catch up", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		for i, e := range r.got {
			if i >= len(want) || e != want[i] {
				r.t.Fatalf("a reader's event %d is %.100v, want %.100v", i, e, want[min(i, len(want)):min(i+1, len(want))])
			}
		}
		return len(r.got) == len(want)
	})
}

// expectRevoked reads until the close, and allows no event that was stored over a second from now.
func expectRevoked(t *testing.T, s *rig.Socket, code int) {
	limit := time.Now().Add(time.Second)
	f := s.Next()
	for ; f.Type != "close"; f = s.Next() {
		if at, _ := time.Parse(time.RFC3339, f.OccurredAt); at.After(limit) {
			t.Fatalf("event %d came %v after its reader's revocation", f.ID, at.Sub(limit)+time.Second)
		}
	}
	if f.Code != code {
		t.Fatalf("want close %d, got %s", code, f.Raw)
	}
}

// page is testdata/page.mjs: one release's JavaScript client, with a subscription and a store.
type page struct {
	*rig.Process
	t *testing.T
}

// view is what a page prints. Delivered and State are digests.
type view struct {
	Events                          int
	Delivered, State, Phase, Errors string
}

func openPage(t *testing.T, client string, b *rig.Bridge, identity string, since uint64) *page {
	script := filepath.Join(rig.Root(t), "internal", "testing", "compat", "testdata", "page.mjs")
	p := &page{rig.NewProcess(t, "node", "--experimental-websocket", script, client, b.URL, secret, identity, fmt.Sprint(since)), t}
	p.Launch()
	return p
}

func (p *page) await(what string, holds func(view) bool) {
	var latest view
	defer func() {
		if p.t.Failed() {
			p.t.Logf("%q shows %+v", p.Args[3:5], latest)
		}
	}()
	rig.Eventually(p.t, "a page to show "+what, func() bool {
		lines := strings.Split(p.Output(), "\n")
		return len(lines) > 1 && json.Unmarshal([]byte(lines[len(lines)-2]), &latest) == nil && holds(latest)
	})
}

func (p *page) expect(want view) {
	p.await(fmt.Sprintf("%+v", want), func(v view) bool { return v == want })
}

func viewOf(events []event) view {
	var delivered, state strings.Builder
	for _, e := range events {
		fmt.Fprintln(&delivered, e.id, e.subject, e.data)
	}
	for _, e := range stateOf(events) {
		fmt.Fprintln(&state, e.id)
	}
	return view{Events: len(events), Delivered: digest(delivered.String()), State: digest(state.String()), Phase: "live"}
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
