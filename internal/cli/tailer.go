package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"log/slog"
	"net/url"
	"slices"
	"strconv"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// tailer is a client of the Kiosk framing. It prints the events that arrive, and keeps
// the cursor from which the next socket resumes.
type tailer struct {
	targets []string
	out     *log.Logger // keeps the lines of several tailers whole
	log     *slog.Logger
	// start runs a tailer for the targets of other streams, as a socket serves only one.
	start func(*tailer)
	// elsewhere holds those targets until this tailer's own have been accepted.
	elsewhere []string
	// severalStreams is true if this is not the only tailer.
	severalStreams bool

	everConnected bool
	cursor        uint64
	hasCursor     bool
	epoch         string

	// These fields are reset for each socket.
	socketEpoch string // the epoch in the welcome frame
	notices     int    // the number of "subscribed" notices received
	lastPrinted uint64 // the last event's id
}

// newSocket resets the state of the socket, and returns the query to connect with.
func (f *tailer) newSocket() url.Values {
	f.socketEpoch, f.notices, f.lastPrinted = "", 0, 0
	query := url.Values{"topic": f.targets, "epoch": {f.epoch}, "ping": {fmt.Sprint(pingEvery.Seconds())}}
	if f.hasCursor {
		query.Set("since", strconv.FormatUint(f.cursor, 10))
	}
	return query
}

func (f *tailer) subscribed() bool { return f.notices >= len(f.targets) }

func (f *tailer) handle(data []byte) error {
	var frame struct {
		Type, Identifier, Epoch, Reason, Detail, Stream string
		Reconnect                                       bool
		Cursor                                          uint64
		Message                                         json.RawMessage
	}
	if err := json.Unmarshal(data, &frame); err != nil {
		return fatalError{fmt.Errorf("the server does not speak jetbridge's protocol: %w; check --url", err)}
	}
	switch frame.Type {
	case "":
		return f.onMessage(frame.Message)
	case "welcome":
		f.socketEpoch = frame.Epoch
	case "ping":
		if f.subscribed() {
			f.cursor = max(f.cursor, frame.Cursor)
		}
	case "reject_subscription":
		var asked subject.Filter
		_ = json.Unmarshal([]byte(frame.Identifier), &asked) // the reason is useful even without the topic
		if frame.Stream != "" && f.epoch == "" {
			return f.setAside(asked.Target(), frame.Stream)
		}
		return fatalError{fmt.Errorf("the bridge refuses %s: %s", asked.Target(), frame.Reason)}
	case "disconnect":
		err := fmt.Errorf("the bridge closed the socket as %s: %s", frame.Reason, cmp.Or(frame.Detail, "it gave no detail"))
		switch {
		// The bridge allows a reconnect after a token expires, but tail has no new token.
		case frame.Reason == "token_expired", frame.Reason == "unauthorized", frame.Reason == "revoked":
			return fatalError{fmt.Errorf("%w; give a valid token with --token%s", err, f.resumeHint())}
		case !frame.Reconnect:
			return fatalError{err}
		}
		return err
	}
	return nil
}

// setAside takes a target of another stream off this socket. The bridge rejects all such
// targets before it sends the first "subscribed".
func (f *tailer) setAside(target, stream string) error {
	if f.cursor > 0 {
		return fatalError{fmt.Errorf("--since is an id of one stream, but %s is on another (%s); run tail once for each stream", target, stream)}
	}
	f.targets = slices.DeleteFunc(f.targets, func(t string) bool { return t == target })
	f.elsewhere, f.severalStreams = append(f.elsewhere, target), true
	return nil
}

func (f *tailer) resumeHint() string {
	if f.epoch == "" || f.severalStreams {
		return ""
	}
	return fmt.Sprintf(", and go on with --since %d", f.cursor)
}

func (f *tailer) onMessage(data json.RawMessage) error {
	var m struct {
		Type, Topic, Reason string
		ID, Head            uint64
		Truncated           bool
	}
	if err := json.Unmarshal(data, &m); err != nil {
		return fatalError{fmt.Errorf("the server does not speak jetbridge's protocol: %w; check --url", err)}
	}
	switch m.Type {
	case "unsubscribed":
		return fatalError{fmt.Errorf("the bridge withdrew access to %s (%s)", m.Topic, m.Reason)}
	case "subscribed":
		f.onSubscribed(m.Head, m.Truncated)
		if !m.Truncated {
			return nil
		}
	case "":
		// An event that matches two targets comes twice in a row.
		if m.ID == f.lastPrinted {
			return nil
		}
		f.cursor, f.lastPrinted = m.ID, m.ID
	default:
		return nil
	}
	if err := f.out.Output(0, eventLine(data)); err != nil {
		return fatalError{err}
	}
	return nil
}

func (f *tailer) onSubscribed(head uint64, truncated bool) {
	if len(f.elsewhere) > 0 {
		f.start(&tailer{targets: f.elsewhere, out: f.out, log: f.log, start: f.start, severalStreams: true, everConnected: true, hasCursor: f.hasCursor})
		f.elsewhere = nil
	}
	if !f.hasCursor {
		f.cursor, f.hasCursor, f.epoch = head, true, f.socketEpoch
	}
	// The targets share one cursor, so it moves to a new epoch only after every target's notice.
	if f.notices++; f.notices%len(f.targets) != 0 {
		return
	}
	// Jump to the head only if the stream was replaced or rolled back. After any other
	// loss, the bridge still replays the events that remain.
	if replaced := f.epoch != "" && f.epoch != f.socketEpoch; replaced || truncated && head < f.cursor {
		f.cursor = head
	}
	f.epoch, f.lastPrinted = f.socketEpoch, 0
	if f.notices == len(f.targets) {
		f.log.Info("following", "since", f.cursor)
	}
}
