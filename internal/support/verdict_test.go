package support

import (
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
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
