package bridge

import (
	"slices"
)

// fanOut passes entries that are being appended to the live subscriptions that they concern.
func (f *Feed) fanOut(entries []*entry) {
	f.advanceDeliverable()
	for _, e := range entries {
		switch {
		case e.kind == eventEntry:
			f.topics[e.Topic].EventsIn++
			f.subscribers.fanOut(e)
		case e.isGap():
			for s := range f.sessions {
				if g := s.main; g != nil && g.live && g.accepts(e) {
					g.reportGap(e, s.push)
				}
			}
		case !e.isLoss(): // Subscribers are not told of a mark that declares no loss.
		case e.wholeTopic():
			for s := range f.sessions {
				if g := s.main; g != nil && g.live && slices.ContainsFunc(g.subs, func(sub *Subscription) bool { return sub.misses(e) }) {
					g.fallBehind(e.before())
				}
			}
		default:
			f.subscribers.fanOut(e)
		}
	}
	f.wakeForCommits()
}
