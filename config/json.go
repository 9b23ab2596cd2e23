package config

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// maxSchemaBytes bounds a schema, which YAML aliases can make far larger than its file.
const maxSchemaBytes = 8 << 20

type jsonReader struct {
	dec     *jsontext.Decoder
	text    []byte
	at      place
	counted int64 // the offset up to which at.line is counted
}

func parseJSON(source string, text []byte) (*node, error) {
	r := &jsonReader{dec: jsontext.NewDecoder(bytes.NewReader(text)), text: text, at: place{source, 1}}
	root, err := r.value()
	if errors.Is(err, io.EOF) {
		return &node{at: r.at}, nil
	}
	if err == nil {
		if _, err = r.token(); err == nil {
			return nil, r.at.errorf("a second JSON value begins here; a file holds one")
		} else if errors.Is(err, io.EOF) {
			return root, nil
		}
	}
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return nil, r.at.errorf("%w", err)
	}
	at := place{source, lineAt(text, syntax.ByteOffset)}
	if errors.Is(err, jsontext.ErrDuplicateName) {
		return nil, at.errorf("the key %.40q is given twice; keep one", syntax.JSONPointer.LastToken())
	}
	return nil, at.errorf("not valid JSON: %w (JSON has no comments or trailing commas; a .yaml file may)", syntax.Err)
}

func (r *jsonReader) token() (jsontext.Token, error) {
	token, err := r.dec.ReadToken()
	offset := r.dec.InputOffset()
	r.at.line += bytes.Count(r.text[r.counted:offset], []byte("\n"))
	r.counted = offset
	return token, err
}

func (r *jsonReader) value() (*node, error) {
	token, err := r.token()
	if err != nil {
		return nil, err
	}
	n := &node{at: r.at}
	switch token.Kind() {
	case 'n':
		return n, nil
	case '"':
		n.kind, n.text = scalar, token.String()
		return n, nil
	case '[':
		for n.kind = list; r.dec.PeekKind() != ']'; {
			item, err := r.value()
			if err != nil {
				return nil, err
			}
			n.items = append(n.items, item)
		}
	case '{':
		for n.kind = mapping; r.dec.PeekKind() != '}'; {
			key, err := r.value()
			if err != nil {
				return nil, err
			}
			value, err := r.value()
			if err != nil {
				return nil, err
			}
			n.members = append(n.members, member{key.text, key.at, value})
		}
	default:
		n.kind, n.text, n.literal = scalar, token.String(), token.String()
		return n, nil
	}
	_, err = r.token() // the closing bracket
	return n, err
}

// json returns the node as compact JSON, with its members in order.
func (n *node) json() ([]byte, error) {
	var out bytes.Buffer
	if err := n.encode(jsontext.NewEncoder(&out)); err != nil {
		return nil, err
	}
	return bytes.TrimSpace(out.Bytes()), nil
}

func (n *node) encode(enc *jsontext.Encoder) error {
	if enc.OutputOffset() > maxSchemaBytes {
		return errors.New("it is larger than 8 MiB")
	}
	switch {
	case n.kind == null:
		return enc.WriteToken(jsontext.Null)
	case n.literal != "":
		return enc.WriteValue(jsontext.Value(n.literal))
	case n.kind == scalar:
		return enc.WriteToken(jsontext.String(n.text))
	}
	begin, end, children := jsontext.BeginArray, jsontext.EndArray, n.items
	if n.kind == mapping {
		begin, end = jsontext.BeginObject, jsontext.EndObject
		for _, m := range n.members {
			children = append(children, &node{kind: scalar, text: m.key}, m.value)
		}
	}
	if err := enc.WriteToken(begin); err != nil {
		return err
	}
	for _, child := range children {
		if err := child.encode(enc); err != nil {
			return err
		}
	}
	return enc.WriteToken(end)
}
