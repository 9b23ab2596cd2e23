//go:build !shortsegments

package index

// segmentIDs is about as many small events as fit into one of NATS's blocks.
const segmentIDs = 32 << 10
