package natsio

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// claimKey, in a stream's metadata, holds the filter that covers an app's subject prefix.
// The key claimKey + "." + topic holds the filter for that topic.
const claimKey = "jetbridge.subjects"

// Claim names the NATS subjects of the app that a stream serves. State and grants are stored under
// a topic's name, so two apps that shared a stream would read each other's.
type Claim struct {
	// Prefix is the result of [PrefixFilter], or empty to claim only the topics.
	Prefix string
	// Roots holds the NATS subject of each topic.
	Roots map[string]string
	// Previous lists filters that the app had before, and gives up on purpose.
	Previous []string
}

// PrefixFilter returns the filter for all subjects below a prefix, which may be empty.
func PrefixFilter(prefix string) string { return strings.TrimPrefix(prefix+".>", ".") }

// ClaimError says that a stream serves another app.
type ClaimError struct {
	stream string
	// found is the first filter in the stream's metadata that conflicts, and wanted is this app's in its place.
	found, wanted string
	// previous is the value of nats.previous_subjects that would allow the change.
	previous []string
}

func (e *ClaimError) Error() string {
	return fmt.Sprintf("stream %s serves an app that publishes to %q, but these settings use %q. "+
		"Two apps cannot share its state and grants, so give this one its own stream.name, or its own topic names on an adopted stream. "+
		"If it is the same app, and you are changing its subjects, set nats.previous_subjects: [%s]",
		e.stream, e.found, e.wanted, `"`+strings.Join(e.previous, `", "`)+`"`)
}

// Take records the claim in config, or returns a [*ClaimError]. It returns the earlier
// root of each topic whose subjects have changed.
func (c Claim) Take(config *jetstream.StreamConfig) (moved map[string]string, err error) {
	conflict := &ClaimError{stream: config.Name, previous: slices.Clone(c.Previous)}
	noteConflict := func(found, wanted string) {
		if conflict.found == "" {
			conflict.found, conflict.wanted = found, wanted
		}
		conflict.previous = append(conflict.previous, found)
	}
	if found := config.Metadata[claimKey]; c.Prefix != "" && found != "" && found != c.Prefix && !slices.Contains(c.Previous, found) {
		noteConflict(found, c.Prefix)
	}
	moved = map[string]string{}
	topics := slices.Sorted(maps.Keys(c.Roots))
	for _, topic := range topics {
		found, wanted := config.Metadata[claimKey+"."+topic], c.Roots[topic]+".>"
		if found == "" || found == wanted {
			continue
		}
		moved[topic] = strings.TrimSuffix(found, ".>")
		if !slices.ContainsFunc(conflict.previous, func(filter string) bool { return filter == found || filterOf(filter, topic) == found }) {
			noteConflict(found, wanted)
		}
	}
	if conflict.found != "" {
		return nil, conflict
	}

	if config.Metadata == nil {
		config.Metadata = map[string]string{}
	}
	if c.Prefix != "" {
		config.Metadata[claimKey] = c.Prefix
	}
	size := metadataBytes(*config)
	for _, topic := range topics {
		key, value := claimKey+"."+topic, c.Roots[topic]+".>"
		if _, recorded := config.Metadata[key]; !recorded {
			if size += len(key) + len(value); size > maxMetadataBytes {
				continue // The topic stays unclaimed, so that NATS does not refuse the update.
			}
		}
		config.Metadata[key] = value
	}
	return moved, nil
}

// filterOf returns the filter for a topic below the filter of a prefix.
func filterOf(prefixFilter, topic string) string {
	return strings.TrimSuffix(prefixFilter, ">") + topic + ".>"
}

// Infer fills in the claim of an event stream whose metadata has none, from the subjects that the
// stream captures. It does nothing if some of those are this app's. [Claim.Take] then finds the conflict.
func (c Claim) Infer(config *jetstream.StreamConfig) {
	if config.Metadata[claimKey] != "" {
		return
	}
	var theirPrefix string
	for _, filter := range config.Subjects {
		root, isFilter := strings.CutSuffix(filter, ".>")
		if !isFilter {
			continue
		}
		theirPrefix = root[:strings.LastIndexByte(root, '.')+1] + ">"
		if theirPrefix == c.Prefix || slices.Contains(slices.Collect(maps.Values(c.Roots)), root) {
			return
		}
	}
	if theirPrefix == "" {
		return
	}
	config.Metadata[claimKey] = theirPrefix
	for topic := range c.Roots {
		if filter := filterOf(theirPrefix, topic); slices.Contains(config.Subjects, filter) {
			config.Metadata[claimKey+"."+topic] = filter
		}
	}
}
