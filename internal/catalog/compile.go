package catalog

import (
	"crypto/sha256"
	"fmt"

	"github.com/jetbridge/jetbridge/internal/catalog/schema"
)

// Compiled holds a topic's schemas, ready to check messages.
type Compiled struct {
	rule *schema.Rule
	// inputDigest is a digest of all that rule was made from.
	inputDigest [sha256.Size]byte
}

// Compile sets t.Compiled, unless that was already made from the same schemas and options.
// For a presence topic it also sets State and Types.
func (t *Topic) Compile() error {
	if t.Presence {
		t.State, t.Types = true, presenceTypes
	}
	opts := schema.Options{Lenient: t.Lenient, IgnoreFormats: t.IgnoreFormats}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %v", t.Types, t.PayloadSchema, opts)) // fmt sorts a map's keys
	if t.inputDigest == digest {
		return nil
	}
	rule, err := schema.Compile(t.Types, t.PayloadSchema, opts)
	if err == nil {
		t.Compiled = Compiled{rule, digest}
	}
	return err
}
