package natsio

import "github.com/nats-io/nats.go/jetstream"

// FollowerDescription is that of the consumer with which a bridge follows a stream, in every release.
const FollowerDescription = "jetbridge follower"

// supportKey is in the metadata of the consumers of every release that has the support routes.
const supportKey = "jetbridge.support"

// FollowerMetadata returns the metadata for a follower's consumer.
func FollowerMetadata() map[string]string { return map[string]string{supportKey: "1"} }

// IsOlderFollower reports whether a consumer belongs to a bridge from before the support routes.
func IsOlderFollower(c jetstream.ConsumerConfig) bool {
	return c.Description == FollowerDescription && c.Metadata[supportKey] == ""
}
