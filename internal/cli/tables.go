package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/jetbridge/jetbridge/internal/support"
)

// printable escapes the characters that a terminal would take as commands, or would not show. It uses JSON's escapes, so JSON stays valid.
func printable(text string) string { return escapeUnless(unicode.IsPrint, text) }

// eventLine escapes the control codes that JSON allows in a string (U+007F to U+009F), and leaves the rest of an event as it was sent.
func eventLine(event []byte) string {
	return escapeUnless(func(r rune) bool { return r < ' ' || !unicode.IsControl(r) }, string(event))
}

func escapeUnless(keep func(rune) bool, text string) string {
	var b strings.Builder
	for _, r := range text {
		if keep(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// table aligns rows under a header. With no rows it returns the message in none instead.
func table(none string, header []string, rows [][]string) string {
	if len(rows) == 0 {
		return none + "\n"
	}
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush() // A builder cannot fail.
	return b.String()
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func targetOf(topic string, subject *string) string {
	if subject == nil {
		return topic
	}
	return topic + ":" + *subject
}

// connectionTables formats the open and the closed connections, with a row for each subscription,
// and then any bridges that are missing from the answer.
func connectionTables(page support.Page) string {
	header := func(when string) []string {
		return []string{when, "IDENTITY", "BRIDGE", "TRANSPORT", "FROM", "SUBSCRIPTION", "AFTER", "CURSOR", "NOTE"}
	}
	var open, closed, missing [][]string
	for _, c := range page.Connections {
		open = append(open, connectionRows(c, c.OpenedAt)...)
	}
	for _, c := range page.Closed {
		closed = append(closed, connectionRows(c, c.ClosedAt)...)
	}
	text := table("No open connections.", header("OPENED"), open) + "\n" + table("No closes or refusals are remembered.", header("CLOSED"), closed)
	for _, m := range page.Missing {
		missing = append(missing, []string{m.Bridge, formatTime(m.LastSeen), m.Reason + ": " + m.Detail})
	}
	if len(missing) > 0 {
		text += "\n" + table("", []string{"MISSING BRIDGE", "LAST SEEN", "REASON"}, missing)
	}
	return text
}

func connectionRows(c support.Connection, at time.Time) (rows [][]string) {
	add := func(target, after, cursor string, cause support.Cause, truncated string) {
		var notes []string
		if c.Observer {
			notes = append(notes, "observer")
		}
		if c.Refused {
			notes = append(notes, "refused")
		}
		if truncated != "" {
			notes = append(notes, "truncated: "+truncated)
		}
		if cause.Reason != "" {
			notes = append(notes, cause.Reason+": "+cause.Detail)
		}
		from := c.RemoteAddress
		if c.ForwardedFor != "" {
			from += " for " + c.ForwardedFor
		}
		rows = append(rows, []string{formatTime(at), c.Identity, c.Bridge, c.Transport, from, target, after, cursor, strings.Join(notes, "; ")})
	}
	for _, s := range c.Subscriptions {
		after, cursor := strconv.FormatUint(s.BeganAfter, 10), strconv.FormatUint(s.Cursor, 10)
		if c.Refused {
			after, cursor = "", ""
		}
		add(targetOf(s.Topic, s.Subject), after, cursor, cmp.Or(s.Cause, c.Cause), s.Truncated)
	}
	if c.MoreSubscriptions > 0 {
		add(fmt.Sprintf("(%d more)", c.MoreSubscriptions), "", "", c.Cause, "")
	}
	if len(rows) == 0 {
		add("", "", "", c.Cause, "")
	}
	return rows
}

func recordTable(page support.Records) string {
	var rows [][]string
	add := func(kind string, records []support.Record) {
		for _, r := range records {
			target, note := "(the whole identity)", ""
			if r.Topic != nil {
				target = targetOf(*r.Topic, r.Subject)
			}
			switch {
			case r.Lifted:
				note = "lifted by a later grant"
			case r.Unstored:
				note = "applies, but is not stored in NATS"
			}
			rows = append(rows, []string{kind, target, formatTime(r.At), note})
		}
	}
	add("grant", page.Grants)
	add("revocation", page.Revocations)
	return table("No grants or revocations are stored.", []string{"KIND", "OF", "AT", "NOTE"}, rows)
}
