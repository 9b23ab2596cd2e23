package bridge_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/testing/memlog"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestARollbackLeavesNoRejectedMessageWhoseIDWasUsedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream := memlog.NewStream(1)
		var outage sync.RWMutex
		feed := run(t, &memlog.Log{Stream: stream, Network: func(ctx context.Context, _ string) memlog.Choice {
			outage.RLock()
			defer outage.RUnlock()
			return memlog.Choice{PageIDs: 10, Err: ctx.Err()}
		}}, bridge.Options{}).Feed("")
		good, bad := event.Message{Subject: "a", Body: []byte(rig.Insert("k", "1"))}, event.Message{Subject: "a", Body: []byte("{")}
		stream.Publish(good, bad)
		eventually(t, "the rejection to be listed", func() bool { return len(feed.Rejected()) == 1 })

		outage.Lock()
		stream.RollBack(1)
		stream.Publish(good, bad, good)
		outage.Unlock()
		time.Sleep(time.Minute)
		search, err := feed.SearchRejected(t.Context(), 0)
		ok(t, err)
		if all := append(feed.Rejected(), search.Found...); len(all) != 1 || all[0].ID != 3 {
			t.Errorf("got %+v, want only the id 3", all)
		}
	})
}
