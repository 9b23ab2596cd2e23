package natsio

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

func TestALifetimeTellsANewEpochFromANewStream(t *testing.T) {
	stream := func(created, first, last, now int64) *jetstream.StreamInfo {
		return &jetstream.StreamInfo{
			Created: time.Unix(created, 0), TimeStamp: time.Unix(now, 0),
			State: jetstream.StreamState{FirstTime: time.Unix(first, 0), LastTime: time.Unix(last, 0)},
		}
	}
	before := stream(100, 110, 150, 200)
	known := ParseLifetime(Lifetime{}.Extend(before).String())
	for name, c := range map[string]struct {
		now  *jetstream.StreamInfo
		same bool
	}{
		"seen after its new creation time": {stream(190, 250, 260, 300), true},
		"still holds an old message":       {stream(210, 150, 260, 300), true},
		"emptied by retention":             {stream(210, 0, 150, 300), true},
		"replaced":                         {stream(210, 220, 230, 300), false},
		"replaced, and empty":              {stream(210, 0, 0, 300), false},
		"replaced, then given a new time":  {stream(250, 220, 230, 300), false},
		"an earlier stream's backup":       {stream(10, 20, 30, 300), false},
	} {
		if got := known.Extend(c.now); got.HadEpoch(Epoch(before)) != c.same || !got.HadEpoch(Epoch(c.now)) {
			t.Errorf("%s: got %v", name, got)
		}
	}
	if ParseLifetime("").Extend(stream(210, 110, 150, 300)).HadEpoch(Epoch(before)) {
		t.Error("an epoch was accepted with no record")
	}
}
