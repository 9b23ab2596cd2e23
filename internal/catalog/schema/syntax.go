package schema

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// likeJavaScript accepts what JSON.parse accepts: repeated names, and the escaped lone
// surrogate that JavaScript writes for a string cut inside an emoji. These options also
// accept invalid UTF-8, so checkUTF8AndDepth must run first.
var likeJavaScript = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// checkUTF8AndDepth runs before any recursive parsing. It also reports whether there is
// whitespace between tokens. The caller starts the error's sentence, as in "the message ...".
func checkUTF8AndDepth(text []byte, maxDepth int) (hasWhitespace bool, err error) {
	if !utf8.Valid(text) {
		return false, errors.New("is not UTF-8, as JSON must be")
	}
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			if depth++; depth > maxDepth {
				return false, fmt.Errorf("nests deeper than %d levels (limits.max_event_depth)", maxDepth)
			}
		case '}', ']':
			depth--
		case ' ', '\t', '\r', '\n':
			hasWhitespace = true
		}
	}
	return hasWhitespace, nil
}

// reader is a decoder over bytes in memory. Given a bytes.Buffer, jsontext does
// not copy, so the values it returns are parts of the text and stay valid.
type reader struct {
	jsontext.Decoder
	buf bytes.Buffer
}

var readers = sync.Pool{New: func() any { return new(reader) }}

func newReader(text []byte, opts jsontext.Options) *reader {
	r := readers.Get().(*reader)
	r.buf = *bytes.NewBuffer(text)
	r.Reset(&r.buf, opts)
	return r
}

func (r *reader) release() {
	r.buf = bytes.Buffer{}
	r.Reset(&r.buf)
	readers.Put(r)
}

// end checks that nothing follows the value just read.
func (r *reader) end() error {
	if len(bytes.TrimLeft(r.UnreadBuffer(), " \t\r\n")) > 0 {
		return errors.New("more text follows the value")
	}
	return nil
}

// checkSyntax says why a text is not one JSON value. The caller starts the error's
// sentence, as in "the message ...".
func checkSyntax(text []byte, opts jsontext.Options) error {
	r := newReader(text, opts)
	defer r.release()
	_, err := r.ReadValue()
	if err == nil {
		err = r.end()
	}
	var syntax *jsontext.SyntacticError
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF):
		return errors.New("is empty, where JSON was expected")
	case errors.As(err, &syntax):
		where := fmt.Sprintf("at byte %d", syntax.ByteOffset)
		if syntax.JSONPointer != "" {
			where += " in " + quote(memberPath("", syntax.JSONPointer))
		}
		return fmt.Errorf("is not valid JSON %s: %s", where, oneLine(syntax.Err.Error()))
	default:
		return fmt.Errorf("is not valid JSON: %w", err)
	}
}

// unquote decodes a well-formed JSON string, without copying if it has no escapes. A lone
// surrogate is encoded like any other code point (WTF-8). Other decoders replace it with
// U+FFFD, which would make two different keys equal.
func unquote(raw []byte) []byte {
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	out := make([]byte, 0, len(raw))
	for s := raw[1 : len(raw)-1]; len(s) > 0; {
		switch {
		case s[0] != '\\':
			out, s = append(out, s[0]), s[1:]
		case s[1] != 'u':
			out, s = append(out, escapes[s[1]]), s[2:]
		default:
			r := codeUnit(s)
			s = s[6:]
			if pair := utf16.DecodeRune(r, codeUnit(s)); pair != utf8.RuneError {
				r, s = pair, s[6:]
			}
			if utf16.IsSurrogate(r) {
				out = append(out, 0xed, 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f) // by hand, as AppendRune would write U+FFFD
			} else {
				out = utf8.AppendRune(out, r)
			}
		}
	}
	return out
}

var escapes = [...]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// codeUnit is the value of the \u escape that s starts with, or 0.
func codeUnit(s []byte) rune {
	if !bytes.HasPrefix(s, []byte(`\u`)) {
		return 0
	}
	n, _ := strconv.ParseUint(string(s[2:6]), 16, 16) // the decoder has checked the digits
	return rune(n)
}
