package access

import "github.com/go-json-experiment/json/jsontext"

// MaxInfoBytes limits what presence shows about a caller.
const MaxInfoBytes = 1024

// Info is what presence shows beside an identity. The zero Info is none.
type Info struct {
	// JSON has no whitespace between its tokens.
	JSON string
	// TooLarge is set instead of JSON if the value is over MaxInfoBytes. The caller is not refused,
	// as a token's info claim may be meant for a service other than the bridge.
	TooLarge bool
}

// NewInfo takes a token's claim, or a field of the app's answer. The value may be absent.
func NewInfo(value jsontext.Value) Info {
	value = value.Clone()
	switch {
	case len(value) == 0 || value.Compact() != nil || value.Kind() == 'n':
		return Info{}
	case len(value) > MaxInfoBytes:
		return Info{TooLarge: true}
	}
	return Info{JSON: string(value)}
}

// Info returns the info of the caller's credential.
func (c Caller) Info() Info { return c.credential().Info }
