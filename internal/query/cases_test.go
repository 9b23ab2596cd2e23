package query

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

type params map[string]string

func (p params) values() url.Values {
	values := url.Values{}
	for name, v := range p {
		values.Set(name, v)
	}
	return values
}

type caseFile struct {
	States map[string][]struct {
		Subject          *string
		Type, Key, Value string
	}
	Queries []struct {
		Name, State string
		Params      params
		Keys        []string
		Total       int
	}
	Bad []struct {
		Params params
		Place  string
	}
}

func readCases(t testing.TB) (cases caseFile) {
	data, err := os.ReadFile("testdata/cases.json")
	if err == nil {
		err = json.Unmarshal(data, &cases)
	}
	if err != nil {
		t.Fatal(err)
	}
	return cases
}

func quote(v any) string {
	b, _ := json.Marshal(v)
	return string(b)
}

// eventOf encodes a row as the bridge does. The id picks one of the ways in which a producer may write it.
func eventOf(id int, subject any, typ, key, value string) string {
	layouts := []string{
		`{"type":%s,"key":%s,"value":%s,"headers":{"operation":"insert"}}`,
		`{ "headers": {"operation": "update"}, "old_value": {"v": "}", "key": 1}, "v\u0061lue": %[3]s , "key": %[2]s,` + "\n" + `"type": %[1]s }`,
	}
	data := fmt.Sprintf(layouts[id%2], quote(typ), quote(key), value)
	return fmt.Sprintf(`{"id":%d,"topic":"rows","subject":%s,"occurred_at":"2026-01-02T03:04:05Z","data":%s}`, id, quote(subject), data)
}

// listedRows packs two rows in three, by putting a mark before them.
type listedRows []string

func (r listedRows) Len() int { return len(r) }
func (listedRows) Close()     {}
func (r listedRows) Stored(yield func(uint64, string) bool) {
	for i, event := range r {
		if i%3 > 0 {
			event = "!" + event
		}
		if !yield(uint64(i), event) {
			return
		}
	}
}

// The state's own Split is covered where the same cases run against a bridge.
func (listedRows) Split(string) (_, _, _, _ string, ok bool) { return "", "", "", "", false }

func (listedRows) AppendJSON(b []byte, _ uint64, event string) []byte {
	return append(b, strings.TrimPrefix(event, "!")...)
}

func run(p params, events []string) (Page, error) {
	q, err := Parse(p.values())
	if err != nil {
		return Page{}, err
	}
	return q.run(listedRows(events), func(int) bool { return true })
}

func keysOf(page Page) (keys []string) {
	for event := range page.JSON {
		var e struct{ Data struct{ Key string } }
		if err := json.Unmarshal(event, &e); err != nil {
			panic(err)
		}
		keys = append(keys, e.Data.Key)
	}
	return keys
}

func TestSharedCases(t *testing.T) {
	cases := readCases(t)
	for _, c := range cases.Queries {
		t.Run(c.Name, func(t *testing.T) {
			var events []string
			for i, r := range cases.States[c.State] {
				events = append(events, eventOf(i, r.Subject, r.Type, r.Key, r.Value))
			}
			page, err := run(c.Params, events)
			if got := keysOf(page); err != nil || !slices.Equal(got, c.Keys) || page.Total != c.Total || (page.Next != "") != (c.Total > len(c.Keys)) {
				t.Fatalf("got %q of %d, next %q, %v; want %q of %d", got, page.Total, page.Next, err, c.Keys, c.Total)
			}
			slices.Reverse(events)
			c.Params["limit"] = "1"
			for _, want := range c.Keys {
				page, err := run(c.Params, events)
				if got := keysOf(page); err != nil || !slices.Equal(got, []string{want}) || page.Total != c.Total {
					t.Fatalf("a row at a time: got %q of %d, %v; want %q of %d", got, page.Total, err, want, c.Total)
				}
				c.Params["after"] = page.Next
			}
		})
	}
	for _, c := range cases.Bad {
		wantRefusal(t, c.Params, c.Place+": ")
	}
}

func wantRefusal(t *testing.T, p params, prefix string) {
	t.Helper()
	if _, err := Parse(p.values()); !errors.Is(err, refusal.New(refusal.Invalid, "")) || !strings.HasPrefix(err.Error(), prefix) {
		t.Errorf("%.100v: got %v, want a refusal that starts with %q", p, err, prefix)
	}
}
