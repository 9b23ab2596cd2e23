//go:build shortsegments

package index

// segmentIDs is short in the fault suite's build, so that its few events fill many segments.
const segmentIDs = 64
