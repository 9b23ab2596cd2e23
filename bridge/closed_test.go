package bridge

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/subject"
)

func closedAt(identity string, at time.Time, refused bool) *Connection {
	return &Connection{Identity: identity, Closed: at, Refused: refused, Why: errConnectionLost, Subscriptions: []SubscriptionRecord{{Filter: subject.Filter{Topic: "orders", Subject: "42"}}}}
}

func TestAClientInALoopDisplacesNoOther(t *testing.T) {
	var l closedList
	l.add(closedAt("ann", time.Now(), false))
	for range 20_000 {
		l.add(closedAt("", time.Now(), true))
		l.add(closedAt("ann", time.Now(), true))
		l.add(closedAt("bob", time.Now(), false))
	}
	if ann := l.of("ann"); len(ann) != 21 || ann[0].Refused || len(l.of("bob")) != 20 || l.anonymous.bytes > anonymousBytes {
		t.Errorf("%d entries of ann are left, and %d in all", len(ann), len(l.of("")))
	}
	if l.forget("ann"); len(l.of("ann")) != 0 || l.signedIn.Len() != 20 {
		t.Errorf("%d entries are left", l.signedIn.Len())
	}
}

func TestClosesAreForgottenByAgeAndSize(t *testing.T) {
	var l closedList
	if l.add(closedAt("ann", time.Now().Add(-25*time.Hour), false)); len(l.of("")) != 0 {
		t.Error("an old close is remembered")
	}
	for i := range 20_000 {
		l.add(closedAt(fmt.Sprint("user", i), time.Now(), false))
	}
	// The manual says about 10,000.
	if n := len(l.of("")); n < 9000 || n > 11_000 || len(l.byOwner) != n || len(l.of("user19999")) != 1 {
		t.Errorf("%d closes of %d owners are remembered", n, len(l.byOwner))
	}
}

func TestDebugLinesCostNothingAtAHigherLevel(t *testing.T) {
	b := &Bridge{debug: debugLog{logger: slog.Default()}}
	s, sub, c := &Session{feed: &Feed{bridge: b}}, &Subscription{}, closedAt("ann", time.Now(), false)
	if allocations := testing.AllocsPerRun(10, func() {
		s.logConnected()
		s.logSubscribed(sub, 1000)
		s.logTruncated(sub, 1000, "removed")
		s.logUnsubscribed(sub, errConnectionLost)
		b.logClosed(c)
	}); allocations != 0 || len(b.debug.lines) != 0 {
		t.Errorf("%v allocations, and %d lines", allocations, len(b.debug.lines))
	}
}
