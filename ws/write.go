package ws

import (
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/seal"
)

const (
	// progressChecks is how often, within the write timeout, a blocked write looks for progress.
	progressChecks = 4
	tlsRecord      = 16 << 10 // the most plain text in one TLS record
	// maxSealed is how much of a write is encrypted at once. It covers a full batch, and
	// bounds the encrypted copy of a large event that a stalled reader holds.
	maxSealed = 5 * tlsRecord
)

// bare returns the connection that takes the socket's bytes. If the socket encrypts for itself, that is the one beneath TLS.
func (s *socket) bare() net.Conn {
	if s.sealer != nil {
		return s.sealer.Conn
	}
	return s.net
}

// startWriting chooses the quickest way to write that the connection allows.
func (s *socket) startWriting() {
	if hasDirectWrites {
		s.sealer = seal.Divert(s.net)
	}
	s.direct.init(s.bare())
}

// endWriting is called after the last write. It lets TLS write its closing alert.
func (s *socket) endWriting() {
	if s.sealer != nil {
		s.sealer.Restore()
	}
}

// writeNow sends what it can of mem.buf without waiting. It returns how many bytes of mem.buf it
// sent or encrypted, and the encrypted bytes (TLS records) that the kernel did not take.
func (s *socket) writeNow(mem *scratch) (taken int, records []byte, err error) {
	if s.sealer == nil || len(mem.buf) == 0 {
		return s.direct.write(mem.buf), nil, nil
	}
	taken = min(len(mem.buf), maxSealed)
	if mem.records, err = s.sealer.Append(mem.records[:0], mem.buf[:taken]); err != nil {
		return 0, nil, err
	}
	return taken, mem.records[s.direct.write(mem.records):], nil
}

// write blocks until all of b is written, or the socket has taken no bytes for the
// write timeout. Any progress restarts that timeout, except on a connection that has neither a sealer
// nor direct writes. There, each 16 KiB must be written within it.
func (s *socket) write(b []byte) (err error) {
	if s.sealer == nil && s.direct.usable() {
		return s.writeBare(b)
	}
	defer s.net.SetWriteDeadline(time.Time{}) //nolint:errcheck // the next write reports a closed connection
	var records []byte
	for part := range slices.Chunk(b, tlsRecord) {
		if s.sealer == nil {
			// TLS cannot go on after a timeout, so each record gets one attempt with the whole write timeout.
			_ = s.net.SetWriteDeadline(time.Now().Add(s.handler.opts.WriteTimeout))
			_, err = s.net.Write(part)
		} else if records, err = s.sealer.Append(records[:0], part); err == nil {
			err = s.writeBare(records)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writeBare is write, for the bytes as they go on the wire.
func (s *socket) writeBare(b []byte) error {
	conn, timeout := s.bare(), s.handler.opts.WriteTimeout
	defer conn.SetWriteDeadline(time.Time{}) //nolint:errcheck // the next write reports a closed connection
	// The kernel wakes a writer only when much of its buffer is free, so a slow
	// client's progress shows only by trying again.
	for progressed := time.Now(); ; {
		_ = conn.SetWriteDeadline(time.Now().Add(timeout / progressChecks))
		n, err := conn.Write(b)
		if b = b[n:]; n > 0 {
			progressed = time.Now()
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(progressed) >= timeout {
			return err
		}
	}
}
