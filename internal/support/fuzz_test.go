package support

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// Every bridge must be asked exactly what this one was, so a query has to survive the exchange's JSON.
func FuzzSupportQuery(f *testing.F) {
	for _, seed := range []string{
		"identity=ann&topic=orders&subject=eu.*&limit=7&after=1798200000000000000.host.a-1", "identity=%ff", "subject=1", "identiy=ann",
		"identity=a;b&topic=news&id=881&epoch=e", "after=9223372036854775807.b",
	} {
		f.Add(seed)
	}
	topics := []bridge.Topic{{Name: "orders", Reach: bridge.Published, Wildcards: true}, {Name: "news", Reach: bridge.Published}}
	s := &Service{bridge: rig.IdleBridge(f, bridge.Options{Topics: topics})}
	f.Fuzz(func(t *testing.T, raw string) {
		query, _ := wire.ParseParams(raw)
		exchange := func(q question, parseErr error) (received question, ok bool) {
			if _, refused := errors.AsType[*refusal.Error](parseErr); refused {
				return received, false
			}
			body, err := json.Marshal(q)
			if err := errors.Join(parseErr, err, json.Unmarshal(body, &received)); err != nil {
				t.Fatal(err)
			}
			return received, true
		}

		sel, err := s.parseSelection(query)
		if received, ok := exchange(question{List: &sel}, err); ok {
			if *received.List != sel || sel.Identity != query.Get("identity") || sel.Subject != query.Get("subject") || sel.Limit < 1 || sel.Limit > 1000 {
				t.Fatalf("accepted %+v, which arrives as %+v", sel, *received.List)
			}
			if again, err := parsePlace(sel.After.String()); query.Get("after") != "" && (err != nil || again != sel.After) {
				t.Fatalf("%s reads as %v, %v", sel.After, again, err)
			}
		}

		asked, err := s.parseInquiry(query)
		if received, ok := exchange(question{Event: &asked}, err); ok {
			if *received.Event != asked || asked.ID > event.MaxID || asked.Topic != "orders" && asked.Topic != "news" {
				t.Fatalf("accepted %+v, which arrives as %+v", asked, *received.Event)
			}
		}
	})
}
