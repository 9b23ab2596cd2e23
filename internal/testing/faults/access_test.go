package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/internal/access/auth"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const (
	// vaultTopic continues the list of topics in settings. Only members may read it.
	vaultTopic = "  - {name: vault, reach: consented, state: true}\n"
	jwtSecret  = "the-secret-that-signs-every-token-here"
)

var (
	vault = Filter{"vault", "a"}
	// requests are the ways to read that need no socket from before the revocation.
	requests = []Way{Replay, FromState, FromHistory}
)

// addMembers publishes to the vault, and signs in and revokes one member after another.
func (w *world) addMembers() {
	w.producing.Go(func() {
		for node := 0; pause(w.calm, 100*time.Millisecond); {
			w.publish(w.calm, &node, vault, "update", "k", 0, 1)
		}
	})
	for range 2 {
		rng := w.newRand()
		w.producing.Go(func() {
			for w.calm.Err() == nil {
				w.revokeOne(rng)
			}
		})
	}
}

// revokeOne has a new member read from every bridge, revokes it, and has it try again.
// It waits for none of these reads, as a paused bridge answers them only later.
func (w *world) revokeOne(rng *rand.Rand) {
	w.mu.Lock()
	m := &Member{Name: fmt.Sprint("member", len(w.members))}
	w.members = append(w.members, m)
	w.mu.Unlock()
	token, err := auth.Mint(auth.JWTOptions{Secret: jwtSecret}, auth.Claims{Identity: m.Name, Grants: []string{vault.String()}, TTL: time.Hour})
	if err != nil {
		w.t.Error(err)
	}
	read := func(b *replica, way Way, after time.Duration) {
		w.reading.Go(func() {
			if pause(w.open, after) {
				w.readAs(m, token, b, way)
			}
		})
	}
	for _, b := range w.bridges {
		read(b, Live, 0)
		read(b, pick(rng, requests), 0)
	}
	pause(w.calm, between(rng, time.Second, 4*time.Second))

	scope := pick(rng, []string{"", `,"topic":"vault"`, `,"topic":"vault","subject":"a"`})
	for !w.revoke(pick(rng, w.bridges), fmt.Sprintf(`{"identity":%q%s}`, m.Name, scope)) {
		if !pause(w.calm, 100*time.Millisecond) {
			return
		}
	}
	m.Revoked = now()
	for _, b := range w.bridges {
		for _, way := range requests {
			read(b, way, revocationTakes+between(rng, 200*time.Millisecond, 2*time.Second))
		}
	}
}

// revoke reports whether the bridge acknowledged. It soon gives up, so that the other bridge gets its turn.
func (w *world) revoke(b *replica, body string) bool {
	ctx, cancel := context.WithTimeout(w.calm, time.Second)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, "POST", b.URL+"/admin/revoke", strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+b.Key)
	req.Close = true
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return false
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusNoContent && res.StatusCode != http.StatusServiceUnavailable {
		w.t.Errorf("revoking %s got %s", body, res.Status)
	}
	return res.StatusCode == http.StatusNoContent
}

// readAs records what one socket or request gives a member.
func (w *world) readAs(m *Member, token string, b *replica, way Way) {
	r := Read{Way: way, Bridge: b.Address, Asked: now()}
	switch way {
	case Live:
		r.Events = w.listen(b, token, "")
	case Replay:
		r.Events = w.listen(b, token, fmt.Sprint("&since=", max(w.head(), 500)-500))
	case FromState:
		r.Events = fetchEvents(b, token, "/state/vault/a")
	case FromHistory:
		r.Events = fetchEvents(b, token, "/history/vault/a?limit=5")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	m.Reads = append(m.Reads, r)
}

// listen returns the ids that a socket gets until the bridge closes it, or the run ends.
func (w *world) listen(b *replica, token, query string) (ids []uint64) {
	dialer := websocket.Dialer{HandshakeTimeout: rig.Patience}
	conn, _, err := dialer.DialContext(w.open, "ws://"+b.Address+"/events?topic="+vault.String()+query, http.Header{"Authorization": {"Bearer " + token}})
	if err != nil {
		return nil
	}
	defer conn.Close()
	defer context.AfterFunc(w.open, func() { conn.Close() })()
	for {
		var f rig.Frame
		if conn.ReadJSON(&f) != nil {
			return ids
		}
		if f.Type == "" {
			ids = append(ids, f.ID)
		}
	}
}

// fetchEvents returns the ids in an answer, whatever its status.
func fetchEvents(b *replica, token, path string) (ids []uint64) {
	var answer struct{ Events []rig.Frame }
	if r, err := b.Try("GET", path, "", "Authorization", "Bearer "+token); err == nil && json.Unmarshal([]byte(r.Body), &answer) == nil {
		for _, e := range answer.Events {
			ids = append(ids, e.ID)
		}
	}
	return ids
}

// wantLeaksCaught adds a later event to a read of each way. That read must have had events,
// which shows that only the revocation kept later ones from the members.
func wantLeaksCaught(t *testing.T, h History) {
	for _, way := range append([]Way{Live}, requests...) {
		worked := func(r Read) bool { return r.Way == way && len(r.Events) > 0 }
		i := slices.IndexFunc(h.Members, func(m Member) bool { return m.Revoked != 0 && slices.ContainsFunc(m.Reads, worked) })
		if i < 0 {
			t.Errorf("the run is too blunt: no member got an event %s", way)
			continue
		}
		m := h.Members[i]
		late := slices.IndexFunc(h.Log, func(e *Message) bool { return vault.selects(e) && e.Sent > m.Revoked+revocationTakes })
		if late < 0 {
			t.Errorf("the run is too blunt: nothing was published after %s was revoked", m.Name)
			continue
		}
		m.Reads = append(slices.Clone(m.Reads), Read{Way: way, Events: []uint64{uint64(late)}})
		wantRule(t, History{Log: h.Log, Members: []Member{m}}, Revoked)
	}
}

// erase has a bridge that no fault holds erase a subject. A request to a harmed bridge
// might take effect at any later time.
func (w *world) erase(rng *rand.Rand) func() {
	b := w.bridges[(slices.Index(w.bridges, w.harmed)+1)%len(w.bridges)]
	w.complete()
	e := Erasure{Subject: pick(rng, subjects), Began: now()}
	var refusal string
	rig.Eventually(w.t, "the erasure to succeed", func() bool {
		r, err := b.Try("POST", "/admin/erase", fmt.Sprintf(`{"topic":%q,"subject":%q}`, e.Subject.Topic, e.Subject.Subject), "Authorization", "Bearer "+b.Key)
		if err == nil && r.Status != http.StatusNoContent && r.Status != http.StatusServiceUnavailable {
			w.t.Fatalf("erasing got %d %s", r.Status, r.Body)
		}
		if r.Status == http.StatusServiceUnavailable && r.Body != refusal {
			refusal = r.Body
			w.note("  erasing %v: %s", e.Subject, r.Body)
		}
		return r.Status == http.StatusNoContent
	})
	e.Acked = now()
	w.erasures = append(w.erasures, e)
	w.remove(Removal{Began: e.Began, Through: w.complete().LastSeq, Only: e.Subject})
	return nil
}

func TestCheckerJudgesRevocations(t *testing.T) {
	for revoked, want := range map[time.Duration]Rule{0: "", 3900 * time.Millisecond: Revoked, 4 * time.Second: ""} {
		h := sample()
		h.Log[10].Sent = 5 * time.Second
		h.Members = []Member{{Revoked: revoked, Reads: []Read{{Way: Live, Events: []uint64{9}}, {Way: FromState, Events: []uint64{10}}}}}
		wantRule(t, h, want)
	}
}

func TestCheckerJudgesErasures(t *testing.T) {
	b := Filter{"orders", "b"}
	for name, read := range map[string]func(*History){
		"a replay": func(h *History) {
			h.Subscriptions = []*Subscription{{Filters: []Filter{b}, Since: new(uint64(8)), Asked: seen, Steps: slices.Concat(subscribed(10), events(9))}}
		},
		"a page": func(h *History) {
			h.Pages = []Page{{Filter: b, Since: new(uint64(8)), Limit: 1, Asked: seen, Received: seen, Head: 10, Events: events(9)}}
		},
		"a state": func(h *History) {
			h.States = []State{{Filter: b, Asked: seen, Received: seen, Cursor: 10, Complete: true, Events: events(9)}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			for e, want := range map[Erasure]Rule{
				{b, 1100 * time.Millisecond, 1900 * time.Millisecond}:           Erased,
				{b, 1100 * time.Millisecond, 2 * time.Second}:                   "",
				{b, 900 * time.Millisecond, 1900 * time.Millisecond}:            "",
				{subjects[0], 1100 * time.Millisecond, 1900 * time.Millisecond}: "",
			} {
				h := sample()
				h.Erasures = []Erasure{e}
				read(&h)
				wantRule(t, h, want)
			}
		})
	}
}
