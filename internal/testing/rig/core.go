package rig

import (
	"testing"

	"github.com/jetbridge/jetbridge/bridge"
)

// IdleBridge returns a bridge that is never run, for tests that need only its topics and
// its access rule. Without topics, it has the published topic news.
func IdleBridge(t testing.TB, opts bridge.Options) *bridge.Bridge {
	t.Helper()
	if opts.Topics == nil {
		opts.Topics = []bridge.Topic{{Name: "news", Reach: bridge.Published}}
	}
	b, err := bridge.New(struct{ bridge.Log }{}, opts)
	if err != nil {
		t.Fatal(err)
	}
	return b
}
