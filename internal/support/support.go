// Package support answers an operator who asks why an identity did not get an event. Each
// bridge knows only its own connections, so the one that is asked asks the others over NATS.
package support

import (
	"context"
	"crypto/rand"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/jetbridge/jetbridge/internal/access"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// Options configure a [Service].
type Options struct {
	// Stream is the setting stream.name. The bridges that share it ask each other.
	Stream string
	// Records lists an identity's grants and revocations. It is nil if none are stored.
	Records func(ctx context.Context, identity string) ([]access.Listed, error)
}

// Service is one bridge's part. It is safe for concurrent use.
type Service struct {
	bridge *bridge.Bridge
	js     jetstream.JetStream
	nc     *nats.Conn
	opts   Options
	self   Bridge
	// id is the last token of the NATS subject on which this bridge gets its answers.
	id string

	roster roster
	// permitted is true once the bridge has heard its own announcement.
	permitted atomic.Bool
	// settled is closed once permitted is true, or the first announcement has had time to return.
	settled chan struct{}
	settle  func()
	asking  *semaphore.Weighted

	mu           sync.Mutex
	lastQuestion uint64
	waiting      map[uint64]chan *answer // by question
}

// New returns a service whose connection stays the caller's. It does no I/O.
func New(b *bridge.Bridge, js jetstream.JetStream, opts Options) *Service {
	host, _ := os.Hostname() // The id alone tells bridges apart.
	id := strings.ToLower(rand.Text()[:8])
	settled := make(chan struct{})
	return &Service{
		settled: settled, settle: sync.OnceFunc(func() { close(settled) }),
		bridge: b, js: js, nc: js.Conn(), opts: opts, id: id,
		self:   Bridge{Name: strings.TrimPrefix(host+"-"+id, "-"), StartedAt: time.Now().UTC()},
		asking: semaphore.NewWeighted(maxAsking), waiting: map[uint64]chan *answer{},
	}
}

// checkParameters refuses a parameter that is repeated, or not one of the known. A misspelt
// filter would otherwise list the connections of everyone.
func checkParameters(query url.Values, known ...string) error {
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch {
		case !slices.Contains(known, name):
			return refusal.New(refusal.Invalid, "there is no parameter %.40q; this route takes %s", name, strings.Join(known, ", "))
		case !utf8.ValidString(query.Get(name)):
			return refusal.New(refusal.Invalid, "%s is not UTF-8", name)
		}
	}
	return wire.CheckOnce(query, known...)
}

func (s *Service) parseIdentity(query url.Values) (string, error) {
	identity := query.Get("identity")
	if err := access.CheckIdentity(identity); err != nil {
		return "", refusal.New(refusal.Invalid, "%s", err)
	}
	return identity, nil
}

var errBadAfter = refusal.New(refusal.Invalid, "after must be the next of an earlier response")

// orNull returns nil for the empty text, which JSON then has as null.
func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
