package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// Options configure a [Bridge]. A zero limit takes its default.
type Options struct {
	// Topics is the catalog. It needs at least one.
	Topics []Topic
	// Authorizer confirms callers and holds grants. Without one, callers stay as
	// they were accepted and nobody may read a [Consented] topic.
	Authorizer Authorizer
	// RecheckEvery is how often the Authorizer is asked again: 30 s at most, and by default.
	RecheckEvery time.Duration
	// MaxRechecks bounds the calls to the Authorizer that rechecks have under way. The default is 16.
	MaxRechecks int

	// CacheBytes bounds the recent events kept in memory. The default is 64 MiB.
	CacheBytes int64
	// MaxEventBytes bounds a message with its headers. The default is 512 KiB.
	MaxEventBytes int
	// MaxEventDepth bounds the nesting of a message's JSON. The default is 128.
	MaxEventDepth int
	// MaxSubscriptions bounds the subscriptions of one connection. The default is 1,000.
	MaxSubscriptions int
	// MaxConnections bounds the connections. The default is 100,000.
	MaxConnections int
	// MaxConnectionsPerIdentity bounds the connections of one identity. The default is 1,000.
	MaxConnectionsPerIdentity int
	// MaxClientBytes bounds what all connections hold in subscriptions, waiting commands
	// and credentials, beyond 16 KiB each. The default is 64 MiB.
	MaxClientBytes int64

	// Compression lets sockets offer permessage-deflate.
	Compression bool

	// StreamName names the log that [New] is given, which is the default stream. It may be
	// empty unless there are MoreStreams. The limits count for all streams together.
	StreamName  string
	MoreStreams []Stream

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// Lag, if set, receives the age of the oldest live event in each write.
	Lag func(time.Duration)

	// Grants and Presence are stores that the sidecar provides. Both may be nil.
	Grants   access.Store
	Presence Presence
}

// Stream is a log, under the name by which topics and clients refer to it.
type Stream struct {
	Name string
	Log  Log
}

// These types are declared beside the rules that use them, where their fields are described.
type (
	// Topic declares a kind of event, and who may read it.
	Topic = catalog.Topic
	// Reach says who may read a topic.
	Reach = catalog.Reach
	// Caller is an accepted reader. The zero Caller is anonymous.
	Caller = access.Caller
	// Authorizer confirms callers, and decides who reads a [Consented] topic.
	Authorizer = access.App
	// Position is a place in a stream: an epoch and an id.
	Position = event.Position
	// Message is what a producer stored.
	Message = event.Message
	// Filter selects the events of a topic, a subject or a pattern.
	Filter = subject.Filter
)

// The reaches.
const (
	// Principal events reach only the identities that own them.
	Principal = catalog.Principal
	// Published events reach every accepted caller, anonymous ones too.
	Published = catalog.Published
	// Consented events reach those whom the [Authorizer] allows.
	Consented = catalog.Consented
	// Role events reach callers whose role is in the topic's Roles.
	Role = catalog.Role
)

// Errors by which an [Authorizer], or a socket's authentication, refuses a caller.
var (
	// ErrUnauthorized tells the client not to come back with this credential.
	ErrUnauthorized error = refusal.New(refusal.Unauthorized, "no valid credential")
	// ErrExpired tells the client to come back with a new credential.
	ErrExpired error = access.ErrExpired
)

// Defaults has the value that each limit takes if it is zero.
var Defaults = Options{
	RecheckEvery:              access.MaxRecheckEvery,
	MaxRechecks:               access.DefaultMaxRechecks,
	CacheBytes:                64 << 20,
	MaxEventBytes:             512 << 10,
	MaxEventDepth:             128,
	MaxSubscriptions:          1000,
	MaxConnections:            100_000,
	MaxConnectionsPerIdentity: 1000,
	MaxClientBytes:            64 << 20,
}

func (o Options) withDefaults() Options {
	o.CacheBytes = cmp.Or(o.CacheBytes, Defaults.CacheBytes)
	o.MaxEventBytes = cmp.Or(o.MaxEventBytes, Defaults.MaxEventBytes)
	o.MaxEventDepth = cmp.Or(o.MaxEventDepth, Defaults.MaxEventDepth)
	o.MaxSubscriptions = cmp.Or(o.MaxSubscriptions, Defaults.MaxSubscriptions)
	o.MaxConnections = cmp.Or(o.MaxConnections, Defaults.MaxConnections)
	o.MaxConnectionsPerIdentity = cmp.Or(o.MaxConnectionsPerIdentity, Defaults.MaxConnectionsPerIdentity)
	o.MaxClientBytes = cmp.Or(o.MaxClientBytes, Defaults.MaxClientBytes)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.Topics = slices.Clone(o.Topics)
	for i := range o.Topics {
		t := &o.Topics[i]
		t.Reach, t.Stream, t.Roles = cmp.Or(t.Reach, Principal), cmp.Or(t.Stream, o.StreamName), slices.Clone(t.Roles)
	}
	return o
}

func (o Options) check(streams []Stream) error {
	if o.RecheckEvery < 0 || o.RecheckEvery > access.MaxRecheckEvery {
		return fmt.Errorf("RecheckEvery must be between 0 and %s", access.MaxRecheckEvery)
	}
	if min(o.CacheBytes, o.MaxClientBytes) < 0 ||
		min(o.MaxEventBytes, o.MaxEventDepth, o.MaxSubscriptions, o.MaxConnections, o.MaxConnectionsPerIdentity, o.MaxRechecks) < 0 {
		return errors.New("a limit cannot be negative")
	}
	declared := map[string]bool{}
	for _, s := range streams {
		switch {
		case s.Log == nil:
			return errors.New("a bridge needs a log")
		case declared[s.Name] || s.Name == "" && len(streams) > 1:
			return fmt.Errorf("each stream needs a name of its own, and %q is not one", s.Name)
		}
		declared[s.Name] = true
	}
	for _, t := range o.Topics {
		switch {
		case !declared[t.Stream]:
			return fmt.Errorf("topic %s: there is no stream %.60q", t.Name, t.Stream)
		case t.Presence && o.Presence == nil:
			return fmt.Errorf("topic %s has presence, which needs the sidecar", t.Name)
		}
	}
	return nil
}
