package state

import (
	"fmt"
	"testing"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// Each read matches ten subjects, so its time should not grow with the topic.
func BenchmarkReadingAPattern(b *testing.B) {
	for _, tenants := range []int{100, 50_000} {
		f := newFold("")
		f.names = &subject.Tree{}
		for i := range tenants * 10 {
			f.apply(&entry{Op: opPut, Subject: fmt.Sprintf("t%d.p%d", i/10, i%10), ID: uint64(i + 1), Text: "{}"})
		}
		b.Run(fmt.Sprint(tenants, " tenants"), func(b *testing.B) {
			for b.Loop() {
				if events, _ := listed(f, "t7.>", nil); len(events) != 10 {
					b.Fatalf("got %d entities", len(events))
				}
			}
		})
	}
}
