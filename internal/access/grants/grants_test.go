package grants

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// replica is a running Store with what it has logged and announced.
type replica struct {
	*Store
	t *testing.T

	noted     sync.Mutex
	logged    strings.Builder
	revoked   []string
	ungranted []string
	erased    []string
	lost      atomic.Int32
}

func (r *replica) Write(line []byte) (int, error) {
	r.noted.Lock()
	defer r.noted.Unlock()
	return r.logged.Write(line)
}

func start(t *testing.T, server *natstest.Server, tune ...func(*Store)) *replica {
	t.Helper()
	r := &replica{t: t}
	onErase := func(k access.Key) {
		r.noted.Lock()
		defer r.noted.Unlock()
		r.erased = append(r.erased, k.Identity)
	}
	r.Store = New(must(jetstream.New(server.Connect(t))), Options{Stream: "EVENTS", OnErase: onErase, Logger: slog.New(slog.NewTextHandler(r, nil))})
	for _, f := range tune {
		f(r.Store)
	}
	var running sync.WaitGroup
	t.Cleanup(func() {
		if running.Wait(); t.Failed() {
			t.Log(r.logged.String())
		}
	})
	running.Go(func() {
		err := r.Run(t.Context(), Listener{
			Revoked: func(identity string, f subject.Filter) {
				r.noted.Lock()
				defer r.noted.Unlock()
				r.revoked = append(r.revoked, identity+"/"+f.Topic+"/"+f.Subject)
			},
			Ungranted: func(identity string) {
				r.noted.Lock()
				defer r.noted.Unlock()
				r.ungranted = append(r.ungranted, identity)
			},
			Lost: func(*refusal.Error) { r.lost.Add(1) },
		})
		if err != nil {
			t.Error(err)
		}
	})
	r.settle()
	return r
}

func filter(topic, subj string) subject.Filter { return subject.Filter{Topic: topic, Subject: subj} }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (r *replica) settle() {
	r.t.Helper()
	eventually(r.t, "the table", func() bool { return r.Sync(r.t.Context()) == nil })
}

func (r *replica) says(identity, topic, subject string) string {
	switch granted, revoked := r.Lookup(identity, filter(topic, subject)); {
	case len(revoked) > 0:
		return opRevoke
	case granted != nil:
		return opGrant
	}
	return "nothing"
}

func (r *replica) want(identity, topic, subject, want string) {
	r.t.Helper()
	if got := r.says(identity, topic, subject); got != want {
		r.t.Errorf("%q %s:%s: want %s, got %s", identity, topic, subject, want, got)
	}
}

func (r *replica) wantHeard(want ...string) {
	r.t.Helper()
	r.noted.Lock()
	defer r.noted.Unlock()
	if !slices.Equal(r.revoked, want) {
		r.t.Errorf("want the revocations %q announced, got %q", want, r.revoked)
	}
}

func (r *replica) logs(text string) bool {
	r.noted.Lock()
	defer r.noted.Unlock()
	return strings.Contains(r.logged.String(), text)
}

func (r *replica) stream() jetstream.Stream {
	return must(r.js.Stream(r.t.Context(), r.accessConfig.Name))
}

func TestAWriteIsInForceHereAtOnceAndElsewhereUnasked(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	a := start(t, server)
	deaf := start(t, server, func(s *Store) { s.notifySubject = "notifications.are.lost" })
	check(t, a.Grant(t.Context(), "anna", filter("orders", "")))
	a.want("anna", "orders", "42", opGrant)
	check(t, a.Revoke(t.Context(), "anna", filter("orders", "42")))
	a.wantHeard("anna/orders/42")
	a.want("anna", "orders", "", opRevoke)
	eventually(t, "the poll", func() bool { return deaf.says("anna", "orders", "42") == opRevoke })
	deaf.want("anna", "orders", "43", opGrant)

	server.Restart()
	a.settle()
	a.wantHeard("anna/orders/42")
	start(t, server).want("anna", "orders", "42", opRevoke)
	if a.logs("vanished") {
		t.Error("a plain restart was taken for a loss")
	}
}

func TestAnyTextIsAnIdentityOrASubject(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	a := start(t, server)
	identities := []string{"*", ">", "a.b", "a b", "a\r\nPUB x 0", "\x00", "é", "e\u0301", "auth0|1", strings.Repeat("\x01", 1024)}
	subject := strings.Repeat(`"`, subject.MaxBytes)
	for _, identity := range identities {
		a.want(identity, "orders", subject, "nothing")
		check(t, a.Grant(t.Context(), identity, filter("orders", subject)))
	}
	b := start(t, server)
	for _, identity := range identities {
		b.want(identity, "orders", subject, opGrant)
	}
}

// The expected subject was worked out apart from the code, with sha256sum.
func TestVersion1OfTheStoredFormat(t *testing.T) {
	t.Parallel()
	a := start(t, natstest.Start(t))
	const subject = "_JETBRIDGE.EVENTS.access.82117385ac28ada1b6c3e9e811507268d8c15d435a40c7a55943f5d812d0090c"
	const stored = `{"v":1,"op":"revoke","identity":"anna","topic":"orders","subject":"42","at":"2026-12-25T20:30:00.5Z"}`
	must(a.js.Publish(t.Context(), subject, []byte(stored)))
	must(a.js.Publish(t.Context(), "_JETBRIDGE.EVENTS.access.junk", []byte("junk")))
	must(a.js.Publish(t.Context(), "_JETBRIDGE.EVENTS.access.misfiled", []byte(strings.Replace(stored, "anna", "ben", 1))))
	a.settle()
	if _, revoked := a.Lookup("anna", filter("orders", "42")); len(revoked) != 1 || revoked[0].At.UnixMilli() != 1798230600500 {
		t.Fatalf("got %v", revoked)
	}
	if a.want("ben", "orders", "42", "nothing"); !a.logs("not a JSON record") || !a.logs("another record's subject") {
		t.Error("the junk was not logged")
	}

	check(t, a.Grant(t.Context(), "anna", filter("orders", "42")))
	if got := string(must(a.stream().GetLastMsgForSubject(t.Context(), subject)).Data); !strings.HasPrefix(got, `{"v":1,"op":"grant","identity":"anna","topic":"orders","subject":"42","at":"20`) {
		t.Errorf("got %s", got)
	}

	check(t, a.Grant(t.Context(), "anna", filter("orders", "")))
	const longAgo = `{"v":1,"op":"revoke","identity":"anna","topic":"orders","subject":"42","at":"2001-01-01T00:00:00Z"`
	for _, c := range [][2]string{{`,"restored":true}`, opGrant}, {`,"unknown":true}`, opRevoke}} {
		must(a.js.Publish(t.Context(), subject, []byte(longAgo+c[0])))
		a.settle()
		a.want("anna", "orders", "42", c[1])
	}

	must(a.js.Publish(t.Context(), subject, []byte(`{"v":3,"identity":["anna"]}`)))
	if err := a.Sync(t.Context()); !errors.Is(err, errNewerFormat) || a.AwaitCurrent(t.Context()) == nil {
		t.Errorf("a record of a later format may be a revocation, but got %v", err)
	}
}

func TestAFullStoreRefusesAndForgetsNothing(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	a := start(t, server, func(s *Store) { s.accessConfig.MaxMsgs = 10 })
	wantFull := func(err error) {
		t.Helper()
		if err == nil || refusal.From(err).Code != refusal.Full {
			t.Fatalf("want a full store, got %v", err)
		}
	}
	check(t, a.Revoke(t.Context(), "first", filter("", "")))
	for i := range 8 {
		check(t, a.Grant(t.Context(), "anna", filter("orders", strconv.Itoa(i))))
	}
	wantFull(a.Grant(t.Context(), "ben", filter("orders", "")))
	check(t, a.Revoke(t.Context(), "last", filter("", "")))
	wantFull(a.Revoke(t.Context(), "one too many", filter("", "")))
	check(t, a.Revoke(t.Context(), "anna", filter("orders", "0")))
	check(t, a.Grant(t.Context(), "anna", filter("orders", "0")))
	start(t, server).want("first", "", "", opRevoke)

	larger := a.stream().CachedInfo().Config
	larger.MaxMsgs = 20
	must(a.js.UpdateStream(t.Context(), larger))
	a.settle()
	check(t, a.Grant(t.Context(), "ben", filter("orders", "")))
}

func TestWhatVanishesIsLoggedAndRevocationsStillHold(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*testing.T, *natstest.Server, *replica){
		"deleted": func(t *testing.T, _ *natstest.Server, r *replica) {
			check(t, r.js.DeleteStream(t.Context(), r.accessConfig.Name))
		},
		"purged": func(t *testing.T, _ *natstest.Server, r *replica) { check(t, r.stream().Purge(t.Context())) },
		"holes": func(t *testing.T, _ *natstest.Server, r *replica) {
			check(t, r.stream().DeleteMsg(t.Context(), 1))
			check(t, r.stream().DeleteMsg(t.Context(), 2))
		},
		"back empty": func(t *testing.T, server *natstest.Server, _ *replica) {
			server.Stop()
			check(t, os.RemoveAll(server.Dir()))
			server.Restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := natstest.Start(t)
			a := start(t, server)
			check(t, a.Grant(t.Context(), "anna", filter("orders", "")))
			check(t, a.Revoke(t.Context(), "ben", filter("orders", "42")))
			check(t, a.Grant(t.Context(), "cleo", filter("orders", "")))
			lose(t, server, a)
			a.settle()
			a.want("anna", "orders", "", "nothing")
			a.want("ben", "orders", "42", opRevoke)
			for _, line := range []string{
				`level=ERROR msg="grants and revocations vanished`,
				`op=grant identity=anna topic=orders`, `op=revoke identity=ben topic=orders subject=42`,
			} {
				if !a.logs(line) {
					t.Errorf("the log lacks %s", line)
				}
			}
			a.awaitWriteBack()
			start(t, server).want("ben", "orders", "42", opRevoke)
			check(t, a.Grant(t.Context(), "ben", filter("orders", "")))
			a.want("ben", "orders", "42", opGrant)
		})
	}
}

// The restored stream has the same creation time, and is written to until it has the
// same last sequence number and count as the one that the replica knew.
func TestARollbackThatReusesSequenceNumbersIsNoticed(t *testing.T) {
	t.Parallel()
	server, backup := natstest.Start(t), t.TempDir()
	a := start(t, server)
	check(t, a.Grant(t.Context(), "anna", filter("orders", "")))
	server.Stop()
	check(t, os.CopyFS(backup, os.DirFS(server.Dir())))
	server.Restart()
	a.settle()
	check(t, a.Revoke(t.Context(), "anna", filter("orders", "42")))

	server.Stop()
	check(t, os.RemoveAll(server.Dir()))
	check(t, os.CopyFS(server.Dir(), os.DirFS(backup)))
	t.Run("elsewhere", func(t *testing.T) {
		other := natstest.Start(t, func(o *natsserver.Options) { o.StoreDir = server.Dir() })
		check(t, start(t, other).Revoke(t.Context(), "ben", filter("", "")))
	})
	server.Restart()
	a.settle()
	a.wantHeard("anna/orders/42", "ben//")
	a.want("anna", "orders", "42", opRevoke)
	a.want("anna", "orders", "43", opGrant)
	if !a.logs("op=revoke identity=anna") {
		t.Error("the lost revocation was not logged")
	}
}

func TestAnOutageRefusesNewCallersAndAtLastDismissesTheRest(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	const patience = 500 * time.Millisecond
	a := start(t, server, func(s *Store) { s.maxOutage = patience })
	before := time.Now()
	check(t, a.Grant(t.Context(), "anna", filter("orders", "")))
	earlier := a.lost.Load()
	server.Stop()
	eventually(t, "the outage to show", func() bool { return a.Ready() != nil })
	if a.AwaitCurrent(t.Context()) == nil || a.Grant(t.Context(), "ben", filter("orders", "")) == nil {
		t.Error("the store answered during an outage")
	}
	a.want("anna", "orders", "", opGrant)
	eventually(t, "the dismissal", func() bool { return a.lost.Load() > earlier })
	if took := time.Since(before); took < patience {
		t.Errorf("callers were dismissed after %v", took)
	}
	server.Restart()
	a.settle()
	check(t, a.AwaitCurrent(t.Context()))
	a.want("ben", "orders", "", "nothing")
}

func TestACheckFromBeforeAnOutageDoesNotCount(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	r := start(t, server)
	server.Stop()
	eventually(t, "the outage to be noticed", func() bool { return r.disconnectedAt.Load() != nil })
	r.confirmedAt.Store(new(r.disconnectedAt.Load().Add(-time.Millisecond)))
	if r.Current() {
		t.Error("the table is current during an outage")
	}
	server.Restart()
	eventually(t, "the table to be current", r.Current)
}

func TestAnotherOwnersStreamIsLeftAlone(t *testing.T) {
	t.Parallel()
	js := must(jetstream.New(natstest.Start(t).Connect(t)))
	must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "EVENTS_ACCESS", Subjects: []string{"doors.>"}}))
	f := follower{Store: New(js, Options{Stream: "EVENTS"})}
	if err := f.catchUp(t.Context()); err == nil || !strings.Contains(err.Error(), "stream.name") {
		t.Errorf("got %v", err)
	}
}

func TestReplicasThatWriteAtOnceAgree(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	replicas := []*replica{start(t, server), start(t, server)}
	var writers sync.WaitGroup
	for w := range 8 {
		writers.Go(func() {
			for i := range 40 {
				r := replicas[w%2]
				write := []func(context.Context, string, subject.Filter) error{r.Grant, r.Revoke}[(i/4+w/2)%2]
				if err := write(t.Context(), "anna", filter("orders", []string{"", "a", "b", "c"}[i%4])); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	fresh := start(t, server)
	for _, r := range replicas {
		r.settle()
		for _, subject := range []string{"", "a", "b", "c"} {
			r.want("anna", "orders", subject, fresh.says("anna", "orders", subject))
		}
		if r.logs("vanished") {
			t.Error("a replaced record was taken for a loss")
		}
	}
}

func TestALargeStoreLoadsWhole(t *testing.T) {
	t.Parallel()
	n := 2*batchSize + 1
	if suite.Long.On() {
		n = 200_000
	}
	server := natstest.Start(t)
	js := must(jetstream.New(server.Connect(t), jetstream.WithPublishAsyncMaxPending(n)))
	s := New(js, Options{Stream: "EVENTS"})
	must(s.ensure(t.Context(), s.accessConfig))
	for i := range n {
		k := access.Key{Identity: "user" + strconv.Itoa(i), Filter: filter("orders", "42")}
		must(js.PublishAsync(subjectIn(s.accessConfig, subjectTokenOf(k)),
			fmt.Appendf(nil, `{"v":1,"op":"grant","identity":%q,"topic":"orders","subject":"42","at":"2026-01-01T00:00:00Z"}`, k.Identity)))
		if i%batchSize == 0 {
			<-js.PublishAsyncComplete()
		}
	}
	<-js.PublishAsyncComplete()
	began := time.Now()
	a := start(t, server)
	t.Logf("loaded %d records in %v", n, time.Since(began))
	for i := range n {
		a.want("user"+strconv.Itoa(i), "orders", "42", opGrant)
	}
}

func TestAProofIsSpentOnceAcrossReplicasAndRestarts(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	small := func(s *Store) { s.proofsConfig.MaxMsgsPerSubject = 2 }
	replicas := []*replica{start(t, server, small), start(t, server, small)}
	var firsts atomic.Int32
	var racers sync.WaitGroup
	for i := range 8 {
		racers.Go(func() {
			if first, err := replicas[i%2].Spend(t.Context(), "anna", "one"); err != nil {
				t.Error(err)
			} else if first {
				firsts.Add(1)
			}
		})
	}
	if racers.Wait(); firsts.Load() != 1 {
		t.Errorf("the proof was accepted %d times", firsts.Load())
	}
	server.Restart()
	a := replicas[0]
	a.settle()
	if must(a.Spend(t.Context(), "anna", "one")) || !must(a.Spend(t.Context(), "anna", "two")) {
		t.Error("after a restart, want the old proof refused and a new one accepted")
	}
	if _, err := a.Spend(t.Context(), "anna", "three"); err == nil || refusal.From(err).Code != refusal.Full {
		t.Errorf("want anna's share full, got %v", err)
	}
	if !must(a.Spend(t.Context(), "ben", "four")) {
		t.Error("anna's share kept ben out")
	}
}
