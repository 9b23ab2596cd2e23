package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"strconv"
	"strings"
)

// follower is tail's side of the Kiosk framing: it prints what arrives, and keeps the
// cursor from which the next socket misses nothing.
type follower struct {
	targets []string
	out     io.Writer
	log     *slog.Logger

	reached   bool
	cursor    uint64
	hasCursor bool
	epoch     string

	// The rest belongs to one socket.
	welcomed string // the stream's epoch
	notices  int    // how many "subscribed" have come
	printed  uint64 // the last event's id
}

// begin starts a socket and returns its query.
func (f *follower) begin() url.Values {
	f.welcomed, f.notices, f.printed = "", 0, 0
	query := url.Values{"topic": f.targets, "epoch": {f.epoch}, "ping": {fmt.Sprint(pingEvery.Seconds())}}
	if f.hasCursor {
		query.Set("since", strconv.FormatUint(f.cursor, 10))
	}
	return query
}

func (f *follower) subscribed() bool { return f.notices >= len(f.targets) }

func (f *follower) handle(data []byte) error {
	var frame struct {
		Type, Identifier, Epoch, Reason, Detail string
		Reconnect                               bool
		Cursor                                  uint64
		Message                                 json.RawMessage
	}
	if err := json.Unmarshal(data, &frame); err != nil {
		return final{fmt.Errorf("the server does not speak jetbridge's protocol: %w; check --url", err)}
	}
	switch frame.Type {
	case "":
		return f.message(frame.Message)
	case "welcome":
		f.welcomed = frame.Epoch
	case "ping":
		if f.subscribed() {
			f.cursor = max(f.cursor, frame.Cursor)
		}
	case "reject_subscription":
		var asked struct{ Topic, Subject string }
		_ = json.Unmarshal([]byte(frame.Identifier), &asked) // the reason stands without it
		return final{fmt.Errorf("the bridge refuses %s: %s", strings.TrimSuffix(asked.Topic+":"+asked.Subject, ":"), frame.Reason)}
	case "disconnect":
		err := fmt.Errorf("the bridge closed the socket as %s: %s", frame.Reason, cmp.Or(frame.Detail, "it gave no detail"))
		switch {
		// An expired token is invited back, but tail has no other to bring.
		case frame.Reason == "token_expired", frame.Reason == "unauthorized", frame.Reason == "revoked":
			return final{fmt.Errorf("%w; give a valid token with --token%s", err, f.resumeHint())}
		case !frame.Reconnect:
			return final{err}
		}
		return err
	}
	return nil
}

func (f *follower) resumeHint() string {
	if f.epoch == "" {
		return ""
	}
	return fmt.Sprintf(", and go on with --since %d", f.cursor)
}

func (f *follower) message(data json.RawMessage) error {
	var m struct {
		Type, Topic, Reason string
		ID, Head            uint64
		Truncated           bool
	}
	if err := json.Unmarshal(data, &m); err != nil {
		return final{fmt.Errorf("the server does not speak jetbridge's protocol: %w; check --url", err)}
	}
	switch m.Type {
	case "unsubscribed":
		return final{fmt.Errorf("the bridge withdrew access to %s (%s)", m.Topic, m.Reason)}
	case "subscribed":
		f.notice(m.Head, m.Truncated)
		if !m.Truncated {
			return nil
		}
	case "":
		// An event that matches two targets comes twice in a row.
		if m.ID == f.printed {
			return nil
		}
		f.cursor, f.printed = m.ID, m.ID
	default:
		return nil
	}
	if _, err := f.out.Write(append(data, '\n')); err != nil {
		return final{err}
	}
	return nil
}

func (f *follower) notice(head uint64, truncated bool) {
	if !f.hasCursor {
		f.cursor, f.hasCursor, f.epoch = head, true, f.welcomed
	}
	// The targets share the cursor, so it leaves a lost history only once each has been told.
	if f.notices++; f.notices%len(f.targets) != 0 {
		return
	}
	// After other losses the head is no cursor: what remains is still to be replayed.
	if replaced := f.epoch != "" && f.epoch != f.welcomed; replaced || truncated && head < f.cursor {
		f.cursor = head
	}
	f.epoch, f.printed = f.welcomed, 0
	if f.notices == len(f.targets) {
		f.log.Info("following", "since", f.cursor)
	}
}
