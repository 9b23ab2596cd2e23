package client

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	pingEvery = 5 * time.Second
	// maxSilence is how long a connection may send nothing before it counts as lost.
	maxSilence = 3 * pingEvery
	// maxLineBytes is above the largest limits.max_event_bytes.
	maxLineBytes = 32 << 20
)

var errSilence = fmt.Errorf("the bridge has sent nothing for %s", maxSilence)

// block is one Server-Sent Event. The bridge gives each field at most once.
type block struct {
	id Cursor
	// data holds a message, and comment a welcome or a disconnect.
	data, comment []byte
}

// blockReader reads a response's Server-Sent Events.
type blockReader struct{ lines *bufio.Scanner }

func newBlockReader(body io.Reader) blockReader {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxLineBytes)
	return blockReader{lines}
}

// next returns only whole blocks, so a response that is cut never gives an id without its event.
func (r blockReader) next() (b block, err error) {
	for r.lines.Scan() {
		line := r.lines.Bytes()
		if len(line) == 0 {
			return b, nil
		}
		switch name, value, _ := bytes.Cut(line, []byte(": ")); string(name) {
		case "id":
			b.id = Cursor(value)
		case "data":
			b.data = bytes.Clone(value)
		case "":
			// The last comment has no blank line after it. One within an event is a proxy's.
			if b.id == "" && b.data == nil {
				return block{comment: bytes.Clone(value)}, nil
			}
		}
	}
	if err = r.lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return block{}, notABridge(err)
	} else if err == nil {
		err = errors.New("the connection ended")
	}
	return block{}, interruption{err}
}

// watchedReader runs a timer only while it waits for bytes, so a slow handler is not taken for a silent bridge.
type watchedReader struct {
	io.Reader
	silence *time.Timer
}

func (r watchedReader) Read(p []byte) (int, error) {
	r.silence.Reset(maxSilence)
	defer r.silence.Stop()
	return r.Reader.Read(p)
}
