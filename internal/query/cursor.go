package query

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// maxCursorKeys bounds the bytes of the sort keys in a cursor, so that its URL is short enough for proxies.
const maxCursorKeys = 1500

// tieBreakers counts the sort keys that follow the order's fields: a row's subject, type and key.
const tieBreakers = 3

// cursor says where a page ended in a query's order. It is not a cursor of a feed.
//
// Its text is base64. The bytes are a checksum of the order parameter, followed by the last
// row's sort keys as a JSON array. If that array is too long, # and its hash replace it.
type cursor struct {
	// Only one of keys and hash is set. hash includes the #.
	keys []value
	hash string
}

var (
	errBadCursor = invalid("after", "it is not the next of an answer with this order")
	errRowIsGone = invalid("after", "the row that ended the last page has changed, and its sort keys were too long to keep; start from the first page")
)

func (q *Query) cursorPrefix() string {
	return string(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE([]byte(q.orderText))))
}

// encodeKeys returns an event's sort keys as a cursor holds them: a JSON array, or # and its hash.
func (q *Query) encodeKeys(event string, fields []string) string {
	e := q.fields.readEvent(event, fields)
	keys := make([]string, 0, len(q.order)+tieBreakers)
	for _, f := range q.order {
		switch valueOf(fields[f.slot]).kind {
		case null:
			keys = append(keys, "null")
		case composite:
			keys = append(keys, "[]")
		default:
			keys = append(keys, fields[f.slot])
		}
	}
	encoded := "[" + strings.Join(append(keys, e.subject, e.typ, e.key), ",") + "]"
	if len(encoded) > maxCursorKeys {
		hash := sha256.Sum256([]byte(encoded))
		return "#" + string(hash[:])
	}
	return encoded
}

func (q *Query) cursorAfter(event string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(q.cursorPrefix() + q.encodeKeys(event, make([]string, q.slots))))
}

func (q *Query) parseCursor(encoded string) (*cursor, error) {
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	s, sameOrder := strings.CutPrefix(string(decoded), q.cursorPrefix())
	switch {
	case err != nil || !sameOrder || len(s) > maxCursorKeys:
		return nil, errBadCursor
	case len(s) == 1+sha256.Size && s[0] == '#':
		return &cursor{hash: s}, nil
	case !strings.HasPrefix(s, "[") || !jsontext.Value(s).IsValid(jsontext.AllowInvalidUTF8(true)):
		return nil, errBadCursor
	}
	c := new(cursor)
	for i := skipSeparators(s, 1); s[i] != ']'; {
		end := skipValue(s, i)
		c.keys = append(c.keys, valueOf(s[i:end]))
		i = skipSeparators(s, end)
	}
	if len(c.keys) != len(q.order)+tieBreakers {
		return nil, errBadCursor
	}
	return c, nil
}
