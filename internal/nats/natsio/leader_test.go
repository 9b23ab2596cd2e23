package natsio

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

func TestAnAnswerFromAMinorityProvesNothing(t *testing.T) {
	heard, silent := &jetstream.PeerInfo{Active: time.Second}, &jetstream.PeerInfo{Active: majorityTimeout}
	for name, c := range map[string]struct {
		cluster *jetstream.ClusterInfo
		trusted bool
	}{
		"one peer down":    {&jetstream.ClusterInfo{Leader: "a", Replicas: []*jetstream.PeerInfo{heard, silent}}, true},
		"heard just now":   {&jetstream.ClusterInfo{Leader: "a", Replicas: []*jetstream.PeerInfo{{Current: true}, silent}}, true},
		"cut off":          {&jetstream.ClusterInfo{Leader: "a", Replicas: []*jetstream.PeerInfo{silent, {Offline: true, Active: time.Second}}}, false},
		"never heard from": {&jetstream.ClusterInfo{Leader: "a", Replicas: []*jetstream.PeerInfo{silent, {}}}, false},
		"no leader":        {&jetstream.ClusterInfo{Replicas: []*jetstream.PeerInfo{heard, heard}}, false},
		"no cluster":       {nil, false},
	} {
		if got := hasMajority(&jetstream.StreamInfo{Config: jetstream.StreamConfig{Replicas: 3}, Cluster: c.cluster}); got != c.trusted {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
