package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

const wildcardSettings = `
auth: {` + accessJWT + `}
limits: {cache_bytes: 1MiB}
topics:
  - {name: issues, reach: consented, state: true, wildcards: true}
  - {name: plain, reach: consented, state: true}
  - {name: inbox, owner: subject, state: true}
  - {name: marks, reach: published}
`

// subjectSet is the model of a filter: the subjects that it selects, among all those of up
// to four tokens. These are deeper than any filter, and have a token that no filter names.
type subjectSet []string

var everySubject = func() subjectSet {
	all := subjectSet{""}
	for i := 0; strings.Count(all[i], ".") < 3; i++ {
		for _, token := range []string{"a", "ab", "other"} {
			all = append(all, strings.TrimPrefix(all[i]+"."+token, "."))
		}
	}
	return all
}()

// matching uses NATS's own matcher.
func (s subjectSet) matching(filter string) subjectSet {
	return slices.DeleteFunc(slices.Clone(s), func(subject string) bool {
		return filter != "" && (subject == "" || !natsserver.SubjectsCollide(filter, subject))
	})
}

func (s subjectSet) coveredBy(filter string) bool { return len(s.matching(filter)) == len(s) }

// patternModel decides from the whole history of one identity.
type patternModel struct {
	inToken string
	// beforeToken counts the changes that are older than the token.
	beforeToken int
	history     []accessChange
}

type accessChange struct{ action, filter string }

func (m patternModel) allows(read string) bool {
	grantedSince := func(i int, s subjectSet) bool {
		return slices.ContainsFunc(m.history[i:], func(c accessChange) bool { return c.action == "grant" && s.coveredBy(c.filter) })
	}
	wanted := everySubject.matching(read)
	for i, c := range m.history {
		overlap := wanted.matching(c.filter)
		lifted := grantedSince(i, overlap) || i < m.beforeToken && overlap.coveredBy(m.inToken)
		if c.action == "revoke" && len(overlap) > 0 && !lifted {
			return false
		}
	}
	return wanted.coveredBy(m.inToken) || grantedSince(0, wanted)
}

func issuesTarget(filter string) string { return strings.TrimSuffix("issues:"+filter, ":") }

func idsAt(t *testing.T, b *rig.Bridge, path string, header []string) (ids []uint64, status int) {
	t.Helper()
	r := b.Get(path, header...)
	if r.Status == http.StatusOK {
		var answer struct{ Events []struct{ ID uint64 } }
		r.Decode(t, &answer)
		for _, e := range answer.Events {
			ids = append(ids, e.ID)
		}
	}
	return ids, r.Status
}

func TestWildcardAccessEqualsAModelOfSets(t *testing.T) {
	t.Parallel()
	seed, rounds := uint64(1), 20
	if suite.Long.On() {
		seed, rounds = rand.Uint64(), 100
	}
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	filters := []string{"", ">", "*", "*.>", "*.*", "a", "a.>", "a.*", "a.a", "a.ab", "*.ab", "ab.>", "ab.ab", "a.*.a", "*.a.>"}
	anyFilter := func() string { return filters[random.IntN(len(filters))] }
	b := rig.StartBridge(t, rig.StartNATS(t).URL, wildcardSettings)

	published := map[uint64]string{}
	var marks, latest []uint64
	publish := func() {
		latest = nil
		for _, subject := range []string{"", "a", "ab", "a.a", "a.ab", "ab.ab", "ab.a.a", "a.a.a"} {
			id := b.Publish(strings.TrimSuffix("issues."+subject, "."), accessEvent)
			published[id], latest = subject, append(latest, id)
		}
		marks = append(marks, b.Publish("marks.end", accessEvent))
	}
	selected := func(filter string, after uint64) (ids []uint64) {
		for id, subject := range published {
			if id > after && (subjectSet{subject}).coveredBy(filter) {
				ids = append(ids, id)
			}
		}
		slices.Sort(ids)
		return ids
	}
	// These push the first events out of the cache, so that NATS applies the pattern to them.
	publish()
	b.Producer().PublishMany("marks.padding", rig.Insert("k", `"`+strings.Repeat("x", 1000)+`"`), 1500)

	seen := map[string]int{}
	for round := range rounds {
		identity, model := fmt.Sprint("user", round), patternModel{inToken: anyFilter()}
		change := func(action string) {
			c := accessChange{action, anyFilter()}
			administer(t, b, c.action, identity, "issues", c.filter)
			model.history = append(model.history, c)
		}
		for range random.IntN(6) {
			change([]string{"grant", "grant", "revoke"}[random.IntN(3)])
		}

		issued := time.Now().Add(-time.Minute)
		if round%2 == 1 {
			// The last revocation comes after the sockets have presented the token, so it counts as newer all the same.
			issued, model.beforeToken = time.Now().Add(2*time.Second), len(model.history)
		}
		token := asBearer(tokenOf(identity, members{"grants": []string{issuesTarget(model.inToken)}, "iat": issued.Unix()}))

		open := map[string]*rig.Socket{}
		for _, read := range filters {
			what := fmt.Sprintf("reading %q with %+v", read, model)
			path, wantState, wantHistory, wantStatus := strings.TrimSuffix("issues/"+url.PathEscape(read), "/"), selected(read, latest[0]-1), selected(read, 0), http.StatusOK
			s := b.Dial("since=0&topic=marks:end,"+url.QueryEscape(issuesTarget(read)), token...)
			if !model.allows(read) {
				seen["refused"]++
				s.ExpectClose(4403)
				wantState, wantHistory, wantStatus = nil, nil, http.StatusForbidden
			} else {
				if slices.ContainsFunc(model.history, func(c accessChange) bool {
					return c.action == "revoke" && len(everySubject.matching(read).matching(c.filter)) > 0
				}) {
					seen["lifted"]++
				}
				if f := s.Expect("subscribed", "subscribed"); f.Subject != read || f.Truncated {
					t.Fatalf("%s: got %s", what, f.Raw)
				}
				s.ExpectEvents(slices.Sorted(slices.Values(slices.Concat(wantHistory, marks)))...)
				open[read] = s
			}
			for route, want := range map[string][]uint64{"/state/" + path: wantState, "/history/" + path + "?limit=1000": wantHistory} {
				if ids, status := idsAt(t, b, route, token); status != wantStatus || !slices.Equal(ids, want) {
					t.Fatalf("%s at %s: got %d %v, want %d %v", what, route, status, ids, wantStatus, want)
				}
			}
		}

		change("revoke")
		publish()
		for read, s := range open {
			if model.allows(read) {
				seen["kept"]++
				s.ExpectEvents(append(selected(read, latest[0]-1), marks[len(marks)-1])...)
			} else {
				seen["ended"]++
				wantWithdrawn(t, s)
			}
			s.Close()
		}
	}
	if t.Log(seen); len(seen) != 4 {
		t.Error("some outcome never occurred")
	}
}

func TestWildcardsAreLiteralWhereTheTopicHasNone(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, rig.StartNATS(t).URL, wildcardSettings)
	b.Publish("plain.a", accessEvent)
	b.Publish("inbox.a", accessEvent)
	for _, text := range []string{"*", ">"} {
		token := grantedTo(text, "plain:"+text, text, text+":a")
		b.Dial("topic=plain:a", token...).ExpectClose(4403)
		b.Dial("topic=plain:"+url.QueryEscape(text), token...).ExpectClose(4400, "wildcards: true")
		b.Get("/state/plain/"+url.PathEscape(text), token...).WantProblem(t, 422, "wildcards: true")
		for _, action := range []string{"grant", "revoke"} {
			b.Keyed("POST", "/admin/"+action, `{"identity":"anna","topic":"plain","subject":"`+text+`"}`).WantProblem(t, 422, "wildcards: true")
		}
		b.Keyed("POST", "/publish/issues/"+url.PathEscape(text), accessEvent).WantProblem(t, 422, "wildcard")

		// The identity is that text, and owns no other's subject.
		for _, route := range []string{"/state/inbox", "/history/inbox"} {
			if ids, status := idsAt(t, b, route, token); status != http.StatusOK || ids != nil {
				t.Errorf("%s as %q: got %d %v", route, text, status, ids)
			}
		}
		s := b.Dial("since=0&topic=inbox,marks:"+url.QueryEscape("end"+text), token...)
		s.Expect("subscribed", "subscribed")
		b.Publish("inbox.a", accessEvent)
		s.ExpectEvents(b.Publish("marks.end"+text, accessEvent))
	}
}

func TestSwitchingWildcardsOffKeepsRevocationsAndVoidsGrants(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	on := rig.StartBridge(t, server.URL, wildcardSettings)
	administer(t, on, "grant", "anna", "issues", "t1.>")
	administer(t, on, "grant", "ben", "issues", "")
	administer(t, on, "revoke", "ben", "issues", "t1.>")
	off := rig.StartBridge(t, server.URL, strings.Replace(wildcardSettings, ", wildcards: true", "", 1))
	for _, c := range []struct {
		identity, subject string
		on, off           int
	}{{"anna", "t1.p7", 200, 403}, {"ben", "t1.p7", 403, 403}, {"ben", "t2.p7", 200, 200}} {
		for b, want := range map[*rig.Bridge]int{on: c.on, off: c.off} {
			if r := b.Get("/state/issues/"+c.subject, grantedTo(c.identity)...); r.Status != want {
				t.Errorf("%+v: got %d, want %d", c, r.Status, want)
			}
		}
	}
}

func TestTheCallbackAndTheCommandsTakeAPattern(t *testing.T) {
	t.Parallel()
	app := startCookieApp(t)
	b := rig.StartBridge(t, rig.StartNATS(t).URL, strings.Replace(wildcardSettings, accessJWT, accessJWT+", "+app.setting(), 1))
	app.change(func() { app.allowed["anna issues:t1.>"] = true })
	anna := app.signIn(members{"identity": "anna"})
	s := subscribedTo(b, "issues:t1.%3E", anna...)
	b.Dial("topic=issues:%3E", anna...).ExpectClose(4403)
	b.Publish("issues.t10.p7", accessEvent)
	s.ExpectEvents(b.Publish("issues.t1.p7", accessEvent))

	run := func(args ...string) *rig.Process {
		p := rig.NewProcess(t, append([]string{rig.Binary(t)}, args...)...)
		p.Dir = b.Dir
		p.Launch()
		return p
	}
	if p := run("token", "--config", "jetbridge.yaml", "--sub", "ben", "--grant", "plain:t1.>"); p.Wait() == 0 || !strings.Contains(p.Log(), "wildcards: true") {
		t.Errorf("a pattern that grants nothing was signed: %s", p.Log())
	}
	token := run("token", "--config", "jetbridge.yaml", "--sub", "ben", "--grant", "issues:t1.>")
	token.Wait()
	tail := run("tail", "issues:t1.*", "--since", "0", "--url", b.URL, "--token", strings.TrimSpace(token.Output()))
	rig.Eventually(t, "tail to print the event", func() bool { return strings.Contains(tail.Output(), `"subject":"t1.p7"`) || !tail.Running() })
	if !tail.Running() || strings.Contains(tail.Output(), "t10") {
		t.Errorf("tail printed %s%s", tail.Output(), tail.Log())
	}
}
