package query

import (
	"cmp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// kind is a JSON type. The constants are in ascending sort order, except that null sorts last.
type kind uint8

const (
	null kind = iota
	boolean
	number
	text
	// composite is an array or an object. All of them tie in an order, and equal no operand.
	composite
)

// value is a field of a row, or an operand. The zero value is null.
type value struct {
	kind kind
	// text is a string's content, or the JSON of a number or a boolean.
	text string
}

// valueOf reads one JSON value. The empty string stands for a missing field.
func valueOf(raw string) value {
	if raw == "" {
		return value{}
	}
	switch raw[0] {
	case 'n':
		return value{}
	case 't', 'f':
		return value{boolean, raw}
	case '"':
		return value{text, unquote(raw)}
	case '{', '[':
		return value{kind: composite}
	}
	return value{number, raw}
}

// compare orders values by their kind, and then by their content.
func compare(a, b value) int {
	switch {
	case a.kind != b.kind:
		return cmp.Compare(a.kind, b.kind)
	case a.kind == number && a.text != b.text:
		return parseDecimal(a.text).compare(parseDecimal(b.text))
	}
	// UTF-8 sorts by code point, and "false" comes before "true".
	return strings.Compare(a.text, b.text)
}

// decimal is the exact value of a JSON number: sign × 0.digits × 10^exponent.
type decimal struct {
	sign     int
	exponent int64
	// digits starts and ends with a digit other than 0. It may have a decimal point in between, which means nothing.
	digits string
}

// maxExponent is where exponents stop being told apart. JavaScript still counts exactly there.
const maxExponent = 1e15

func parseDecimal(s string) decimal {
	d := decimal{sign: 1}
	if s[0] == '-' {
		d.sign, s = -1, s[1:]
	}
	// These index the first and last digits other than 0, the decimal point, and the e or E (or the end of s).
	first, last, point, end := -1, -1, -1, 0
	for ; end < len(s) && s[end]|0x20 != 'e'; end++ {
		if s[end] == '.' {
			point = end
		} else if s[end] != '0' {
			if last = end; first < 0 {
				first = end
			}
		}
	}
	if first < 0 {
		return decimal{}
	}
	if point < 0 {
		point = end
	}
	if end < len(s) {
		written, _ := strconv.ParseInt(s[end+1:], 10, 64) // Out of range, it gives the nearest int64.
		d.exponent = min(max(written, -maxExponent), maxExponent)
	}
	if d.exponent += int64(point - first); first > point {
		d.exponent++ // point-first counted the point itself as a leading zero.
	}
	d.digits = s[first : last+1]
	return d
}

func (a decimal) compare(b decimal) int {
	if a.sign != b.sign {
		return cmp.Compare(a.sign, b.sign)
	}
	if a.exponent != b.exponent {
		return a.sign * cmp.Compare(a.exponent, b.exponent)
	}
	x, y := a.digits, b.digits
	for x != "" && y != "" {
		x, y = strings.TrimPrefix(x, "."), strings.TrimPrefix(y, ".")
		if x[0] != y[0] {
			return a.sign * cmp.Compare(x[0], y[0])
		}
		x, y = x[1:], y[1:]
	}
	return a.sign * cmp.Compare(len(x), len(y))
}

// unquote returns the content of a valid JSON string. JSON libraries replace a lone surrogate,
// which a browser keeps, so this gives it the three bytes that UTF-8 would (known as WTF-8).
func unquote(raw string) string {
	s := raw[1 : len(raw)-1]
	i := strings.IndexByte(s, '\\')
	if i < 0 {
		return s
	}
	b := make([]byte, 0, len(s))
	for ; i >= 0; i = strings.IndexByte(s, '\\') {
		b, s = append(b, s[:i]...), s[i:]
		if s[1] != 'u' {
			b, s = append(b, "\"\\/\b\f\n\r\t"[strings.IndexByte(`"\/bfnrt`, s[1])]), s[2:]
			continue
		}
		r := escapedUnit(s)
		if s = s[6:]; strings.HasPrefix(s, `\u`) {
			if pair := utf16.DecodeRune(r, escapedUnit(s)); pair != utf8.RuneError {
				r, s = pair, s[6:]
			}
		}
		if utf16.IsSurrogate(r) {
			b = append(b, 0xED, 0x80|byte(r>>6)&0x3F, 0x80|byte(r)&0x3F)
		} else {
			b = utf8.AppendRune(b, r)
		}
	}
	return string(append(b, s...))
}

// escapedUnit reads the \uXXXX with which s starts.
func escapedUnit(s string) rune {
	unit, _ := strconv.ParseUint(s[2:6], 16, 16) // The JSON is valid.
	return rune(unit)
}

// decodeRune is [utf8.DecodeRuneInString] for what unquote returns.
func decodeRune(s string) (r rune, size int) {
	if len(s) >= 3 && s[0] == 0xED { // It may be a lone surrogate, which utf8 refuses.
		return 0xD000 | rune(s[1]&0x3F)<<6 | rune(s[2]&0x3F), 3
	}
	return utf8.DecodeRuneInString(s)
}
