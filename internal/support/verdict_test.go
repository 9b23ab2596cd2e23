package support

import (
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/subject"
)

func TestEachVerdictLinksToAHeadingOfTheManual(t *testing.T) {
	page, err := os.ReadFile("../../docs/" + path.Base(manual))
	if err != nil {
		t.Fatal(err)
	}
	for verdict := range advice {
		if !strings.Contains(string(page), "\n### `"+verdict+"`\n") {
			t.Errorf("the manual has no heading for %s", verdict)
		}
	}
}

func TestTheHistoryDropsErasedGrantsAndKeepsTheRest(t *testing.T) {
	erased := access.Key{Identity: "ann", Filter: subject.Filter{Topic: "orders", Subject: "1"}}
	kept := []access.Record{{Key: erased, Revokes: true}, {Key: access.Key{Identity: "ann", Filter: subject.Filter{Topic: "orders"}}}}
	var h History
	for _, r := range []access.Record{{Key: erased}, kept[0], {Key: erased}, kept[1]} {
		h.Add(r)
	}
	h.EraseGrants(erased)
	if records, _ := h.of("ann"); !slices.Equal(records, kept) {
		t.Errorf("the history has %+v", records)
	}
}

func TestTheHistoryIsBoundedAndKnowsWhatItDropped(t *testing.T) {
	var h History
	for i := range maxHistory + 2 {
		h.Add(access.Record{Key: access.Key{Identity: "ann"}, At: time.Unix(int64(i), 0)})
	}
	if records, from := h.of("ann"); len(records) != maxHistory || from.Unix() != 1 {
		t.Errorf("%d records, complete after %s", len(records), from)
	}
	if h.forget("ann"); len(h.records) != 0 {
		t.Errorf("%d records are left", len(h.records))
	}
}
