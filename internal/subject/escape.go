package subject

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// EscapeToken turns a value, such as a column's, into one literal token of a subject.
// It percent-encodes %, the dot, the wildcards, commas, whitespace, control characters
// and bytes that are not UTF-8, so two values never share a token. An empty value
// stays empty, and is not a token.
func EscapeToken(value string) string {
	var token strings.Builder
	for value != "" {
		r, size := utf8.DecodeRuneInString(value)
		if strings.ContainsRune("%.*>,", r) || unicode.IsSpace(r) || unicode.IsControl(r) || r == utf8.RuneError && size == 1 {
			for i := range size {
				fmt.Fprintf(&token, "%%%02X", value[i])
			}
		} else {
			token.WriteString(value[:size])
		}
		value = value[size:]
	}
	return token.String()
}
