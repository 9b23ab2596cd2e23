// Package config loads and checks jetbridge's settings: one YAML or JSON file, and
// JETBRIDGE_* environment variables, which win over it.
//
// A [Config] that [Load] returns is complete: defaults are filled in, paths are
// absolute, and schemas are JSON documents. A program may instead start from [Default]
// and change its fields. [Config.Validate] checks a Config made in either way. docs/settings.md describes
// each setting; the "setting" tag of a field is its key.
package config

import (
	"log/slog"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/ws"
)

// Config holds every setting. It contains secrets, so never log it.
type Config struct {
	// Listen is the host:port of the HTTP server. Port 0 takes a free one.
	Listen string `setting:"listen"`
	// BasePath is empty, or starts with a slash and does not end with one.
	BasePath string `setting:"base_path"`
	// PublicURL is the address that clients use, with no slash at its end.
	PublicURL string `setting:"public_url"`
	TLS       TLS    `setting:"tls"`
	// APIKey has every right on /publish, /admin and /metrics. If neither it nor APIKeys is set,
	// those routes refuse every request, except under "jetbridge dev".
	APIKey string `setting:"api_key"`
	// APIKeys are further keys, each with its own rights.
	APIKeys []APIKey `setting:"api_keys"`
	// Console serves the operator's page at /console.
	Console bool `setting:"console"`
	// Compression offers permessage-deflate on sockets.
	Compression bool   `setting:"compression"`
	Log         Log    `setting:"log"`
	NATS        NATS   `setting:"nats"`
	Stream      Stream `setting:"stream"`
	// Streams are further streams. A client that names no stream and no topic gets Stream or,
	// if that holds no topic, the first of Streams that does.
	Streams []Stream `setting:"streams"`
	Auth    Auth     `setting:"auth"`
	Topics  []Topic  `setting:"topics"`
	Limits  Limits   `setting:"limits"`

	Postgres Postgres `setting:"postgres"`

	// Warnings name the settings that are valid, but unlikely to do what was meant.
	Warnings []string

	// given says where Load found each setting. Its keys look like "stream.max_age" and "topics[0].name".
	given map[string]place
	// ignored are the JETBRIDGE_* variables that name no setting.
	ignored []string
	// compiled holds the schemas that Validate compiled, by topic.
	compiled map[string]catalog.Compiled
}

// TLS turns on HTTPS. It has both files or neither.
type TLS struct {
	CertFile string `setting:"cert_file,path"`
	KeyFile  string `setting:"key_file,path"`
}

// Log sets the format and level of the log on standard error.
type Log struct {
	// Format is "text" or "json".
	Format string     `setting:"format,word"`
	Level  slog.Level `setting:"level"`
}

// NATS says which server holds the stream. At most one kind of credential is set.
type NATS struct {
	// URL is a comma-separated list of servers, and may hold passwords. If it is
	// empty, the Embedded server runs.
	URL       string  `setting:"url"`
	CredsFile string  `setting:"creds_file,path"`
	NKeyFile  string  `setting:"nkey_file,path"`
	Token     string  `setting:"token,verbatim"`
	User      string  `setting:"user"`
	Password  string  `setting:"password,verbatim"`
	TLS       NATSTLS `setting:"tls"`
	Domain    string  `setting:"domain"`
	// InboxPrefix begins the subjects of the replies to the bridge. Empty means _INBOX.
	InboxPrefix string `setting:"inbox_prefix"`
	// PreviousSubjects allows a change of a subject prefix, or of a topic's NATS subject. It lists
	// the NATS filters that the streams served before the change, such as "app.>".
	PreviousSubjects []string `setting:"previous_subjects"`
	Embedded         Embedded `setting:"embedded"`
}

// NATSTLS secures the connection to NATS. CertFile and KeyFile go together.
type NATSTLS struct {
	CAFile   string `setting:"ca_file,path"`
	CertFile string `setting:"cert_file,path"`
	KeyFile  string `setting:"key_file,path"`
}

// Embedded describes the NATS server that runs inside the process.
type Embedded struct {
	// Listen is the host:port for producers. Port 0 takes a free one.
	Listen  string `setting:"listen"`
	DataDir string `setting:"data_dir,path"`
	// Fsync is the time between syncs to disk. Zero, written "always", syncs every write.
	Fsync time.Duration `setting:"fsync,always"`
}

// Stream describes a JetStream stream that holds topics.
type Stream struct {
	Name string `setting:"name"`
	// Manage is false to adopt an existing stream and never change it.
	Manage        bool   `setting:"manage"`
	SubjectPrefix string `setting:"subject_prefix"`
	// MaxAge, MaxBytes and MaxMsgs bound what is retained. Zero means no bound. They and
	// Replicas change an existing stream only if they were set explicitly; see [Config.ChosenLimits].
	MaxAge   time.Duration `setting:"max_age"`
	MaxBytes int64         `setting:"max_bytes,size"`
	MaxMsgs  int64         `setting:"max_msgs"`
	Replicas int           `setting:"replicas"`
	// FirstID is the first id of a new stream. Zero, written "clock", starts above
	// any id of an earlier stream.
	FirstID uint64 `setting:"first_id,clock"`
	// Index keeps the subject index in a companion stream, once this stream is long.
	Index bool `setting:"index"`
}

// Auth says who may connect. Serving needs at least one of Anonymous, JWT and Callback.
type Auth struct {
	Anonymous bool `setting:"anonymous"`
	// AllowedOrigins are in the form that browsers send: lower case, with no path
	// and no default port. The first label of a host may be *.
	AllowedOrigins []string      `setting:"allowed_origins"`
	RecheckEvery   time.Duration `setting:"recheck_every"`
	JWT            JWT           `setting:"jwt"`
	Callback       Callback      `setting:"callback"`
}

// JWT is on if it has a Secret, a PublicKeyFile or a JWKSURL. It has at most one.
type JWT struct {
	Secret        string `setting:"secret,verbatim"`
	PublicKeyFile string `setting:"public_key_file,path"`
	JWKSURL       string `setting:"jwks_url"`
	Issuer        string `setting:"issuer"`
	Audience      string `setting:"audience"`
	RequireDPoP   bool   `setting:"require_dpop"`
	// PreviousSecrets are accepted beside Secret.
	PreviousSecrets []string `setting:"previous_secrets,verbatim"`
	Claims          Claims   `setting:"claims"`
	// Require and Refuse map JSON Pointers to values. A token needs one of the values at each pointer
	// of Require, and none of those of Refuse. A number or a boolean is given as its JSON text.
	Require map[string][]string `setting:"require"`
	Refuse  map[string][]string `setting:"refuse"`
}

// Callback is on if it has a URL.
type Callback struct {
	URL     string        `setting:"url"`
	Timeout time.Duration `setting:"timeout"`
	// Concurrency limits the requests in progress.
	Concurrency int `setting:"concurrency"`
}

// Topic declares a topic.
type Topic struct {
	Name        string `setting:"name"`
	Description string `setting:"description"`
	// Stream is the name of the topic's stream. Empty means [Config.Stream].
	Stream string `setting:"stream"`
	// NATSSubject, if set, stands for the stream's prefix and the topic's name in NATS subjects.
	NATSSubject string `setting:"nats_subject"`
	// Reach says who may read the topic: "principal", "published", "consented" or "role".
	// [bridge.Principal] and the constants beside it describe each.
	Reach string `setting:"reach,word"`
	// Owner says who gets an event of a principal topic: the identities in its Jetbridge-Audience
	// header ("header"), or the identity that equals its subject ("subject"). Other topics leave it empty.
	Owner string   `setting:"owner,word"`
	Roles []string `setting:"roles"`
	// Wildcards lets a subject that is read, granted or revoked be a NATS pattern.
	Wildcards bool `setting:"wildcards"`
	// GrantFromClaims are templates of the subjects that a caller may read. In each, {/pointer}
	// stands for the claim at that JSON Pointer in the caller's token.
	GrantFromClaims []string `setting:"grant_from_claims"`
	// Types holds the JSON Schema of each allowed entity type.
	Types map[string][]byte `setting:"types"`
	// PayloadSchema, if set, is a JSON Schema that replaces the State Protocol.
	PayloadSchema []byte `setting:"payload_schema"`
	State         bool   `setting:"state"`
	// Presence makes the topic's state show who is subscribed to each subject. It implies State.
	Presence bool `setting:"presence"`
	// Table, unless nil, is the Postgres table whose changes the topic carries.
	Table *Table `setting:"table"`
	// Lenient also accepts the operation upsert, and further members in the "headers" object of a body.
	Lenient bool `setting:"lenient"`
	// Formats says whether "format" in the topic's schemas is validated. Nil means true.
	Formats *bool `setting:"formats"`
}

// Limits bound what callers and producers can ask of the bridge. All are above zero.
type Limits struct {
	MaxEventBytes             int           `setting:"max_event_bytes,size"`
	MaxEventDepth             int           `setting:"max_event_depth"`
	MaxPublishBytes           int64         `setting:"max_publish_bytes,size"`
	MaxPublishBatch           int           `setting:"max_publish_batch"`
	MaxFrameBytes             int           `setting:"max_frame_bytes,size"`
	MaxSubscriptions          int           `setting:"max_subscriptions"`
	MaxCommandsPerSecond      int           `setting:"max_commands_per_second"`
	MaxConnections            int           `setting:"max_connections"`
	MaxConnectionsPerIdentity int           `setting:"max_connections_per_identity"`
	WriteTimeout              time.Duration `setting:"write_timeout"`
	PongTimeout               time.Duration `setting:"pong_timeout"`
	MaxClientBytes            int64         `setting:"max_client_bytes,size"`
	CacheBytes                int64         `setting:"cache_bytes,size"`
	MaxStateBytes             int64         `setting:"max_state_bytes,size"`
	MaxPresenceBytes          int64         `setting:"max_presence_bytes,size"`
}

// Default returns the value of every setting that is not given. It has no topic and
// no auth method, so it cannot be served as it is. A setting that it leaves empty may get a default
// where it is used, as the names of a JWT's claims do.
func Default() *Config {
	return &Config{
		Listen: "127.0.0.1:8080",
		Log:    Log{Format: "text", Level: slog.LevelInfo},
		NATS:   NATS{Embedded: Embedded{Listen: "127.0.0.1:4222", DataDir: "jetbridge-data"}},
		Stream: Stream{Name: "JETBRIDGE", Manage: true, MaxAge: 72 * time.Hour, MaxBytes: 10 << 30, Replicas: 1, Index: true},
		Auth:   Auth{RecheckEvery: bridge.Defaults.RecheckEvery, Callback: Callback{Timeout: 2 * time.Second, Concurrency: 32}},
		Limits: Limits{
			MaxEventBytes:             bridge.Defaults.MaxEventBytes,
			MaxEventDepth:             bridge.Defaults.MaxEventDepth,
			MaxPublishBytes:           8 << 20,
			MaxPublishBatch:           1000,
			MaxFrameBytes:             ws.Defaults.MaxFrameBytes,
			MaxSubscriptions:          bridge.Defaults.MaxSubscriptions,
			MaxCommandsPerSecond:      ws.Defaults.MaxCommandsPerSecond,
			MaxConnections:            bridge.Defaults.MaxConnections,
			MaxConnectionsPerIdentity: bridge.Defaults.MaxConnectionsPerIdentity,
			PongTimeout:               ws.Defaults.PongTimeout,
			MaxClientBytes:            bridge.Defaults.MaxClientBytes,
			WriteTimeout:              ws.Defaults.WriteTimeout,
			CacheBytes:                bridge.Defaults.CacheBytes,
			MaxStateBytes:             512 << 20,
			MaxPresenceBytes:          32 << 20,
		},
	}
}
