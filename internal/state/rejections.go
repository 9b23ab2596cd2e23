package state

import (
	"slices"

	"github.com/jetbridge/jetbridge/internal/subject"
)

const (
	// maxRejections bounds the rejections that a topic tracks one by one.
	maxRejections = 10_000
	// rejectionOverhead is about what a rejection takes in the journal, without its subject.
	rejectionOverhead = 64
)

// rejections are the rejected changes that would alter the fold if they were valid. A
// rejection is forgotten once a later change, reset or snapshot makes it irrelevant.
//
// Each rejection names the rules that rejected it. A bridge with the same rules has nothing
// to do. A bridge with other rules must validate the message again; see revalidate.go.
type rejections struct {
	// rules identify this bridge's schemas and limits for the topic.
	rules string
	byID  map[uint64]*rejection
	// bySubject lists the ids for each entity. Control messages have the zero key.
	bySubject map[string]map[key][]uint64
	// overflow holds the rules under which a rejection came that did not fit.
	overflow map[string]bool
	// counts has the number of rejections for each verdict.
	counts [undecided + 1]int
	// bytes is about what the rejections take in the journal.
	bytes int64
}

type rejection struct {
	subject string
	key     key
	rules   string
	// verdict is this process's own. It is not stored.
	verdict verdict
}

// verdict says what this bridge's rules make of a rejected message. A higher one is worse for a read.
type verdict uint8

const (
	// invalid: these rules reject the message too, so the state lacks nothing.
	invalid verdict = iota
	// lost: the message may be valid, but it cannot be applied, so the state is incomplete.
	lost
	// undecided: the message has yet to be validated again, so reads must wait.
	undecided
)

func newRejections(rules string) rejections {
	return rejections{rules: rules, byID: map[uint64]*rejection{}, bySubject: map[string]map[key][]uint64{}, overflow: map[string]bool{}}
}

func (r *rejection) entry(id uint64) entry {
	return entry{Op: opRejected, Subject: r.subject, Key: string(r.key[:]), ID: id, Rules: r.rules}
}

func (rs *rejections) empty() bool { return len(rs.byID) == 0 && len(rs.overflow) == 0 }

// add records an opRejected entry. It may repeat a known id, with the same rules or with others.
func (rs *rejections) add(e *entry) {
	r := rs.byID[e.ID]
	if r == nil {
		if len(rs.byID) >= maxRejections {
			rs.overflow[e.Rules] = true
			return
		}
		r = &rejection{subject: e.Subject, key: e.key(), verdict: undecided}
		if rs.bySubject[r.subject] == nil {
			rs.bySubject[r.subject] = map[key][]uint64{}
		}
		rs.byID[e.ID] = r
		rs.bySubject[r.subject][r.key] = append(rs.bySubject[r.subject][r.key], e.ID)
		rs.counts[undecided]++
		rs.bytes += rejectionOverhead + int64(len(r.subject))
	}
	if r.rules = e.Rules; r.rules == rs.rules {
		rs.decide(r, invalid)
	}
}

func (rs *rejections) decide(r *rejection, v verdict) {
	rs.counts[r.verdict]--
	rs.counts[v]++
	r.verdict = v
}

// forget drops the rejections of one entity whose ids match.
func (rs *rejections) forget(subject string, k key, match func(id uint64) bool) {
	keys := rs.bySubject[subject]
	if len(keys[k]) == 0 {
		return
	}
	keys[k] = slices.DeleteFunc(keys[k], func(id uint64) bool {
		if !match(id) {
			return false
		}
		rs.counts[rs.byID[id].verdict]--
		rs.bytes -= rejectionOverhead + int64(len(subject))
		delete(rs.byID, id)
		return true
	})
	if len(keys[k]) == 0 {
		delete(keys, k)
	}
	if len(keys) == 0 {
		delete(rs.bySubject, subject)
	}
}

func (rs *rejections) forgetInSubject(subject string, match func(id uint64) bool) {
	for k := range rs.bySubject[subject] {
		rs.forget(subject, k, match)
	}
}

func (rs *rejections) forgetInTopic(match func(id uint64) bool) {
	for subject := range rs.bySubject {
		rs.forgetInSubject(subject, match)
	}
}

// overflowedElsewhere reports whether other rules than this bridge's rejected messages that are not tracked.
func (rs *rejections) overflowedElsewhere() bool {
	return len(rs.overflow) > 1 || len(rs.overflow) == 1 && !rs.overflow[rs.rules]
}

// worst returns the worst verdict among the rejections that a filter selects.
func (rs *rejections) worst(only subject.Filter) (worst verdict) {
	switch {
	case rs.overflowedElsewhere():
		return undecided
	case rs.counts[invalid] == len(rs.byID):
		return invalid
	case only.WholeTopic() && rs.counts[undecided] > 0:
		return undecided
	case only.WholeTopic():
		return lost
	case only.OneSubject():
		return rs.worstIn(only.Subject)
	}
	for subject := range rs.bySubject {
		if only.MatchesSubject(subject) {
			worst = max(worst, rs.worstIn(subject))
		}
	}
	return worst
}

func (rs *rejections) worstIn(subject string) (worst verdict) {
	for _, ids := range rs.bySubject[subject] {
		for _, id := range ids {
			worst = max(worst, rs.byID[id].verdict)
		}
	}
	return worst
}

// entries ranges over the entries that rebuild the rejections, for a compaction.
func (rs *rejections) entries(yield func(entry) bool) {
	for rules := range rs.overflow {
		if !yield(entry{Op: opRejectedMore, Rules: rules}) {
			return
		}
	}
	for id, r := range rs.byID {
		if !yield(r.entry(id)) {
			return
		}
	}
}
