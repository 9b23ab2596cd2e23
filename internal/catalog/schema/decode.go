package schema

import (
	stdjson "encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// The library does exact arithmetic on every number, so its work grows with the number's
// value and not with its length: 1e999999 takes 50 ms. These limits bound that work.
const (
	maxDigits    = 1000
	maxMagnitude = 400 // as a power of ten; a float64 ends at 308
)

// decode parses JSON into the values that the library validates. The library's own decoder
// refuses a lone surrogate and a repeated name, and does not limit numbers. Errors name
// members relative to path.
func decode(text []byte, path string) (any, error) {
	r := newReader(text, likeJavaScript)
	defer r.release()
	v, err := r.value(path)
	if err != nil {
		return nil, err
	}
	return v, r.end()
}

func (r *reader) value(root string) (any, error) {
	token, err := r.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		object := map[string]any{}
		for r.PeekKind() != '}' {
			name, err := r.ReadValue()
			if err != nil {
				return nil, err
			}
			// If a name is repeated, the last value wins, as in the subscriber's JSON.parse.
			if object[string(unquote(name))], err = r.value(root); err != nil {
				return nil, err
			}
		}
		_, err = r.ReadToken()
		return object, err
	case '[':
		array := []any{}
		for r.PeekKind() != ']' {
			item, err := r.value(root)
			if err != nil {
				return nil, err
			}
			array = append(array, item)
		}
		_, err = r.ReadToken()
		return array, err
	case '0':
		number := token.String()
		if len(number) > maxDigits {
			return nil, fmt.Errorf("%s is a number of over %d digits, too long to check: send it as a string",
				memberName(memberPath(root, r.StackPointer())), maxDigits)
		}
		return capExponent(number), nil
	case '"':
		return token.String(), nil
	case 'n':
		return nil, nil
	default:
		return token.Bool(), nil
	}
}

// capExponent limits a number's exponent. This keeps the number's sign, whether it is an
// integer, what it is a multiple of, and how it compares with bounds from 1e-400 to 1e400.
func capExponent(number string) stdjson.Number {
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		exponent, _ := strconv.Atoi(number[i+1:]) // out of range gives the nearest int
		limit := maxMagnitude + i                 // The i characters before the exponent can shift the point that far.
		number = number[:i+1] + strconv.Itoa(min(max(exponent, -limit), limit))
	}
	return stdjson.Number(number)
}

// memberPath returns the dotted path of the member that p points to under root.
func memberPath(root string, p jsontext.Pointer) string {
	for name := range p.Tokens() {
		root = join(root, name)
	}
	return root
}
