package event

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// Position is a place in one stream.
type Position struct {
	// Epoch changes when the stream is replaced. Keep it with any ID that you store.
	Epoch string
	// ID is an event's id, or 0 for the beginning.
	ID uint64
	// Proof shows whether the stream has been rolled back since. It may be zero.
	Proof Proof
}

// SamePlace reports whether two positions are equal apart from their proofs.
func (p Position) SamePlace(other Position) bool { return p.Epoch == other.Epoch && p.ID == other.ID }

// Proof names a message by its id and the time at which it was stored. A stream that is
// restored from a backup, or loses writes in a power cut, keeps its epoch and uses ids
// again, but with other times. So a stream that still has this message was not rolled back to before it.
type Proof struct {
	ID uint64
	// Stored is in Unix nanoseconds.
	Stored int64
}

// ProofOf returns the proof that names a message.
func ProofOf(id uint64, stored time.Time) Proof { return Proof{id, stored.UnixNano()} }

// IsZero reports whether the proof names no message.
func (p Proof) IsZero() bool { return p.ID == 0 }

// Append appends the proof's text, which needs no escaping in a URL or in JSON. The zero proof has none.
func (p Proof) Append(b []byte) []byte {
	if p.IsZero() {
		return b
	}
	return strconv.AppendUint(append(strconv.AppendUint(b, p.ID, 36), '.'), uint64(p.Stored), 36)
}

func (p Proof) String() string { return string(p.Append(nil)) }

// MarshalText implements [encoding.TextMarshaler].
func (p Proof) MarshalText() ([]byte, error) { return p.Append(nil), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *Proof) UnmarshalText(text []byte) (err error) {
	*p, err = ParseProof(string(text))
	return err
}

// ParseProof reads a proof's text. Empty text gives the zero proof.
func ParseProof(text string) (Proof, error) {
	if text == "" {
		return Proof{}, nil
	}
	idText, timeText, _ := strings.Cut(text, ".")
	id, idErr := strconv.ParseUint(idText, 36, 64)
	stored, timeErr := strconv.ParseUint(timeText, 36, 64)
	if idErr != nil || timeErr != nil || id == 0 || id > MaxID {
		return Proof{}, errors.New("proof must be a value that the bridge sent, unchanged")
	}
	return Proof{id, int64(stored)}, nil
}
