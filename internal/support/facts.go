package support

import (
	"slices"
	"time"
)

// kind says what a fact shows about an event and an identity.
type kind string

// What became of the event on a subscription that covers it.
const (
	confirmed     kind = "confirmed"      // it was written, and the client has answered a ping since, or uses SSE, which has no answer
	written       kind = "written"        // it was written, or was being written when the connection closed, and no answer followed
	resumedPast   kind = "resumed_past"   // a client came with a cursor at or above it
	waiting       kind = "waiting"        // an open subscription has yet to reach it
	rejectedThere kind = "rejected_there" // the subscription's bridge rejects it
	takenAway     kind = "taken_away"     // access was revoked before it was written
	cutOff        kind = "cut_off"        // the subscription ended or was truncated before it was written
)

// What happened up to the time at which the event was stored.
const (
	connected         kind = "connected"          // a connection was open then
	admitted          kind = "admitted"           // a credential was accepted
	subscribed        kind = "subscribed"         // a subscription to the event's subject began
	left              kind = "left"               // such a subscription, or a connection, ended
	withdrawn         kind = "withdrawn"          // such a subscription lost its access
	subscribeRefused  kind = "subscribe_refused"  // such a subscription was refused
	connectionRefused kind = "connection_refused" // a connection was refused before it named a subscription
	identityRevoked   kind = "identity_revoked"   // all of the identity's credentials were revoked
	subjectRevoked    kind = "subject_revoked"    // a revocation of the event's subject was stored
	subjectGranted    kind = "subject_granted"    // a grant of the event's subject was stored
)

// What happened afterwards. These never decide a verdict, and only add to its detail.
const (
	refusedLater    kind = "refused_later"
	subscribedLater kind = "subscribed_later"
)

// fact is one thing that a bridge knows. The zero fact is older than any other.
type fact struct {
	At time.Time `json:"at"`
	// Text tells it to an operator, in whole sentences.
	Text string `json:"text,omitzero"`
}

// facts holds the latest fact of each kind, so its size does not depend on the identity's past.
type facts map[kind]fact

func (f facts) add(k kind, at time.Time, text string) {
	if known, ok := f[k]; !ok || at.After(known.At) {
		f[k] = fact{at, text}
	}
}

func (f facts) has(k kind) bool {
	_, ok := f[k]
	return ok
}

// stands reports whether there is a fact of a kind, and no later one of the kinds that undo it.
func (f facts) stands(k kind, undoneBy ...kind) bool {
	for _, other := range undoneBy {
		if f[other].At.After(f[k].At) {
			return false
		}
	}
	return f.has(k)
}

// finding is what one bridge, or all together, know about an event and an identity.
type finding struct {
	Facts facts `json:"facts"`
	// Following lists some of what the identity was subscribed to when the event was stored.
	Following []string `json:"following,omitzero"`
	// Forgotten is the time up to which the identity's past may be incomplete. Every connection
	// and subscription that ended later is remembered.
	Forgotten time.Time `json:"forgotten,omitzero"`
}

// maxFollowing limits the length of [finding.Following].
const maxFollowing = 50

func (f *finding) addFollowing(targets ...string) {
	f.Following = append(f.Following, targets...)
	slices.Sort(f.Following)
	f.Following = slices.Compact(f.Following)
	f.Following = f.Following[:min(len(f.Following), maxFollowing)]
}

func (f *finding) merge(other finding) {
	for k, fact := range other.Facts {
		f.Facts.add(k, fact.At, fact.Text)
	}
	f.addFollowing(other.Following...)
	f.Forgotten = later(f.Forgotten, other.Forgotten)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
