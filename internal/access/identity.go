package access

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
)

// MaxIdentityBytes bounds an identity, so that every accepted one can be revoked.
const MaxIdentityBytes = 1024

// CheckIdentity reports why s cannot be an identity.
func CheckIdentity(s string) error {
	switch {
	case s == "":
		return errors.New("the identity is missing or empty")
	case len(s) > MaxIdentityBytes:
		return fmt.Errorf("the identity is longer than %d bytes", MaxIdentityBytes)
	}
	return nil
}

// Who returns an opaque name for the caller's identity, or "" if it has none. The name
// is the same on every bridge, so a client can tell that its user has changed.
func (c Caller) Who() string {
	if c.Identity == "" {
		return ""
	}
	sum := sha256.Sum256([]byte("who\n" + c.Identity))
	return base64.RawURLEncoding.EncodeToString(sum[:15])
}
