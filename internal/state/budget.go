package state

import "sync/atomic"

// minDerivedLimit is the smallest value of the limits that are derived from a budget's size.
const minDerivedLimit = 64 << 20

// Budget limits the memory that the state of all topics takes. The keepers of a process share one.
type Budget struct {
	// Past maxBytes, reads fail and a growing fold evicts its events. Overhead is what a fold takes even
	// then: past maxOverheadBytes, its topic halts. Past maxResultBytes, large reads are refused.
	maxBytes, maxOverheadBytes, maxResultBytes int64
	// bytes and overheadBytes total the folds of all topics. resultBytes totals the result sets being sent.
	bytes, overheadBytes, resultBytes atomic.Int64
}

// NewBudget returns a budget of maxBytes.
func NewBudget(maxBytes int64) *Budget {
	return &Budget{maxBytes: maxBytes, maxOverheadBytes: max(maxBytes, minDerivedLimit), maxResultBytes: max(maxBytes/2, minDerivedLimit)}
}
