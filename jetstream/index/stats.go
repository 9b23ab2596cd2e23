package index

// IndexStats describes such an index.
type Stats struct {
	Through uint64 // the last id that it covers, or 0
	Reads   uint64 // pages that were read with its help
}
