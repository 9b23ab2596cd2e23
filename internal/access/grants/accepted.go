package grants

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

// A revocation ends the tokens whose iat is not after its time. A clock cannot choose that time
// alone: the issuer's may be ahead, and the revoking bridge's may be behind. So the stream also holds
// watermarks, each the highest iat that any bridge has accepted, and a revocation is never dated before them.
//
// Most tokens share one watermark. An iat counts whole seconds, so that watermark takes at most about one
// write a second. If a token dated in the future raised it, every revocation would be dated in the future,
// and keep its identity from signing in until then. So such a token raises one of 256 other watermarks,
// chosen by its identity.

const sharedWatermark = "accepted"

func watermarkOf(identity string) string { return sharedWatermark + "-" + digest(identity)[:2] }

// watermark is what a bridge has read of a stored watermark. It is zero if none is stored.
type watermark struct {
	seq      uint64
	issuedAt int64
}

// watermarkBody is the body of a watermark's message.
type watermarkBody struct {
	Version  int    `json:"v"`
	Op       string `json:"op"`
	IssuedAt int64  `json:"iat"`
}

// isWatermark reports whether the message is on a watermark's subject. No record is, as its subject ends in a hex digest.
func (m message) isWatermark() bool { return strings.HasPrefix(m.subjectToken, sharedWatermark) }

// acceptedIssuedAt returns a watermark's iat, or 0 if the body is not one.
func acceptedIssuedAt(body []byte) int64 {
	var w watermarkBody
	if json.Unmarshal(body, &w) != nil || w.Version != literalVersion || w.Op != opAccepted {
		return 0
	}
	return w.IssuedAt
}

// Accept makes sure that any later revocation of the identity, by any bridge, ends a token
// with this iat. If the iat is not in the future and the write fails, it relies on the clocks instead.
// Call it before the token is admitted. Every error is a *refusal.Error.
func (s *Store) Accept(ctx context.Context, identity string, issuedAt int64) error {
	if s.lastAccepted(identity).Unix() >= issuedAt {
		return nil
	}
	subjectToken, ahead := sharedWatermark, issuedAt > s.now().Unix()
	if ahead {
		subjectToken = watermarkOf(identity)
	}
	// Other callers wait for this write, so it goes on if its own caller leaves.
	_, err, _ := s.raising.Do(fmt.Sprint(subjectToken, " ", issuedAt), func() (any, error) {
		return nil, s.raise(context.WithoutCancel(ctx), subjectToken, issuedAt)
	})
	if !ahead {
		// A store with no room must not lock everyone out. Any correct clock dates a revocation after this token.
		return nil
	}
	return err
}

// raise stores a watermark, unless it is that high already. It never lowers one that another bridge has raised.
func (s *Store) raise(ctx context.Context, subjectToken string, issuedAt int64) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	body, _ := json.Marshal(watermarkBody{literalVersion, opAccepted, issuedAt}) // It holds no text that could fail.
	for {
		s.mu.RLock()
		stored := s.watermarks[subjectToken]
		s.mu.RUnlock()
		if stored.issuedAt >= issuedAt {
			return nil
		}
		_, err := s.publish(ctx, subjectIn(s.accessConfig, subjectToken), body, jetstream.WithExpectLastSequencePerSubject(stored.seq))
		if err != nil && !natsio.IsConflict(err) {
			return s.refusalOfWrite(s.accessConfig, err)
		}
		if err := s.syncForClient(ctx); err != nil {
			return err
		}
	}
}

// lastAccepted returns a time that is not before the iat of any accepted token of the identity, as of the last poll.
func (s *Store) lastAccepted(identity string) time.Time {
	own := watermarkOf(identity)
	s.mu.RLock()
	defer s.mu.RUnlock()
	return time.Unix(max(s.watermarks[sharedWatermark].issuedAt, s.watermarks[own].issuedAt), 0)
}

// noteWatermarks takes the watermarks among messages that were just read. The caller holds the lock.
func (f *follower) noteWatermarks(messages []message) {
	for _, m := range messages {
		if m.isWatermark() {
			f.watermarks[m.subjectToken] = watermark{m.Seq, m.watermarkIssuedAt}
		}
	}
}

// lostWatermark reports whether a known watermark that was stored after f.newest
// is missing from messages, which holds everything after f.newest.
func (f *follower) lostWatermark(messages []message) bool {
	read := map[string]bool{}
	for _, m := range messages {
		read[m.subjectToken] = true
	}
	for subjectToken, w := range f.watermarks {
		if w.seq > f.newest.Seq && !read[subjectToken] {
			return true
		}
	}
	return false
}
