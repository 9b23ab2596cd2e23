package bridge_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/testing/memlog"
	"github.com/jetbridge/jetbridge/internal/wait"
)

// Once the holes are few enough to list again, a replica that still has their messages may answer.
func TestAReplicaGivesNoErasedEventWhenTheHolesBecomeFew(t *testing.T) {
	t.Parallel()
	for _, managed := range []bool{true, false} {
		t.Run(fmt.Sprint("managed ", managed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				stream := memlog.NewStream(1)
				for _, subject := range []string{"a.x", "a.y", "a.y", "a.y", "a.x", "a.y", "a.x"} {
					stream.Publish(event.Message{Subject: subject, Body: []byte(change)})
				}
				stream.Remove(func(m event.Message) bool { return m.Subject == "a.y" })
				// The page of a:x arrives while the page of a:y waits for the list.
				delays := map[string]time.Duration{"read a:y": 300 * time.Millisecond, "read a:x": 310 * time.Millisecond, "holes reply": 20 * time.Millisecond}
				core := run(t, &memlog.Log{Stream: stream, Managed: managed, MaxListed: 2, Network: func(ctx context.Context, request string) memlog.Choice {
					choice := memlog.Choice{PageIDs: 50, Stale: true, Err: wait.Sleep(ctx, delays[request])}
					if request == "read" {
						choice.PageIDs = 2 // enough to meet a hole, after which a reader reads by subject
					}
					return choice
				}}, bridge.Options{CacheBytes: 1})

				x, y := open(t, core, access.Caller{}), open(t, core, access.Caller{})
				x.subscribe(new(uint64(0)), sub("a", "x"))
				y.subscribe(new(uint64(0)), sub("a", "y"))
				time.AfterFunc(200*time.Millisecond, func() { stream.Remove(func(m event.Message) bool { return m.ID <= 4 }) })
				got := map[*reader][]uint64{}
				for range 900 {
					for _, r := range []*reader{x, y} {
						items, _ := r.Next(nil)
						for _, item := range items {
							if item.Kind == bridge.Delivered {
								got[r] = append(got[r], item.Event.ID)
							}
						}
					}
					time.Sleep(time.Millisecond)
				}
				if !slices.Equal(got[x], []uint64{1, 5, 7}) || len(got[y]) > 0 {
					t.Errorf("the reader of a:x got %v, and that of the erased subject %v", got[x], got[y])
				}
			})
		})
	}
}
