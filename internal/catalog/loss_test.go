package catalog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/event"
)

func TestARejectedChangeIsALossOfTheEntityThatItNames(t *testing.T) {
	c, err := New([]Topic{{Name: "orders", Reach: Published, State: true}}, Limits{MaxEventBytes: 1 << 10, MaxEventDepth: 8})
	if err != nil {
		t.Fatal(err)
	}
	const valid = `{"type":"o","key":"k","value":1,"headers":{"operation":"update"}}`
	edit := func(from, to string) string { return strings.Replace(valid, from, to, 1) }
	for name, m := range map[string]struct{ body, header, value, want string }{
		"a time with no zone":    {body: edit(`"update"`, `"update","timestamp":"2026-01-01T10:00:00"`), want: "&{update o k}"},
		"a numeric txid":         {body: edit(`"update"`, `"update","txid":7`), want: "&{update o k}"},
		"another member":         {body: edit(`"value"`, `"meta":1,"value"`), want: "&{update o k}"},
		"a numeric key":          {body: edit(`"k"`, `7`), want: "&{update o 7}"},
		"a malformed time":       {valid, event.OccurredAtHeader, "2026-01-01 10:00:00", "&{update o k}"},
		"an empty audience":      {valid, event.AudienceHeader, "", "&{update o k}"},
		"a reset that is padded": {body: `{"headers":{"control":"reset","note":1}}`, want: "&{reset  }"},
		"an array of one change": {body: "[" + valid + "]", want: "&{update o k}"},
		"an array of two":        {body: "[" + valid + ",1," + valid + "]", want: "&{reset  }"},
		"an array of none":       {body: "[1,{}]", want: "<nil>"},
		"no entity":              {body: `{"hello":1}`, want: "<nil>"},
		"not JSON":               {body: valid[1:], want: "<nil>"},
		"complete, but false":    {"", event.CompleteHeader, "false", "<nil>"},
	} {
		stored := event.Message{ID: 1, Subject: "orders", Body: []byte(m.body), Header: map[string][]string{m.header: {m.value}}}
		topic, subj := c.Route("", stored)
		_, rejected := c.Decode(topic, subj, stored)
		lost, ok := topic.Loss(subj, stored)
		if rejected == nil || topic.Mark(subj, stored) != nil || fmt.Sprint(lost.Change) != m.want || ok != (lost.Change != nil) {
			t.Errorf("%s: rejected as %v, and lost %v, %t", name, rejected, lost.Change, ok)
		}
	}
}

func TestAnAudienceThatCannotBeReadHidesNoLoss(t *testing.T) {
	c, err := New([]Topic{{Name: "mail", Reach: Principal}}, Limits{MaxEventBytes: 1 << 10, MaxEventDepth: 8})
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range []struct{ header, value, want string }{
		{event.AudienceHeader, "ann", "[ann] true"},
		{event.AudienceHeader, "ann,,bob", "[] true"},
		{"Jetbridge-Audiences", "ann", "[] true"},
		{"Trace", "1", "[] false"}, // It was meant for nobody.
	} {
		stored := event.Message{ID: 1, Subject: "mail.1", Body: []byte("{}"), Header: map[string][]string{m.header: {m.value}}}
		topic, subj := c.Route("", stored)
		if lost, ok := topic.Loss(subj, stored); fmt.Sprint(lost.Audience, ok) != m.want {
			t.Errorf("%s: %s gives %v, %t; want %s", m.header, m.value, lost.Audience, ok, m.want)
		}
	}

	partly := event.Message{ID: 1, Subject: "mail.1", Body: []byte("{}"), Header: map[string][]string{event.AudienceHeader: {"ann"}, "Jetbridge-Audiences": {"bob"}}}
	topic, subj := c.Route("", partly)
	if lost, ok := topic.Loss(subj, partly); !ok || lost.Audience != nil {
		t.Errorf("a partly mistyped audience gives %v, %t", lost.Audience, ok)
	}
	partly.Body, partly.Header[event.LostHeader] = nil, []string{"x"}
	if mark := topic.Mark(subj, partly); mark == nil || mark.Audience != nil {
		t.Errorf("a partly mistyped audience declares %+v", mark)
	}
}

func TestALossThatNamesSeveralEntitiesIsOfTheWholeSubject(t *testing.T) {
	c, err := New([]Topic{{Name: "orders", Reach: Published, State: true}}, Limits{MaxEventBytes: 1 << 10, MaxEventDepth: 8})
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range []struct {
		entities []string
		want     string
	}{
		{[]string{"order,1%2C2"}, "&{ order 1,2}"},
		{[]string{"order,1", "order,2"}, "<nil>"},
		{[]string{"order,1, order,2"}, "<nil>"}, // as a proxy joins the two
	} {
		stored := event.Message{ID: 1, Subject: "orders.42", Header: map[string][]string{event.LostHeader: {"x"}, event.EntityHeader: m.entities}}
		topic, subj := c.Route("", stored)
		if mark := topic.Mark(subj, stored); mark == nil || fmt.Sprint(mark.Change) != m.want {
			t.Errorf("%q declares %+v; want a loss of %s", m.entities, mark, m.want)
		}
		if err := c.Check("orders", "42", stored.Header, nil); (err != nil) != (m.want == "<nil>") {
			t.Errorf("%q: the check gives %v", m.entities, err)
		}
	}
}
