package subject

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestASetCoversWhatOneOfItsMembersDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	anyFilter := func() Filter {
		tokens := make([]string, random.IntN(4))
		for i := range tokens {
			tokens[i] = []string{"a", "b", "*", ">"}[random.IntN(4)]
		}
		text := strings.Join(tokens, ".")
		return Filter{Topic: "t", Subject: text, Pattern: HasWildcard(text) && CheckPattern(text) == nil && random.IntN(8) > 0}
	}
	for range 5000 {
		var set Set
		members := []Filter{anyFilter(), anyFilter(), anyFilter()}
		for _, f := range members {
			set.Add(f)
		}
		asked := anyFilter()
		if want := slices.ContainsFunc(members, func(f Filter) bool { return f.Covers(asked) }); set.Covers(asked) != want {
			t.Fatalf("%v covering %v: want %t", members, asked, want)
		}
	}
}

// If each * could be matched both as a wildcard and as text, the pattern would be found 2^n times.
func TestAPatternOfWildcardsIsFoundOnce(t *testing.T) {
	f := Filter{Topic: "t", Subject: strings.Repeat("*.", 10) + ">", Pattern: true}
	var tree Tree
	tree.Add(f.Subject)
	if found := slices.Collect(tree.Covering(f)); len(found) != 1 {
		t.Errorf("it was found %d times", len(found))
	}
}
