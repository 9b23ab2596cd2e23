// Package apikey holds the API keys, and says what each of them may do.
package apikey

import (
	"crypto/sha256"
	"slices"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

// Right is something that a key may do.
type Right string

// The rights, as the settings name them.
const (
	Publish Right = "publish" // publish, and mark a topic's state complete
	Access  Right = "access"  // grant and revoke
	Inspect Right = "inspect" // the GET /admin routes
	Read    Right = "read"    // read any topic through the subscribers' routes
	Erase   Right = "erase"   // POST /admin/erase
	Metrics Right = "metrics" // GET /metrics
)

// Rights returns every right.
func Rights() []Right { return []Right{Publish, Access, Inspect, Read, Erase, Metrics} }

// Key is the name and the rights of an API key.
type Key struct {
	Name string
	May  []Right
}

// Require refuses a key that lacks the right.
func (k Key) Require(right Right) error {
	if !slices.Contains(k.May, right) {
		return refusal.New(refusal.Forbidden, "the key %.40q lacks the right %s; see api_keys", k.Name, right)
	}
	return nil
}

// Set finds keys by their secret. It holds only digests, so the time that a lookup
// takes tells nothing about a secret.
type Set map[[sha256.Size]byte]Key

// NewSet returns a set that holds the key of the setting api_key, which has every right
// but Read. If apiKey is empty, so is the set.
func NewSet(apiKey string) Set {
	s := Set{}
	if apiKey != "" {
		s.Add(apiKey, Key{Name: "api_key", May: slices.DeleteFunc(Rights(), func(r Right) bool { return r == Read })})
	}
	return s
}

// Add adds a key. It must not run concurrently with Find.
func (s Set) Add(secret string, k Key) { s[sha256.Sum256([]byte(secret))] = k }

// Find returns the key with the secret.
func (s Set) Find(secret string) (Key, bool) {
	k, ok := s[sha256.Sum256([]byte(secret))]
	return k, ok
}
