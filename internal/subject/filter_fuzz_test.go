package subject

import (
	"slices"
	"strings"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"
)

// witness returns a subject that the first pattern matches. Where that has a wildcard, the
// subject has the second one's token, or else one that neither can name, as it holds a space.
func witness(pattern, like string, length int) string {
	mine, theirs := strings.Split(pattern, "."), strings.Split(like, ".")
	for mine[len(mine)-1] == ">" && len(mine) < length {
		mine = append(mine, ">")
	}
	for i, token := range mine {
		switch {
		case token != "*" && token != ">":
		case i < len(theirs) && !slices.Contains([]string{"", "*", ">"}, theirs[i]):
			mine[i] = theirs[i]
		default:
			mine[i] = "no name"
		}
	}
	return strings.Join(mine, ".")
}

// Covering and overlapping are each decided by a few subjects, which NATS's own matcher judges.
func FuzzPatternsAgreeWithNATS(f *testing.F) {
	seeds := []string{"a", "a.b", "*", ">", "a.>", "*.b", "a.*.c", "*.*.>", "a*.b>", "é.>", ">.a", "a..*", strings.Repeat("*.", 31) + ">"}
	for _, a := range seeds {
		for _, b := range seeds {
			f.Add(a, b)
		}
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		if CheckPattern(a) != nil || CheckPattern(b) != nil {
			return
		}
		if !natsserver.IsValidSubject(a) || natsserver.IsValidLiteralSubject(a) == HasWildcard(a) {
			t.Fatalf("NATS reads %q otherwise", a)
		}
		first, second := Filter{"t", a, HasWildcard(a)}, Filter{"t", b, HasWildcard(b)}
		overlap, overlaps := first.Overlap(second)
		covers, shared, length := true, false, strings.Count(a, ".")+1
		for _, s := range []string{witness(b, "", 0), witness(b, "", length+1), witness(b, a, length), witness(a, b, strings.Count(b, ".")+1)} {
			inFirst, inSecond := natsserver.SubjectMatchesFilter(s, a), natsserver.SubjectMatchesFilter(s, b)
			if first.MatchesSubject(s) != inFirst || overlaps && overlap.MatchesSubject(s) != (inFirst && inSecond) {
				t.Fatalf("%q, or its overlap %q with %q, misjudges %q", a, overlap.Subject, b, s)
			}
			covers, shared = covers && (inFirst || !inSecond), shared || inFirst && inSecond
		}
		if first.Covers(second) != covers || overlaps != shared {
			t.Fatalf("%q and %q: want covers %v and overlaps %v", a, b, covers, shared)
		}
		if overlaps && (!first.Covers(overlap) || !second.Covers(overlap) || overlap.Pattern != HasWildcard(overlap.Subject)) {
			t.Fatalf("%q and %q overlap in %+v", a, b, overlap)
		}
	})
}

// Each word adds a subject or a pattern, or removes it if it is there already.
func FuzzTreeEqualsAScan(f *testing.F) {
	f.Add("a a.b a.c a.b.c b a.* a.> > *.b a.b a.> a.d")
	f.Add(strings.Repeat("a.", 40) + "a " + strings.Repeat("a.", 32) + "b " + strings.Repeat("*.", 31) + "> " + strings.Repeat("a.", 31) + "*")
	f.Fuzz(func(t *testing.T, words string) {
		var subjects, patterns Tree
		members := map[string]bool{}
		for word := range strings.FieldsSeq(words[:min(len(words), 2000)]) {
			tree := &subjects
			if HasWildcard(word) {
				tree = &patterns
			}
			switch {
			case CheckPattern(word) != nil:
			case members[word]:
				tree.Remove(word)
				delete(members, word)
			default:
				tree.Add(word)
				members[word] = true
			}
		}
		for member := range members {
			found, matches := patterns.Patterns(member), func(other string) bool { return natsserver.SubjectMatchesFilter(member, other) }
			if HasWildcard(member) {
				found, matches = subjects.Subjects(member), func(other string) bool { return natsserver.SubjectMatchesFilter(other, member) }
			}
			var want []string
			for other := range members {
				if HasWildcard(other) != HasWildcard(member) && matches(other) {
					want = append(want, other)
				}
			}
			if slices.Sort(want); !slices.Equal(slices.Sorted(found), want) {
				t.Fatalf("%q finds %q, want %q", member, slices.Sorted(found), want)
			}
		}
		for member := range members {
			subjects.Remove(member)
			patterns.Remove(member)
		}
		if !subjects.root.unused() || !patterns.root.unused() {
			t.Fatal("removing every member left nodes behind")
		}
	})
}
