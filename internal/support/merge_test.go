package support

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/jetbridge/jetbridge/internal/nats/peers"
)

// Each bridge may cut its page anywhere, as it does when a NATS message is full.
func TestMergedPagesListEveryConnectionInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var all, got []Connection
		bridges := []string{"a.example-1", "b", "c"}
		for _, bridge := range bridges {
			for _, nanos := range rapid.SliceOfDistinct(rapid.Int64Range(1, 20), rapid.ID).Draw(t, "opened") {
				all = append(all, Connection{Bridge: bridge, OpenedAt: time.Unix(0, nanos)})
			}
		}
		slices.SortFunc(all, func(a, b Connection) int { return a.place().compare(b.place()) })
		limit := rapid.IntRange(1, 8).Draw(t, "limit")
		for next := ""; ; {
			after, err := parsePlace(next)
			if err != nil {
				t.Fatal(err)
			}
			var answers peers.Answers[answer]
			for _, bridge := range bridges {
				rest := slices.DeleteFunc(slices.Clone(all), func(c Connection) bool { return c.Bridge != bridge || next != "" && after.compare(c.place()) >= 0 })
				n := min(rapid.IntRange(1, limit).Draw(t, "room"), len(rest))
				answers.Answered = append(answers.Answered, peers.Answer[answer]{Body: answer{Connections: rest[:n], More: n < len(rest)}})
			}
			page := mergePages(answers, limit)
			if got = append(got, page.Connections...); len(page.Connections) > limit {
				t.Fatalf("a page has %d entries", len(page.Connections))
			}
			if next = page.Next; next == "" {
				break
			}
		}
		if !slices.EqualFunc(got, all, func(a, b Connection) bool { return a.place() == b.place() }) {
			t.Fatalf("got %v, want %v", got, all)
		}
	})
}
