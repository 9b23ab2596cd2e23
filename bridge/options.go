package bridge

import (
	"context"
	"log/slog"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/port"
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

	// CacheBytes bounds the recent events kept in memory. The default is 64 MiB.
	CacheBytes int64
	// MaxEventBytes bounds a message with its headers. The default is 512 KiB.
	MaxEventBytes int
	// MaxEventDepth bounds the nesting of a message's JSON. The default is 128.
	MaxEventDepth int
	// MaxSubscriptions bounds the subscriptions of one socket. The default is 1,000.
	MaxSubscriptions int
	// MaxConnections bounds the sockets. The default is 100,000.
	MaxConnections int
	// MaxConnectionsPerIdentity bounds the sockets of one identity. The default is 1,000.
	MaxConnectionsPerIdentity int
	// MaxClientBytes bounds what all sockets hold in subscriptions, waiting commands
	// and credentials, beyond 16 KiB each. The default is 64 MiB.
	MaxClientBytes int64

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Topic declares a topic: the first token of its messages' NATS subjects.
type Topic struct {
	// Name matches ^[a-z][a-z0-9_]*$.
	Name        string
	Description string
	// NATSSubject, if set, stands for the stream's prefix and the topic's name. With
	// "ORDERS", a message on ORDERS.eu.42 has this topic and the subject eu.42.
	NATSSubject string
	// Reach says who may read. The default is [Principal].
	Reach Reach
	// OwnedBySubject gives each event of a [Principal] topic to the identity that
	// equals its subject, instead of those in its Jetbridge-Audience header.
	OwnedBySubject bool
	// Roles may read a [Role] topic.
	Roles []string
	// Types, unless empty, lists the entity types that State Protocol changes may
	// have, each with the JSON Schema of its value.
	Types map[string][]byte
	// PayloadSchema, if set, is a JSON Schema that replaces the State Protocol.
	PayloadSchema []byte
	// Lenient also accepts the operation upsert, and further fields in a message's headers,
	// which the helpers of @durable-streams/state make. It does not go with PayloadSchema.
	Lenient bool
	// IgnoreFormats turns off the validation of "format" in Types and PayloadSchema.
	IgnoreFormats bool
	// Wildcards lets a subject that is read or revoked be a NATS pattern: * is one token,
	// and a final > is one or more. The [Authorizer] is then asked about the pattern, and
	// must allow it only if the caller may read all that it can match. It does not go
	// with OwnedBySubject.
	Wildcards bool
}

// Reach says who may read a topic.
type Reach string

// The reaches.
const (
	// Principal events reach only the identities that own them.
	Principal Reach = "principal"
	// Published events reach every accepted caller, anonymous ones too.
	Published Reach = "published"
	// Consented events reach those whom the [Authorizer] allows.
	Consented Reach = "consented"
	// Role events reach callers whose role is in the topic's Roles.
	Role Reach = "role"
)

// Caller is an accepted reader. The zero Caller is anonymous.
type Caller struct {
	// Identity is who the caller is.
	Identity string
	Role     string
	// Expires, unless zero, is when the caller's socket is closed.
	Expires time.Time
	// Credential is kept, untouched, for the [Authorizer].
	Credential any
}

// Authorizer answers for callers who are not anonymous. The bridge calls it from
// many goroutines, never under a lock.
//
// An error that is not [ErrUnauthorized] or [ErrExpired] means "cannot tell now".
// It turns a new caller away with an invitation to come back, and ends access that
// was already given once that has gone unconfirmed for 60 s.
type Authorizer interface {
	// Confirm returns the caller as they are now, with the same Identity. It is
	// asked when a socket opens and at every recheck.
	Confirm(ctx context.Context, c Caller) (Caller, error)
	// Allow reports whether the caller may read a subject of a [Consented] topic, or
	// all of it if subject is empty. It is asked at subscription and at every recheck.
	Allow(ctx context.Context, c Caller, topic, subject string) (bool, error)
}

// Errors by which an [Authorizer], or a socket's authentication, refuses a caller.
var (
	// ErrUnauthorized tells the client not to come back with this credential.
	ErrUnauthorized error = port.Refuse(port.Unauthorized, "no valid credential")
	// ErrExpired tells the client to come back with a new credential.
	ErrExpired error = access.ErrExpired
)

// Log is the stream behind a bridge. Package jetstream provides it.
type Log interface {
	// Port is unsupported: what it returns may change in any release.
	Port(port.Key) port.Log
}
