package bridge

import (
	"hash/maphash"
	"slices"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// A crowd that resumes from far back reads the same pages, and each reader wants only a few of
// their entries. So a page keeps one byte for each entry, a hash of its subject, and a cursor
// looks at only the entries whose byte is one of its own.

// tag is that byte. It is 0 for what has no subject, such as a gap, which every cursor looks at.
type tag uint8

var tagSeed = maphash.MakeSeed()

func tagOf(subj string) tag {
	if subj == "" {
		return 0
	}
	return tag(1 + maphash.String(tagSeed, subj)%255)
}

// tagSet has a bit for each tag. The empty set is that of a cursor that looks at every entry.
type tagSet [4]uint64

var allTags = tagSet{^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)}

// add adds the tags of all that a filter may select.
func (s *tagSet) add(f subject.Filter) {
	if !f.OneSubject() {
		*s = allTags
		return
	}
	t := tagOf(f.Subject)
	s[0] |= 1 // tag 0
	s[t/64] |= 1 << (t % 64)
}

func (s *tagSet) has(t tag) bool { return s[t/64]&(1<<(t%64)) != 0 }

// tagged returns the entries after an id whose tags are in a set.
func (p *page) tagged(id uint64, set *tagSet) (entries []*entry) {
	rest := p.from(id)
	if *set == allTags || *set == (tagSet{}) {
		return rest
	}
	tags := p.tags[len(p.tags)-len(rest):]
	if !slices.ContainsFunc(tags, func(t tag) bool { return !set.has(t) }) {
		return rest // A busy subject has the whole page, which then needs no copy.
	}
	for i, t := range tags {
		if set.has(t) {
			entries = append(entries, rest[i])
		}
	}
	return entries
}
