package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestTheListAndTheSearchTogetherHaveEveryRejectedMessageOnce(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, rig.StartNATS(t).URL, rig.Orders)
	long := strings.Repeat("x", 20_000)
	b.Publish("orders.long", long)
	b.Producer().PublishMany("orders.42", "{}", 1399)
	valid := b.Publish("orders.42", rig.Insert("k", "1"))

	type entry struct {
		ID        uint64
		Body      string
		BodyBytes int `json:"body_bytes"`
	}
	check := func() {
		t.Helper()
		b.WaitMetric("jetbridge_position", float64(valid))
		var all []entry
		for path := "/admin/rejected"; path != ""; {
			var page struct {
				Rejected []entry
				From     uint64
				More     bool
			}
			b.Keyed("GET", path, "").Decode(t, &page)
			all = append(all, page.Rejected...)
			switch {
			case path == "/admin/rejected":
				path += "/older"
			case page.More:
				path = fmt.Sprint("/admin/rejected/older?before=", page.From)
			default:
				path = ""
			}
		}
		if len(all) != 1400 {
			t.Fatalf("found %d, want 1400", len(all))
		}
		for i, e := range all {
			if e.ID != uint64(1400-i) {
				t.Fatalf("entry %d has the id %d", i, e.ID)
			}
		}
		if oldest := all[1399]; len(oldest.Body) != 16<<10 || oldest.BodyBytes != len(long) {
			t.Errorf("the long body is listed with %d of %d bytes", len(oldest.Body), oldest.BodyBytes)
		}
	}
	check() // The list is full.
	b.Restart()
	check() // The list has only what the new process read.

	var whole entry
	if b.Keyed("GET", "/admin/rejected/1", "").Decode(t, &whole); whole != (entry{ID: 1, Body: long}) {
		t.Errorf("the whole message is %.60v", whole)
	}
	for _, id := range []uint64{0, valid, valid + 1} {
		b.Keyed("GET", fmt.Sprint("/admin/rejected/", id), "").WantProblem(t, http.StatusNotFound, "no rejected message")
	}
	for _, path := range []string{"soon", "older?before=0", "older?before=-1", "older?stream=OTHER"} {
		b.Keyed("GET", "/admin/rejected/"+path, "").WantProblem(t, http.StatusUnprocessableEntity)
	}
	for _, path := range []string{"1", "older"} {
		b.Get("/admin/rejected/"+path).WantProblem(t, http.StatusUnauthorized)
	}
}
