package state

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/jetbridge/jetbridge/internal/event"
)

func plainlySorted(items []item) []item {
	items = slices.Clone(items)
	slices.SortFunc(items, func(a, b item) int { return cmp.Compare(a.id, b.id) })
	return items
}

func TestSortingByBucketsEqualsOneSort(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var items []item
		for _, id := range rapid.SliceOfN(rapid.Uint64Range(1, event.MaxID), 0, 200).Draw(t, "ids") {
			items = append(items, item{id: id})
		}
		if got := sortedByID(items); !slices.Equal(got, plainlySorted(items)) {
			t.Fatalf("got %v", got)
		}
	})
}

func BenchmarkSortingAMillionItems(b *testing.B) {
	var items []item
	for _, id := range rand.New(rand.NewPCG(1, 0)).Perm(1_000_000) {
		items = append(items, item{id: uint64(id)})
	}
	for name, sort := range map[string]func([]item) []item{"buckets": sortedByID, "one sort": plainlySorted} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				sort(items)
			}
		})
	}
}
