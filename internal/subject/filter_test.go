package subject

import (
	"slices"
	"strings"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"pgregory.net/rapid"
)

// everySubject has a token that no filter names, and is one token deeper than any filter.
var everySubject = func() []string {
	all := []string{""}
	for i := 0; strings.Count(all[i], ".") < 3; i++ {
		for _, token := range []string{"a", "ab", "other"} {
			all = append(all, strings.TrimPrefix(all[i]+"."+token, "."))
		}
	}
	return all
}()

var anyFilter = rapid.Custom(func(t *rapid.T) Filter {
	tokens := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "ab", "*"}), 0, 3).Draw(t, "tokens")
	if len(tokens) > 0 && rapid.Bool().Draw(t, "open") {
		tokens[len(tokens)-1] = ">"
	}
	subject := strings.Join(tokens, ".")
	return Filter{Topic: "t", Subject: subject, Pattern: HasWildcard(subject)}
})

// selected asks NATS's own matcher.
func selected(f Filter, among []string) []string {
	return slices.DeleteFunc(slices.Clone(among), func(s string) bool {
		return f.Subject != "" && (s == "" || !natsserver.SubjectsCollide(f.Subject, s))
	})
}

func TestFiltersAgreeWithTheSetsThatTheySelect(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			f, g := anyFilter.Draw(t, "f"), anyFilter.Draw(t, "g")
			inF, inG := selected(f, everySubject), selected(g, everySubject)
			for _, s := range everySubject {
				if f.Matches("t", s) != slices.Contains(inF, s) || f.Matches("u", s) {
					t.Fatalf("%v and the subject %q", f, s)
				}
			}
			both := selected(f, inG)
			if f.Covers(g) != (len(both) == len(inG)) {
				t.Fatalf("%v covers %v: got %v", f, g, f.Covers(g))
			}
			overlap, ok := f.Overlap(g)
			if ok != (len(both) > 0) || ok && (!slices.Equal(selected(overlap, everySubject), both) || overlap.Pattern != HasWildcard(overlap.Subject)) {
				t.Fatalf("%v and %v overlap in %v, %v", f, g, overlap, ok)
			}
			g.Topic = "u"
			if _, ok := f.Overlap(g); ok || f.Covers(g) {
				t.Fatalf("%v reaches another topic", f)
			}
		}
	})
}

func TestAnUnmarkedWildcardIsLiteral(t *testing.T) {
	for _, text := range []string{"*", ">", "a.>"} {
		f := Filter{Topic: "t", Subject: text}
		if f.Matches("t", "a") || f.Matches("t", "a.b") || f.Covers(Filter{"t", text, true}) {
			t.Errorf("%q acts as a pattern", text)
		}
	}
}

func TestCheckPattern(t *testing.T) {
	for pattern, valid := range map[string]bool{
		"a": true, "*": true, ">": true, "a.*.>": true, "a*.b>": true, strings.Repeat("*.", 31) + ">": true, strings.Repeat("a.", 99) + "a": true,
		"": false, ">.a": false, "*.": false, "*..a": false, "*.a b": false, "*.\xff": false, strings.Repeat("*.", 32) + ">": false,
		"*." + strings.Repeat("a", MaxBytes): false,
	} {
		if err := CheckPattern(pattern); (err == nil) != valid {
			t.Errorf("%.40q: %v", pattern, err)
		}
	}
}

func TestATreeFindsWhatMatches(t *testing.T) {
	candidates := append(slices.Clone(everySubject[1:]), strings.Repeat("a.", 40)+"a", strings.Repeat("a.", 40)+"b")
	rapid.Check(t, func(t *rapid.T) {
		var subjects, patterns Tree
		hasSubject, hasPattern := map[string]bool{}, map[string]bool{}
		set := func(tree *Tree, has map[string]bool, member string, add bool) {
			if has[member] = add; add {
				tree.Add(member)
			} else {
				tree.Remove(member)
			}
		}
		same := func(got []string, has map[string]bool, matches func(string) bool) {
			var want []string
			for member, in := range has {
				if in && matches(member) {
					want = append(want, member)
				}
			}
			slices.Sort(got)
			if slices.Sort(want); !slices.Equal(got, want) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
		for range 40 {
			f := anyFilter.Filter(func(f Filter) bool { return f.Pattern }).Draw(t, "pattern")
			s := rapid.SampledFrom(candidates).Draw(t, "subject")
			add := rapid.IntRange(0, 3).Draw(t, "add") != 1
			set(&subjects, hasSubject, s, add)
			set(&patterns, hasPattern, f.Subject, add)
			same(slices.Collect(subjects.Subjects(f.Subject)), hasSubject, f.MatchesSubject)
			same(slices.Collect(patterns.Patterns(s)), hasPattern, func(p string) bool { return Filter{"t", p, true}.MatchesSubject(s) })
		}
		for s := range subjects.Subjects(">") {
			subjects.Remove(s)
		}
		if !subjects.root.unused() {
			t.Fatal("removing every member left nodes behind")
		}
	})
}
