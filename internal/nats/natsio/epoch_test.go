package natsio

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

func TestAPinHoldsOnlyInItsRaftGroup(t *testing.T) {
	for name, c := range map[string]struct {
		version, group, pin string
		epoch, missing      string
		canChange           bool
	}{
		"not pinned yet":         {"2.11.0", "G", "", "z", "z G", true},
		"pinned":                 {"2.11.0", "G", "abc G", "abc", "", false},
		"pinned, then upgraded":  {"2.15.3", "G", "abc G", "abc", "", false},
		"a newer cluster":        {"2.15.3", "G", "", "z", "", false},
		"a copied configuration": {"2.11.0", "H", "abc G", "z", "z H", true},
		"one replica":            {"2.11.0", "", "abc", "z", "", true},
		"not an epoch":           {"2.11.0", "G", "a\nb G", "z", "z G", true},
	} {
		info := &jetstream.StreamInfo{
			Created: time.Unix(0, 35), Cluster: &jetstream.ClusterInfo{RaftGroup: c.group},
			Config: jetstream.StreamConfig{Metadata: map[string]string{"_nats.ver": c.version, PinKey: c.pin}},
		}
		if Epoch(info) != c.epoch || MissingPin(info) != c.missing || EpochCanChange(info) != c.canChange {
			t.Errorf("%s: got %q, %q and %v", name, Epoch(info), MissingPin(info), EpochCanChange(info))
		}
		other := jetstream.StreamConfig{Metadata: map[string]string{PinKey: "first " + c.group}}
		if PinEpoch(&other, info); other.Metadata[PinKey] != "first "+c.group {
			t.Errorf("%s: another bridge's pin became %q", name, other.Metadata[PinKey])
		}
	}
}
