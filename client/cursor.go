package client

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// Cursor is a place in a stream. Store it as it is. Besides an id, it holds what lets the
// bridge notice that the stream has been replaced or restored since. The empty cursor means now.
type Cursor string

// Start is the beginning of any stream.
const Start Cursor = ":0"

// At returns the cursor of a bare id, such as one that a person typed. Prefer a cursor from the bridge.
func At(id uint64) Cursor { return cursorOf("", id, "") }

// cursorOf returns "epoch:id:proof". The ids of the bridge's Server-Sent Events have the same form, so they work as cursors too.
func cursorOf(epoch string, id uint64, proof string) Cursor {
	return Cursor(strings.TrimSuffix(fmt.Sprintf("%s:%d:%s", epoch, id, proof), ":"))
}

// ID returns the id of the last event that the cursor has passed, or 0 if it has none.
func (c Cursor) ID() uint64 {
	_, id, _, _ := c.parts()
	return id
}

func (c Cursor) parts() (epoch string, id uint64, proof string, err error) {
	// An editor may have added a line break to a file that holds a cursor.
	epoch, rest, _ := strings.Cut(strings.TrimSpace(string(c)), ":")
	digits, proof, _ := strings.Cut(rest, ":")
	if id, err = strconv.ParseUint(digits, 10, 64); err != nil {
		return "", 0, "", fmt.Errorf("%.80q is not a cursor; for a bare id, use client.At", c)
	}
	return epoch, id, proof, nil
}

// addTo sets the URL parameters epoch and proof, and sets the parameter name to the id. The empty cursor sets nothing.
func (c Cursor) addTo(params url.Values, name string) error {
	if c == "" {
		return nil
	}
	epoch, id, proof, err := c.parts()
	params.Set(name, strconv.FormatUint(id, 10))
	params.Set("epoch", epoch)
	params.Set("proof", proof)
	return err
}
