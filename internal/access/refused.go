package access

import "errors"

// refusedAs is a refusal of a credential that is known to be an identity's.
type refusedAs struct {
	error
	identity string
}

func (r refusedAs) Unwrap() error { return r.error }

// RefuseAs adds to an error the identity whose credential was refused. It returns nil for nil.
// Use it only once a signature or the app has vouched for the identity.
func RefuseAs(identity string, err error) error {
	if err == nil || identity == "" {
		return err
	}
	return refusedAs{err, identity}
}

// RefusedIdentity returns the identity that [RefuseAs] added to the error, or "".
func RefusedIdentity(err error) string {
	r, _ := errors.AsType[refusedAs](err)
	return r.identity
}
