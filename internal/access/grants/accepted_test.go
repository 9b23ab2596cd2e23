package grants

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
)

// admits reports whether a token that is presented now would get past the identity's revocation.
func (r *replica) admits(identity string, issuedAt int64) bool {
	return access.CheckRevoked(r.Store, access.Caller{Identity: identity, Credential: &access.Credential{IsToken: true, IssuedAt: issuedAt, Presented: time.Now()}}) == nil
}

func clockAt(unix int64) func(*Store) {
	return func(s *Store) { s.now = func() time.Time { return time.Unix(unix, 0) } }
}

func TestARevocationEndsAcceptedTokensWhateverTheClocksSay(t *testing.T) {
	t.Parallel()
	const now = 1_700_000_000
	for name, c := range map[string]struct{ issuedAt, revokingClock int64 }{
		"the issuer is ahead":           {now + 10, now},
		"the clock was stepped back":    {now, now - 3600},
		"both":                          {now + 30, now - 5},
		"a bridge started with no time": {now - 60, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := natstest.Start(t)
			// One revoking bridge has not polled since the token was accepted, and the other starts afterwards.
			accepting, running := start(t, server, clockAt(now)), start(t, server, clockAt(c.revokingClock))
			revokeOn := func(r *replica, identity string) {
				check(t, r.Revoke(t.Context(), identity, filter("", "")))
				accepting.settle()
				for _, each := range []*replica{r, accepting} {
					if each.admits(identity, c.issuedAt) || !each.admits(identity, c.issuedAt+1) {
						t.Errorf("%s: want the accepted token refused, and one of the next second admitted", identity)
					}
				}
				if warned := r.logs("a clock is wrong"); warned != (c.issuedAt-c.revokingClock > 60) || r.logs("ignoring") {
					t.Errorf("%s: warned of the clock: %t", identity, warned)
				}
			}
			check(t, accepting.Accept(t.Context(), "anna", c.issuedAt))
			revokeOn(running, "anna")
			check(t, accepting.Accept(t.Context(), "ben", c.issuedAt))
			revokeOn(start(t, server, clockAt(c.revokingClock)), "ben")
		})
	}
}

func TestATokenFromTheFutureDelaysNoOtherIdentity(t *testing.T) {
	t.Parallel()
	const now = 1_700_000_000
	a := start(t, natstest.Start(t), clockAt(now))
	check(t, a.Accept(t.Context(), "anna", now+30))
	check(t, a.Revoke(t.Context(), "ben", filter("", "")))
	if !a.admits("ben", now+1) {
		t.Error("ben must wait for anna's issuer")
	}
}

func TestACrowdOfTokensTakesFewWritesAndLowersNoWatermark(t *testing.T) {
	t.Parallel()
	const now, seconds = 1_700_000_000, 5
	server := natstest.Start(t)
	replicas := []*replica{start(t, server, clockAt(now)), start(t, server, clockAt(now))}
	var crowd sync.WaitGroup
	for i := range 500 {
		crowd.Go(func() {
			r, identity, issuedAt := replicas[i%2], strconv.Itoa(i), int64(now-i%seconds)
			if err := r.Accept(t.Context(), identity, issuedAt); err != nil || r.lastAccepted(identity).Unix() < issuedAt {
				t.Errorf("the token of %d is not covered: %v", issuedAt, err)
			}
		})
	}
	crowd.Wait()
	last := must(replicas[0].stream().GetLastMsgForSubject(t.Context(), "_JETBRIDGE.EVENTS.access.accepted"))
	if last.Sequence > seconds || string(last.Data) != `{"v":1,"op":"accepted","iat":1700000000}` {
		t.Errorf("write %d is %s", last.Sequence, last.Data)
	}
}

func TestWithoutRoomOnlyATokenFromTheFutureWaits(t *testing.T) {
	t.Parallel()
	const now = 1_700_000_000
	a := start(t, natstest.Start(t), clockAt(now), func(s *Store) { s.accessConfig.MaxMsgs = 1 })
	check(t, a.Revoke(t.Context(), "ben", filter("", "")))
	check(t, a.Accept(t.Context(), "anna", now))
	if err := a.Accept(t.Context(), "anna", now+1); err == nil || refusal.From(err).Code != refusal.Full {
		t.Errorf("got %v", err)
	}
}

// After the rollback, a revocation takes a sequence that the replica has already read, and the
// watermark that it read last is written again. The number of messages is the same.
func TestWatermarksHideNoRollback(t *testing.T) {
	t.Parallel()
	server, backup := natstest.Start(t), t.TempDir()
	a := start(t, server)
	check(t, a.Grant(t.Context(), "anna", filter("orders", "")))
	check(t, a.Grant(t.Context(), "ben", filter("orders", "")))
	server.Stop()
	check(t, os.CopyFS(backup, os.DirFS(server.Dir())))
	server.Restart()
	a.settle()
	check(t, a.Accept(t.Context(), "cleo", 1))
	check(t, a.Accept(t.Context(), "cleo", 2))

	server.Stop()
	check(t, os.RemoveAll(server.Dir()))
	check(t, os.CopyFS(server.Dir(), os.DirFS(backup)))
	t.Run("elsewhere", func(t *testing.T) {
		other := start(t, natstest.Start(t, func(o *natsserver.Options) { o.StoreDir = server.Dir() }))
		check(t, other.Revoke(t.Context(), "anna", filter("orders", "")))
		check(t, other.Accept(t.Context(), "cleo", 3))
		check(t, other.Accept(t.Context(), "cleo", 4))
	})
	server.Restart()
	a.settle()
	a.want("anna", "orders", "", opRevoke)
}

// The fixture has a subject and a body on each line. Its second subject is anna's, by sha256sum.
func TestVersion1OfTheStoredWatermarks(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	writer := start(t, server)
	for line := range strings.Lines(string(must(os.ReadFile("testdata/watermarks-v1.txt")))) {
		subject, body, _ := strings.Cut(strings.TrimSpace(line), " ")
		must(writer.js.Publish(t.Context(), subject, []byte(body)))
	}
	a := start(t, server)
	if anna, ben := a.lastAccepted("anna").Unix(), a.lastAccepted("ben").Unix(); anna != 1700000020 || ben != 1700000000 {
		t.Errorf("got %d for anna, and %d for ben", anna, ben)
	}

	// This is how an operator undoes a clock that was far ahead.
	check(t, a.stream().Purge(t.Context(), jetstream.WithPurgeSubject("_JETBRIDGE.EVENTS.access.accepted")))
	if a.settle(); a.lastAccepted("ben").Unix() != 0 || a.logs("level=ERROR") {
		t.Errorf("after the purge, got %v", a.lastAccepted("ben"))
	}
}
