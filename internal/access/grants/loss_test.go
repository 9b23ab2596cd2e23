package grants

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
)

// plant stores a record about anna as a replica with that clock would.
func (r *replica) plant(op, topic, subject string, at time.Time) {
	r.t.Helper()
	body := fmt.Appendf(nil, `{"v":1,"op":%q,"identity":"anna","topic":%q,"subject":%q,"at":%q}`, op, topic, subject, at.Format(time.RFC3339Nano))
	must(r.js.Publish(r.t.Context(), subjectIn(r.accessConfig, subjectTokenOf(access.Key{Identity: "anna", Filter: filter(topic, subject)})), body))
	r.settle()
}

func (r *replica) awaitWriteBack() {
	r.t.Helper()
	r.settle()
	eventually(r.t, "the write-back", func() bool {
		r.mu.RLock()
		defer r.mu.RUnlock()
		return len(slices.Collect(r.table.Unstored)) == 0
	})
}

func TestASlowClockDoesNotShortenARevocation(t *testing.T) {
	t.Parallel()
	a := start(t, natstest.Start(t))
	first := time.Now().Add(time.Hour)
	a.plant(opRevoke, "", "", first)
	check(t, a.Revoke(t.Context(), "anna", filter("", "")))
	if _, revoked := a.Lookup("anna", filter("", "")); len(revoked) != 1 || revoked[0].At.Before(first) {
		t.Errorf("tokens issued up to %v were void, and now: %v", first, revoked)
	}
}

func TestVanishedRevocationsAreWrittenBackAsTheyWere(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	a, b := start(t, server), start(t, server)
	check(t, a.Revoke(t.Context(), "ben", filter("", "")))
	a.plant(opRevoke, "orders", "", time.Now().Add(time.Hour))
	check(t, a.Grant(t.Context(), "anna", filter("orders", "42")))
	b.settle()
	_, before := a.Lookup("ben", filter("", ""))

	check(t, a.stream().Purge(t.Context(), jetstream.WithPurgeSequence(3)))
	for _, r := range []*replica{a, b} {
		r.awaitWriteBack()
		// A second announcement would end the subscriptions that were allowed since the first.
		r.wantHeard("ben//", "anna/orders/")
	}
	if _, after := a.Lookup("ben", filter("", "")); len(after) != 1 || after[0] != before[0] {
		t.Errorf("%v became %v", before, after)
	}
	if last := a.stream().CachedInfo().State.LastSeq; last != 5 {
		t.Errorf("want each written back once, but the stream ends at %d", last)
	}
	late := start(t, server)
	late.want("ben", "", "", opRevoke)
	late.want("anna", "orders", "7", opRevoke)
	late.want("anna", "orders", "42", opGrant)
	check(t, late.Grant(t.Context(), "anna", filter("orders", "7")))
	late.want("anna", "orders", "7", opGrant)
}

func TestALossDoesNotReviveALiftedRevocation(t *testing.T) {
	t.Parallel()
	a := start(t, natstest.Start(t))
	check(t, a.Revoke(t.Context(), "anna", filter("orders", "42")))
	check(t, a.Grant(t.Context(), "anna", filter("orders", "")))
	check(t, a.stream().Purge(t.Context()))
	a.settle()
	a.want("anna", "orders", "42", "nothing")
}

func TestAWriteBackNeverReplacesALaterGrant(t *testing.T) {
	t.Parallel()
	a := start(t, natstest.Start(t))
	behind := follower{Store: New(a.js, Options{Stream: "EVENTS", Logger: a.log}), listener: Listener{Revoked: func(string, subject.Filter) {}}}
	check(t, a.Revoke(t.Context(), "anna", filter("orders", "")))
	check(t, behind.catchUp(t.Context()))
	check(t, a.stream().Purge(t.Context()))
	a.awaitWriteBack()
	// It saw the empty stream, and nothing since.
	emptied := access.NewTable()
	emptied.CarryOver(behind.table)
	behind.table = emptied
	check(t, a.Grant(t.Context(), "anna", filter("orders", "")))
	behind.writeBack(t.Context())
	a.settle()
	a.want("anna", "orders", "", opGrant)
}

func TestAStreamThatWouldForgetIsRefused(t *testing.T) {
	t.Parallel()
	a := start(t, natstest.Start(t))
	for setting, spoil := range map[string]func(*jetstream.StreamConfig){
		"max_age":              func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
		"discard":              func(c *jetstream.StreamConfig) { c.Discard = jetstream.DiscardOld },
		"max_msgs_per_subject": func(c *jetstream.StreamConfig) { c.MaxMsgsPerSubject = 2 },
		"allow_direct":         func(c *jetstream.StreamConfig) { c.AllowDirect = false },
	} {
		spoilt := a.accessConfig
		spoil(&spoilt)
		must(a.js.UpdateStream(t.Context(), spoilt))
		if err := a.Sync(t.Context()); err == nil || !strings.Contains(err.Error(), setting) {
			t.Errorf("%s: got %v", setting, err)
		}
		must(a.js.UpdateStream(t.Context(), a.accessConfig))
		a.settle()
	}
}

func TestARefusedRevocationAppliesUntilALaterGrantLiftsIt(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	a, b := start(t, server, func(s *Store) { s.accessConfig.MaxMsgs = 1 }), start(t, server)
	check(t, b.Grant(t.Context(), "anna", filter("orders", "")))
	for _, subject := range []string{"42", "42", "43"} {
		if a.Revoke(t.Context(), "anna", filter("orders", subject)) == nil {
			t.Fatal("a revocation that was not stored was acknowledged")
		}
		a.want("anna", "orders", subject, opRevoke)
	}
	eventually(t, "the announcements", func() bool { return b.Unstored()[causeStreamFull] == 2 })
	b.want("anna", "orders", "43", opRevoke)
	b.want("anna", "orders", "44", opGrant)

	check(t, b.Grant(t.Context(), "anna", filter("orders", "")))
	larger := a.stream().CachedInfo().Config
	larger.MaxMsgs = 20
	must(a.js.UpdateStream(t.Context(), larger))
	a.awaitWriteBack()
	start(t, server).want("anna", "orders", "42", opGrant)
}

func TestAnEarlierGrantThatIsReadLateDoesNotLiftAnUnstoredRevocation(t *testing.T) {
	t.Parallel()
	a := start(t, natstest.Start(t))
	unreadable := a.accessConfig
	unreadable.MaxAge = time.Hour
	must(a.js.UpdateStream(t.Context(), unreadable))
	eventually(t, "a poll to fail", func() bool { return a.Sync(t.Context()) != nil })

	key, granted := access.Key{Identity: "anna", Filter: filter("orders", "42")}, time.Now()
	must(a.js.Publish(t.Context(), subjectIn(a.accessConfig, subjectTokenOf(key)), must(encode(access.Record{Key: key, At: granted}))))
	a.notified(must(encode(access.Record{Key: key, Revokes: true, At: granted.Add(time.Second), Restored: true})))
	eventually(t, "the revocation to apply", func() bool { return a.says("anna", "orders", "42") == opRevoke })

	must(a.js.UpdateStream(t.Context(), a.accessConfig))
	a.settle()
	a.want("anna", "orders", "42", opRevoke)
}

func TestErasedGrantsGoQuietlyAndRevocationsStay(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	a, b := start(t, server), start(t, server)
	pattern := subject.Filter{Topic: "orders", Subject: "eu.>", Pattern: true}
	check(t, a.Revoke(t.Context(), "anna", filter("chat", "")))
	check(t, a.Grant(t.Context(), "ben", pattern))
	check(t, a.Grant(t.Context(), "anna", pattern))
	check(t, a.Grant(t.Context(), "anna", filter("orders", "42")))
	for range 2 {
		check(t, b.EraseGrants(t.Context(), "anna"))
	}
	for _, r := range []*replica{a, b, start(t, server)} {
		r.settle()
		r.want("anna", "orders", "eu.1", "nothing")
		r.want("anna", "orders", "42", "nothing")
		r.want("anna", "chat", "", opRevoke)
		r.want("ben", "orders", "eu.1", opGrant)
		if r.logs("ERROR") {
			t.Error("erasing was logged as an error")
		}
	}
	check(t, a.Grant(t.Context(), "anna", pattern))
	a.want("anna", "orders", "eu.1", opGrant)
}

func TestErasingASubjectTakesEveryonesGrantsOfIt(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	a, b := start(t, server), start(t, server)
	pattern := func(text string) subject.Filter { return subject.Filter{Topic: "orders", Subject: text, Pattern: true} }
	for identity, f := range map[string]subject.Filter{
		"one": filter("orders", "eu.1"), "same": pattern("eu.>"), "narrower": pattern("eu.*"),
		"wider": pattern("*.1"), "whole": filter("orders", ""), "beside": filter("orders", "us.1"), "chat": filter("chat", "eu.1"),
	} {
		check(t, a.Grant(t.Context(), identity, f))
	}
	check(t, a.Revoke(t.Context(), "revoked", filter("orders", "eu.1")))
	check(t, b.EraseSubjectGrants(t.Context(), pattern("eu.>")))
	for _, r := range []*replica{a, b, start(t, server)} {
		r.settle()
		for identity, want := range map[string]string{"one": "nothing", "same": "nothing", "narrower": "nothing", "wider": opGrant, "whole": opGrant, "revoked": opRevoke} {
			r.want(identity, "orders", "eu.1", want)
		}
		r.want("beside", "orders", "us.1", opGrant)
		r.want("chat", "chat", "eu.1", opGrant)
	}
	a.noted.Lock()
	defer a.noted.Unlock()
	if slices.Sort(a.ungranted); !slices.Equal(a.ungranted, []string{"narrower", "one", "same"}) {
		t.Errorf("the listener was told of %q", a.ungranted)
	}
	if slices.Sort(a.erased); !slices.Equal(a.erased, a.ungranted) {
		t.Errorf("the erased grants are said to be those of %q", a.erased)
	}
}

func TestAStoreThatMissedAGrantsRenewalStillLearnsOfItsErasure(t *testing.T) {
	t.Parallel()
	a := start(t, natstest.Start(t))
	key := access.Key{Identity: "anna", Filter: filter("orders", "42")}
	check(t, a.Grant(t.Context(), key.Identity, key.Filter))
	must(a.js.Publish(t.Context(), subjectIn(a.accessConfig, subjectTokenOf(key)), []byte(`{"v":1,"op":"erase","replaces":99}`)))
	a.settle()
	a.want("anna", "orders", "42", "nothing")
	a.noted.Lock()
	defer a.noted.Unlock()
	if !slices.Equal(a.erased, []string{"anna"}) {
		t.Errorf("the erased grants are said to be those of %q", a.erased)
	}
}
