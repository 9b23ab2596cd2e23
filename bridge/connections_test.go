package bridge_test

import (
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
)

func TestAConnectionThatClosesDuringAListingIsListedUnlessItsIdentityWasErased(t *testing.T) {
	t.Parallel()
	f := start(t, natstest.Start(t).Connect(t), bridge.Options{})
	ann, bob := open(t, f.bridge, access.Caller{Identity: "ann"}), open(t, f.bridge, access.Caller{Identity: "bob"})
	open(t, f.bridge, access.Caller{Identity: "newest"})
	f.bridge.Forget("ann")

	var closed []string
	for c := range f.bridge.Connections("", time.Time{}) {
		if c.Identity == "newest" {
			ann.Close()
			bob.Close()
		} else if !c.Closed.IsZero() {
			closed = append(closed, c.Identity)
		}
	}
	if len(closed) != 1 || closed[0] != "bob" {
		t.Errorf("the closed connections are those of %v, want bob's alone", closed)
	}
	if f.bridge.Forgotten("ann").IsZero() {
		t.Error("ann's past counts as complete")
	}
}
