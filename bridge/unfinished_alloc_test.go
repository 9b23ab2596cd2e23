package bridge

import (
	"testing"

	"github.com/jetbridge/jetbridge/internal/event"
)

func TestAHeldTransactionIsNotCopiedAtEveryPage(t *testing.T) {
	const size = event.MaxTransaction
	reused := make([]event.Message, 1)
	var whole Page
	allocations := testing.AllocsPerRun(1, func() {
		var u unfinished
		for i := range uint16(size) {
			id := uint64(i) + 1
			reused[0] = event.Message{ID: id, Transaction: event.Transaction{Earlier: i, Continues: id < size}}
			whole = u.complete(0, Page{Messages: reused, Through: id})
		}
	})
	if allocations > size/10 || len(whole.Messages) != size {
		t.Fatalf("%v allocations gave %d messages", allocations, len(whole.Messages))
	}
	for i, m := range whole.Messages {
		if m.ID != uint64(i)+1 {
			t.Fatalf("message %d has the id %d", i+1, m.ID)
		}
	}
}
