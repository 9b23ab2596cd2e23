package support

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// manual is the page that has a heading for each verdict.
const manual = "https://github.com/jetbridge/jetbridge/blob/main/docs/troubleshoot.md"

// The verdicts.
const (
	sent          = "sent"
	unconfirmed   = "unconfirmed"
	pending       = "pending"
	interrupted   = "interrupted"
	offline       = "offline"
	notSubscribed = "not_subscribed"
	revoked       = "revoked"
	refused       = "refused"
	notInAudience = "not_in_audience"
	rejected      = "rejected"
	lost          = "lost"
	removed       = "removed"
	noSuchEvent   = "no_such_event"
	unknown       = "unknown"
)

var advice = map[string]string{
	sent:          "Look at the page's handler, and check that the user was looking at the tab or device that got the event.",
	unconfirmed:   "Check the user's network; the page gets the event when it reconnects with its cursor.",
	pending:       "Ask again shortly, and if this lasts, look for a slow network or a page that has stopped reading.",
	interrupted:   "Make sure that the page resumes from its cursor, and reads its data again when it is told truncated.",
	offline:       "If the page was open, find out why it did not reconnect; one that resumes from its cursor gets the event.",
	notSubscribed: "Compare the subject that the page subscribes to with the one that the producer publishes to.",
	revoked:       "If the user should have access, grant it again or issue a newer token, and have the page subscribe again.",
	refused:       "Remove the cause of the refusal, and have the page subscribe again.",
	notInAudience: "Compare the identity's spelling with the audience or the subject that the producer gave.",
	rejected:      "Correct the message or the topic's schema, and publish the change again.",
	lost:          "Correct what the producer could not publish, and publish the change again.",
	removed:       "Ask sooner or keep events for longer; a page that had not read this one is told truncated when it resumes.",
	noSuchEvent:   "Check the id and the topic, as each stream has its own ids.",
	unknown:       "Ask again if a bridge did not answer, and set log.level to debug to keep these facts beyond a restart.",
}

// blindSpot is the part of an identity's past that the bridges may not know, with a sentence that says why.
type blindSpot struct {
	// until is the time after which everything is known.
	until time.Time
	why   string
}

// judge returns the verdict on an event that was stored at a time, and that the identity may see.
// If that time is in the blind spot, the verdict is unknown, unless it rests on a write, an open
// subscription or a stored revocation.
func (f finding) judge(storedAt time.Time, blind blindSpot) (verdict, detail string) {
	if verdict, detail = f.delivery(); verdict == "" {
		verdict, detail = f.obstacle(blind)
	}
	switch {
	case verdict == sent || storedAt.After(blind.until):
		return verdict, detail
	case verdict == unconfirmed || verdict == pending || verdict == revoked && f.Facts.revocationStands():
		return verdict, sentences(detail, blind.why)
	case verdict == offline:
		return unknown, sentences(blind.why, "No connection from the time of the event is remembered.", f.beforeAndAfter())
	}
	return unknown, sentences(blind.why, "This much is known.", detail)
}

// delivery returns the verdict that follows from a subscription that covers the event, if there was one.
func (f finding) delivery() (verdict, detail string) {
	switch known := f.Facts; {
	case known.has(confirmed):
		return sent, known[confirmed].Text
	case known.has(written) && known.has(resumedPast):
		return sent, sentences("The event was written to a connection that did not confirm it.", known[resumedPast].Text)
	case known.has(waiting):
		return pending, known[waiting].Text
	case known.has(written):
		return unconfirmed, known[written].Text
	case known.has(rejectedThere):
		return rejected, known[rejectedThere].Text
	case known.has(takenAway):
		return revoked, known[takenAway].Text
	case known.has(cutOff):
		return interrupted, sentences(known[cutOff].Text, known[resumedPast].Text)
	}
	return "", ""
}

// obstacle says why no subscription covered the event when it was stored.
func (f finding) obstacle(blind blindSpot) (verdict, detail string) {
	known := f.Facts
	// A fact counts only if it is from after the blind spot, as something unknown may have undone an earlier one.
	stands := func(k kind, undoneBy ...kind) bool {
		return known.stands(k, undoneBy...) && known[k].At.After(blind.until)
	}
	switch {
	case known.revocationStands():
		return revoked, known[subjectRevoked].Text
	case stands(identityRevoked, admitted) && !known.has(connected):
		return revoked, known[identityRevoked].Text
	case stands(withdrawn, subscribed):
		return revoked, known[withdrawn].Text
	case stands(subscribeRefused, subscribed):
		return refused, known[subscribeRefused].Text
	case known.has(connected):
		return notSubscribed, sentences(fmt.Sprintf("When the event was stored, the identity was connected, and followed %s.", cmp.Or(quoteSome(f.Following), "nothing")), f.afterwards())
	case stands(connectionRefused, admitted):
		return refused, known[connectionRefused].Text
	}
	return offline, sentences("When the event was stored, the identity had no connection.", f.beforeAndAfter())
}

// revocationStands reports whether the event's subject was revoked, and neither granted nor subscribed to since.
// The store that all bridges share has the revocation, so no blind spot hides it.
func (f facts) revocationStands() bool { return f.stands(subjectRevoked, subjectGranted, subscribed) }

// beforeAndAfter tells what came before and after a time without a connection.
func (f finding) beforeAndAfter() string { return sentences(f.Facts[left].Text, f.afterwards()) }

// afterwards tells of a subscription or a refusal that came too late for the event, if there was one.
func (f finding) afterwards() string {
	return cmp.Or(f.Facts[resumedPast].Text, f.Facts[subscribedLater].Text, f.Facts[refusedLater].Text)
}

// sentences joins the texts that are not empty.
func sentences(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(s string) bool { return s == "" }), " ")
}

// quoteSome lists the first few texts.
func quoteSome(texts []string) string {
	const most = 10
	var quoted []string
	for _, text := range texts[:min(len(texts), most)] {
		quoted = append(quoted, strconv.Quote(text))
	}
	if len(texts) > most {
		quoted = append(quoted, "and more")
	}
	return strings.Join(quoted, ", ")
}
