package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/internal/charset"
)

// maxInput limits the input of pub, which reads and validates all of it before publishing.
const maxInput = 256 << 20

// message is one JSON value of the input, byte for byte. place says where it stood, for errors.
type message struct {
	body  []byte
	place string
}

// readInput gives up when ctx ends, so that Ctrl-C works while it waits on a terminal.
func readInput(ctx context.Context, stdin io.Reader) ([]byte, error) {
	var input []byte
	done := make(chan error, 1)
	go func() {
		var err error
		input, err = io.ReadAll(io.LimitReader(stdin, maxInput+1))
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, errors.New("interrupted; nothing was published")
	case err := <-done:
		if err != nil {
			return nil, fmt.Errorf("read standard input: %w", err)
		}
	}
	if len(input) > maxInput {
		return nil, errors.New("standard input is larger than 256 MiB; publish it in parts")
	}
	return charset.ToUTF8(input), nil
}

// splitMessages returns each top-level JSON value of the input. If the input is a single array,
// it returns the array's elements instead.
func splitMessages(source string, input []byte) ([]message, error) {
	messages, err := splitValues(source, input, false)
	if err == nil && len(messages) == 1 && messages[0].body[0] == '[' {
		messages, err = splitValues(source, input, true)
	}
	if err == nil && len(messages) == 0 {
		err = fmt.Errorf("%s holds no message; give one JSON value, an array of them, or JSON Lines", source)
	}
	return messages, err
}

func splitValues(source string, input []byte, inArray bool) ([]message, error) {
	// Repeated names and lone surrogates are left for the message's validation.
	dec := jsontext.NewDecoder(bytes.NewBuffer(input), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if inArray {
		if _, err := dec.ReadToken(); err != nil {
			return nil, err
		}
	}
	line, countedTo := 1, 0
	// placeOf moves line on to offset, which must not be before that of the last call.
	placeOf := func(offset int) string {
		line, countedTo = line+bytes.Count(input[countedTo:offset], []byte("\n")), offset
		return fmt.Sprintf("%s, line %d", source, line)
	}
	var messages []message
	for !inArray || dec.PeekKind() != ']' {
		previousEnd := int(dec.InputOffset())
		value, err := dec.ReadValue()
		if errors.Is(err, io.EOF) {
			break
		}
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			// The parser notices an unfinished line only on the next one, so the error names both.
			start := placeOf(len(input) - len(bytes.TrimLeft(input[previousEnd:], " \t\r\n")))
			noticedAt, startLine := "", line
			if placeOf(max(countedTo, min(int(syntax.ByteOffset), len(input)))); line != startLine {
				noticedAt = fmt.Sprintf(" on line %d", line)
			}
			return nil, fmt.Errorf("%s: not valid JSON: %w%s; nothing was published", start, syntax.Err, noticedAt)
		} else if err != nil {
			return nil, err
		}
		end := int(dec.InputOffset())
		m := message{body: input[end-len(value) : end], place: placeOf(end - len(value))}
		if inArray {
			m.place += fmt.Sprintf(", array index %d", len(messages))
		}
		messages = append(messages, m)
	}
	return messages, nil
}
