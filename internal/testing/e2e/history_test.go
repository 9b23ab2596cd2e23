package e2e

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

type historyPage struct {
	Events []struct {
		ID      uint64
		Subject string
	}
	More, Truncated bool
	Head            uint64
	Epoch           string
}

func historyOf(t *testing.T, b *rig.Bridge, path string, header ...string) (page historyPage, ids []uint64) {
	t.Helper()
	r := b.Get("/history/"+path, header...)
	if r.Status != 200 {
		t.Fatalf("%s: got %d %s", path, r.Status, r.Body)
	}
	r.Decode(t, &page)
	for _, e := range page.Events {
		ids = append(ids, e.ID)
	}
	return page, ids
}

func TestHistoryPagesBothWaysAndHandsOverToASocket(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", "limits: {cache_bytes: 1}\n"+accessSettings("anonymous: true, "+accessJWT))
	for range 4 {
		b.Publish("news.a", accessEvent)
		b.Publish("news.b", accessEvent)
	}
	newest, _ := historyOf(t, b, "news")
	for path, want := range map[string]string{
		"news/a":                               "[1 3 5 7] false false",
		"news/a?limit=2":                       "[5 7] true false",
		"news/a?limit=2&before=5":              "[1 3] false false",
		"news/a?limit=1&since=1":               "[3] true false",
		"news?limit=3&before=99":               "[6 7 8] true false",
		"news/a?before=0":                      "[] false false",
		"news/a?since=9":                       "[] false true",
		"news/a?since=1&epoch=other":           "[] false true",
		"news/a?before=5&epoch=other":          "[] false true",
		"news/a?limit=1&epoch=other":           "[7] true true",
		"news/a?since=5&epoch=" + newest.Epoch: "[7] false false",
	} {
		if page, ids := historyOf(t, b, path); fmt.Sprint(ids, page.More, page.Truncated) != want || page.Head != 8 {
			t.Errorf("%s: got %v %+v, want %s", path, ids, page, want)
		}
	}
	for query, names := range map[string]string{
		"limit=0": "limit", "limit=1001": "limit", "limit=x": "limit", "since=-1": "since", "before=1.5": "before",
		"since=1&before=2": "together", "before=1&before=2": "more than once", "subject=": "empty", "subject=a&subject=b": "more than once",
		"subject=%": "malformed", "subject=a+b": "whitespace",
	} {
		b.Get("/history/news?"+query).WantProblem(t, 422, names)
	}
	b.Get("/history/nope").WantProblem(t, 404, "nope")

	next := b.Publish("news.a", accessEvent)
	s := b.Dial(fmt.Sprintf("topic=news&since=%d&epoch=%s", newest.Head, newest.Epoch))
	s.Expect("subscribed")
	s.ExpectEvents(next)

	command := rig.NewProcess(t, rig.Binary(t), "history", "news:a", "--limit", "2", "--url", b.URL)
	command.Launch()
	if code, lines := command.Wait(), strings.Fields(command.Output()); code != 0 || len(lines) != 2 ||
		!strings.HasPrefix(lines[0], `{"id":7,`) || !strings.Contains(command.Log(), "--before 7") {
		t.Errorf("the command ended with %d, and printed %s%s", code, command.Output(), command.Log())
	}

	// Large events end an answer early, and the next one goes on from there.
	first := next + 1
	last := b.Producer().PublishMany("news.big", rig.Insert("k", textOf(400<<10)), 5)
	var all []uint64
	for before := last + 1; before > first; before = all[0] {
		page, ids := historyOf(t, b, fmt.Sprintf("news/big?before=%d", before))
		if all = append(ids, all...); len(ids) == 0 || len(ids) > 2 || page.More != (all[0] > first) {
			t.Fatalf("before %d: %v, more %t", before, ids, page.More)
		}
	}
	if len(all) != 5 || !slices.IsSorted(all) || b.Metric("jetbridge_history_reads_total") == 0 {
		t.Errorf("got %v", all)
	}
}

func TestHistoryFollowsTheAccessRule(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", "limits: {cache_bytes: 1}\n"+accessSettings(accessJWT))
	mail := b.Publish("mail", accessEvent, "Jetbridge-Audience", "anna")
	b.Publish("mail", accessEvent, "Jetbridge-Audience", "ben")
	inbox := b.Publish("inbox.anna", accessEvent)
	b.Publish("inbox.ben", accessEvent)
	order := b.Publish("orders.42", accessEvent)
	b.Publish("orders.7", accessEvent)

	anna := grantedTo("anna", "orders:42")
	for path, want := range map[string]uint64{"mail": mail, "mail?limit=1": mail, "inbox": inbox, "orders/42": order} {
		if page, ids := historyOf(t, b, path, anna...); !slices.Equal(ids, []uint64{want}) || page.More {
			t.Errorf("%s: got %v, more %t", path, ids, page.More)
		}
	}
	for _, path := range []string{"orders", "orders/7", "orders/42?subject=7", "inbox/ben", "alerts"} {
		b.Get("/history/"+path, anna...).WantProblem(t, 403)
	}
	b.Get("/history/news").WantProblem(t, 401)
	administer(t, b, "revoke", "anna", "orders", "42")
	b.Get("/history/orders/42", anna...).WantProblem(t, 403)
}

func TestTheSubjectParameterWinsOverARewrittenPath(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", "auth: {anonymous: true}\ntopics: [{name: books, reach: published, state: true}]")
	const subject = "https://shop.test/books/1;v=2"
	query := "?subject=" + strings.ReplaceAll(url.QueryEscape(subject), "%3B", ";")
	if r := b.Keyed("POST", "/publish/books/https:/shop.test/books/1"+query, rig.Insert("k", textOf(4000))); r.Status != 200 {
		t.Fatalf("got %d %s", r.Status, r.Body)
	}
	b.Keyed("POST", "/publish/books/1?subject=", accessEvent).WantProblem(t, 422, "empty")
	b.Keyed("POST", "/publish/books?subject=*", accessEvent).WantProblem(t, 422, "wildcard")
	for _, route := range []string{"/state", "/history"} {
		for _, path := range []string{"/books", "/books/https:/shop.test/books/1", "/books/https://shop.test/books/1"} {
			r := b.Get(route+path+query, "Accept-Encoding", "gzip")
			if r.Status != 200 || r.Header.Get("Content-Encoding") != "gzip" {
				t.Fatalf("%s: got %d %v", route+path, r.Status, r.Header)
			}
			body := orPanic(io.ReadAll(orPanic(gzip.NewReader(strings.NewReader(r.Body)))))
			plain := b.Get(route+path+query, "Accept-Encoding", "identity")
			if !strings.Contains(string(body), `"subject":"`+subject+`"`) || plain.Body != string(body) {
				t.Errorf("%s: got %.200s", route+path, body)
			}
		}
	}
}
