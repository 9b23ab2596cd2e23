package access

import (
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
