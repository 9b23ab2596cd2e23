package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jws"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

type queryAnswer struct {
	Events    []struct{ Data struct{ Key string } }
	Total     int
	More      bool
	Next, Who string
}

func (a queryAnswer) keys() (keys []string) {
	for _, e := range a.Events {
		keys = append(keys, e.Data.Key)
	}
	return keys
}

func encodeParams(params map[string]string) string {
	values := url.Values{}
	for name, v := range params {
		values.Set(name, v)
	}
	return values.Encode()
}

func TestStateAnswersTheSharedQueryCases(t *testing.T) {
	t.Parallel()
	var cases struct {
		States  map[string][]struct{ Subject, Type, Key, Value string }
		Queries []struct {
			Name, State string
			Params      map[string]string
			Keys        []string
			Total       int
		}
		Bad []struct {
			Params map[string]string
			Place  string
		}
	}
	data, err := os.ReadFile(filepath.Join(rig.Root(t), "internal/query/testdata/cases.json"))
	if err == nil {
		err = json.Unmarshal(data, &cases)
	}
	if err != nil {
		t.Fatal(err)
	}
	settings := "auth: {anonymous: true}\ntopics:\n"
	for name := range cases.States {
		settings += fmt.Sprintf("  - {name: %s, reach: published, state: true}\n", name)
	}
	b := rig.StartBridge(t, "", settings)
	for name, rows := range cases.States {
		for _, r := range rows {
			b.Publish(strings.TrimSuffix(name+"."+r.Subject, "."), fmt.Sprintf(`{"type":%q,"key":%q,"value":%s,"headers":{"operation":"insert"}}`, r.Type, r.Key, r.Value))
		}
	}
	examined := 0
	for _, c := range cases.Queries {
		var first, rest queryAnswer
		b.Get("/state/"+c.State+"?"+encodeParams(c.Params)).Decode(t, &first)
		examined += len(cases.States[c.State])
		if !slices.Equal(first.keys(), c.Keys) || first.Total != c.Total || first.More != (c.Total > len(c.Keys)) || first.More != (first.Next != "") {
			t.Errorf("%s: got %+v, want %q of %d", c.Name, first, c.Keys, c.Total)
		}
		if first.More {
			c.Params["after"], c.Params["limit"] = first.Next, "100"
			b.Get("/state/"+c.State+"?"+encodeParams(c.Params)).Decode(t, &rest)
			examined += len(cases.States[c.State])
			if len(rest.Events) != c.Total-len(c.Keys) || rest.More {
				t.Errorf("%s: the second page is %+v", c.Name, rest)
			}
		}
	}
	for _, c := range cases.Bad {
		b.Get("/state/issues?"+encodeParams(c.Params)).WantProblem(t, 422, c.Place+": ")
	}
	b.Get(`/state/issues?where={"title":{"$ilike":"a%"}}`).WantProblem(t, 422, "%25")
	b.WaitMetric("jetbridge_query_rows_total", float64(examined))
	b.WaitMetric("jetbridge_queries_in_progress", 0)
}

func TestAQueryGivesNoAccessAndReadsSayWhoAsked(t *testing.T) {
	t.Parallel()
	const secret = "a-secret-that-is-long-enough-for-hs256"
	b := rig.StartBridge(t, "", "auth: {jwt: {secret: "+secret+"}}\ntopics: [{name: inbox, owner: subject, state: true}]")
	as := func(identity string) []string {
		token, err := jws.Sign(fmt.Appendf(nil, `{"exp":%d,"sub":%q}`, time.Now().Add(time.Hour).Unix(), identity), jws.WithKey(jwa.HS256(), []byte(secret)))
		if err != nil {
			t.Fatal(err)
		}
		return []string{"Authorization", "Bearer " + string(token)}
	}
	get := func(path, identity string) (a queryAnswer) {
		b.Get(path, as(identity)...).Decode(t, &a)
		return a
	}
	b.Publish("inbox.ann", rig.Insert("a", `{"n":1}`))
	b.Publish("inbox.bob", rig.Insert("b", `{"n":1}`))
	if got := get(`/state/inbox?where={"n":1}`, "ann"); !slices.Equal(got.keys(), []string{"a"}) || got.Total != 1 {
		t.Errorf("ann got %+v", got)
	}
	b.Get("/state/inbox/bob?limit=1", as("ann")...).WantProblem(t, 403)

	var welcome queryAnswer
	if err := json.Unmarshal([]byte(b.DialKiosk("renew=1", as("ann")...).Expect("welcome").Raw), &welcome); err != nil || welcome.Who == "" {
		t.Fatalf("welcome is %+v, %v", welcome, err)
	}
	for _, path := range []string{"/state/inbox?", "/state/inbox?limit=1&", "/history/inbox?"} {
		ann, bob, unasked := get(path+"renew=1", "ann").Who, get(path+"renew=1", "bob").Who, get(path, "ann").Who
		if ann != welcome.Who || bob == "" || bob == ann || unasked != "" {
			t.Errorf("%s: who is %q for ann, %q for bob and %q unasked; ann's welcome has %q", path, ann, bob, unasked, welcome.Who)
		}
	}
}

func TestAQuerySaysHowManyRowsItExamined(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", statefulOrders)
	for key, to := range []string{"orders.a", "orders.a", "orders.b"} {
		b.Publish(to, rig.Insert(fmt.Sprint(key), "1"))
	}
	var answer struct{ Examined, Total int }
	if b.Get("/state/orders/a?type=none").Decode(t, &answer); answer.Examined != 2 || answer.Total != 0 {
		t.Errorf("got %+v", answer)
	}
}
