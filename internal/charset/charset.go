// Package charset turns the bytes of a file or a request into UTF-8 text.
package charset

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ToUTF8 returns a copy of data without its byte order mark, converted from UTF-16 if
// the mark says so. Other bytes are unchanged, so invalid UTF-8 stays invalid. A caller
// that accepts only UTF-8 must validate data first.
func ToUTF8(data []byte) []byte {
	// These transformers fail only on a short buffer, which Bytes handles.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}
