// Package support answers an operator who asks why an identity did not get an event. Each
// bridge knows only its own connections, so the one that is asked asks the others over NATS.
package support

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/nats/peers"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// Options configure a [Service].
type Options struct {
	// Stream is the setting stream.name. The bridges that share it ask each other.
	Stream string
	// Records lists an identity's grants and revocations. It is nil if none are stored.
	Records func(ctx context.Context, identity string) ([]access.Listed, error)
	// History is given each record that the store reads. It is not nil.
	History *History
}

// Service answers an operator's requests, and the questions of the other bridges. It is safe for concurrent use.
type Service struct {
	bridge   *bridge.Bridge
	nc       *nats.Conn
	opts     Options
	exchange *peers.Exchange[question, answer]
	// forgetRequests carries the identities that every bridge is to forget.
	forgetRequests peers.Channel[string]
}

// New returns a service. It does no I/O, and the service never closes the NATS connection.
func New(b *bridge.Bridge, js jetstream.JetStream, opts Options) *Service {
	// No topic starts with an underscore, so these subjects cannot clash with those of events.
	nc, prefix := js.Conn(), "_JETBRIDGE."+opts.Stream+".support"
	s := &Service{bridge: b, nc: nc, opts: opts, forgetRequests: peers.Channel[string]{Conn: nc, Subject: prefix + ".forget"}}
	s.exchange = peers.NewExchange(nc, prefix, s.answer)
	return s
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
