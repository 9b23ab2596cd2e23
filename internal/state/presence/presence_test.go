package presence

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

func TestAnEntryOutlastsItsLastSubscriptionByTheGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable(Limits{MaxBytes: 3 * (entryOverhead + 20), MaxPerIdentity: 2})
		l := table.newList([]string{"online"})
		room := func(name string) subject.Filter { return subject.Filter{Topic: "online", Subject: name} }
		join := func(identity, name string, accepted bool) {
			t.Helper()
			if why := table.Join(room(name), access.Caller{Identity: identity}); (why == nil) != accepted {
				t.Fatalf("%s in %s: got %v", identity, name, why)
			}
		}
		after := func(wait time.Duration, want int) {
			t.Helper()
			time.Sleep(wait)
			if got := table.takeChanges(l); len(got) != want {
				t.Fatalf("got the changes %+v, want %d", got, want)
			}
		}
		join("ann", "a", true)
		join("ann", "b", true)
		join("ann", "c", false) // the identity's limit
		join("bob", "a", true)
		if why := table.Join(room("a"), access.Caller{Identity: "eve"}); why == nil || why.Code != refusal.Full {
			t.Fatalf("at the limit on bytes, which passes, got %v", why)
		}
		join("bob", "a", true) // a second tab takes no room
		after(0, 3)

		table.Leave(room("a"), "bob")
		for range 10 {
			table.Leave(room("a"), "ann")
			after(5*time.Second, 0)
			join("ann", "a", true)
		}
		table.Leave(room("a"), "ann")
		table.Leave(room("b"), "ann")
		table.Leave(room("a"), "bob")
		after(10*time.Second-2*expireEvery, 3)
		if got := table.Stats(); got != (Stats{}) || len(table.byIdentity)+len(l.entries)+len(l.leftAt) != 0 {
			t.Errorf("left behind: %+v", got)
		}
	})
}
