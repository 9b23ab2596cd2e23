package natsio

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// majorityTimeout is how recently a leader must have heard from a majority to be trusted.
// The other replicas answer it every second, and elect another leader after 4 s at the earliest.
const majorityTimeout = 3 * time.Second

// A rival is a deposed leader that is cut off, and so still answers as the leader. rivalLifetime is how
// long after an election there may be one. It steps down about 16 s after it last heard from a majority.
const rivalLifetime = 30 * time.Second

// ErrNoLeader says that the server that answered may be behind the rest of its cluster.
var ErrNoLeader = errors.New("the stream has no leader with a majority")

// hasMajority is the rule for trusting an answer. A partitioned replica that is not the leader
// names no leader, and a partitioned leader goes on naming itself for about 16 s.
func hasMajority(info *jetstream.StreamInfo) bool {
	if info.Config.Replicas <= 1 {
		return true
	}
	if info.Cluster == nil || info.Cluster.Leader == "" {
		return false
	}
	heard := 1 // the leader itself
	for _, peer := range info.Cluster.Replicas {
		if !peer.Offline && isHeard(peer) {
			heard++
		}
	}
	return heard > info.Config.Replicas/2
}

// MayHaveRival reports whether a deposed leader may be answering beside the one that gave info.
// A replica is ruled out if it has answered this leader, as it has then stepped down. It is also
// ruled out if it is offline and the election was at least rivalLifetime ago. Servers before 2.12 do not
// say when that was, so there every offline replica is ruled out, as no request reaches it.
func MayHaveRival(info *jetstream.StreamInfo) bool {
	if info.Cluster == nil {
		return false
	}
	inOffice := rivalLifetime // Servers before 2.12 do not say.
	if since := info.Cluster.LeaderSince; since != nil {
		inOffice = info.TimeStamp.Sub(*since)
	}
	return slices.ContainsFunc(info.Cluster.Replicas, func(peer *jetstream.PeerInfo) bool {
		answered := peer.Current || peer.Active > 0 && peer.Active < inOffice
		return !answered && (!peer.Offline || inOffice < rivalLifetime)
	})
}

// hasStalledReplica reports whether a replica is silent, though its server still counts as connected.
func hasStalledReplica(info *jetstream.StreamInfo) bool {
	return info.Cluster != nil && slices.ContainsFunc(info.Cluster.Replicas, func(peer *jetstream.PeerInfo) bool {
		return !peer.Offline && !isHeard(peer)
	})
}

// mayServeRemoved reports whether a replica may give messages that the leader has removed, and
// that the reader cannot recognise as such, because the holes are too many to list.
func (s *Stream) mayServeRemoved(info *jetstream.StreamInfo) bool {
	return info.Cluster != nil && uint64(info.State.NumDeleted) > s.MaxListedHoles() &&
		slices.ContainsFunc(info.Cluster.Replicas, func(peer *jetstream.PeerInfo) bool { return !peer.Current })
}

// isHeard reports whether the leader has heard from a replica within majorityTimeout. Active is how long ago it did.
func isHeard(peer *jetstream.PeerInfo) bool {
	// Active is also 0 for a peer that the leader has never heard from.
	return peer.Active < majorityTimeout && (peer.Active > 0 || peer.Current)
}

// Term differs between the answers of different leaders. It is empty for a stream
// with one replica.
func Term(info *jetstream.StreamInfo) string {
	switch c := info.Cluster; {
	case c == nil || info.Config.Replicas <= 1:
		return ""
	case c.LeaderSince == nil:
		return c.Leader
	default:
		return c.Leader + " " + strconv.FormatInt(c.LeaderSince.UnixNano(), 10)
	}
}

// SettleTime is long enough for a leader that was paused to learn that it is deposed.
func SettleTime(info *jetstream.StreamInfo) time.Duration {
	if info.Config.Replicas <= 1 {
		return 0
	}
	return 1500 * time.Millisecond
}
