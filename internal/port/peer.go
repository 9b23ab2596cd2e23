package port

// PeerLog is a log that can share its process with other streams.
type PeerLog interface {
	Log
	// SetPeers describes the other streams. Call it before Follow.
	SetPeers([]Peer)
}

// Peer is another stream that the process declares, on the same NATS connection.
type Peer struct {
	Name     string
	Managed  bool
	Subjects *SubjectMap
	// Followed reports whether the process is following the stream now.
	Followed func() bool
}
