package schema

import (
	stdjson "encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// The library does exact arithmetic on every number it meets, so the work grows
// with a number's value rather than its text: 1e999999 takes 50 ms.
const (
	maxDigits    = 1000
	maxMagnitude = 400 // as a power of ten; a float64 ends at 308
)

// decode reads a text into the values that the library validates. Its own decoder
// refuses half a surrogate pair and a repeated name, and bounds no number.
func decode(text []byte, path string) (any, error) {
	r := newReader(text, lenient)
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
			// Of a repeated name the last counts, as it will for the subscriber.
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
				subject(below(root, r.StackPointer())), maxDigits)
		}
		return tame(number), nil
	case '"':
		return token.String(), nil
	case 'n':
		return nil, nil
	default:
		return token.Bool(), nil
	}
}

// tame caps a number's exponent. Its sign, whether it is whole, what divides it and
// how it compares with any bound between 1e-400 and 1e400 all stay as they were.
func tame(number string) stdjson.Number {
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		exponent, _ := strconv.Atoi(number[i+1:]) // out of range gives the nearest int
		limit := maxMagnitude + i
		number = number[:i+1] + strconv.Itoa(min(max(exponent, -limit), limit))
	}
	return stdjson.Number(number)
}

// below is the path of what a pointer names under root.
func below(root string, p jsontext.Pointer) string {
	for name := range p.Tokens() {
		root = join(root, name)
	}
	return root
}
