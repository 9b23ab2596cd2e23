package client_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/client"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestPublishQueryAndFollow(t *testing.T) {
	t.Parallel()
	b := startBridge(t)
	c := connect(t, b.URL+"/", client.Options{Token: serviceKey})
	const target = "orders:https://shop/a?b#c%"
	type order struct {
		Total uint64 `json:"total"`
		Note  string `json:"note"`
	}
	publish := func(messages ...any) []uint64 {
		receipt, err := c.Publish(t.Context(), target, client.Batch{Messages: messages})
		if err != nil {
			t.Fatal(err)
		}
		return receipt.IDs
	}
	ids := publish(
		client.Insert("order", "a", order{1<<53 + 1, "<b>"}), client.Insert("order", "b", order{Total: 1 << 53}),
		client.Update("order", "c", order{Total: 1<<53 + 2}), client.Insert("cart", "d", order{Total: 1 << 60}),
		client.Insert("order", "e", nil), client.Delete("order", "e"),
	)
	all, err := c.State(t.Context(), target, client.Query{})
	if err != nil || all.Total != 4 || !all.Complete || all.Cursor.ID() != ids[5] {
		t.Fatalf("got %+v, %v", all, err)
	}
	q := client.Query{Where: map[string]any{"total": map[string]any{"$gt": uint64(1 << 53)}}, Order: []string{"-total", "note"}, Limit: 1, Type: "order"}
	first, _ := c.State(t.Context(), target, q)
	q.After = first.Next
	second, _ := c.State(t.Context(), target, q)
	wantIDs(t, append(first.Events, second.Events...), ids[2], ids[0])
	e := second.Events[0]
	change, err := e.Change()
	if err != nil || change.Operation != "insert" || change.Key != "a" || string(change.Value) != `{"total":9007199254740993,"note":"<b>"}` ||
		"orders:"+e.Subject != target || time.Since(e.OccurredAt).Abs() > time.Minute || first.Total != 2 || second.Next != "" {
		t.Errorf("got %+v and %+v, %v", second, change, err)
	}
	next := publish(client.Delete("order", "a"))
	subscribe(t, c, all.Cursor, target).expect(next[0])

	_, err = c.State(t.Context(), target, client.Query{Where: json.RawMessage(`{"total":{"$over":1}}`)})
	if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Status != 422 || !strings.HasPrefix(refusal.Detail, "where/total/$over: ") {
		t.Errorf("a bad query gave %v", err)
	}
	for _, bad := range []string{"orders:", "../metrics", ""} {
		if _, err := c.State(t.Context(), bad, client.Query{}); err == nil {
			t.Errorf("%q was read", bad)
		}
	}
}

func TestHistoryPagesBothWays(t *testing.T) {
	t.Parallel()
	b := startBridge(t)
	c := connect(t, b.URL, client.Options{})
	last := b.Producer().PublishMany("chat.7", anyEvent, 5)
	read := func(r client.Range, more bool, want ...uint64) client.History {
		t.Helper()
		page, err := c.History(t.Context(), "chat:7", r)
		if err != nil || page.More != more || page.Truncated {
			t.Fatalf("got %+v, %v", page, err)
		}
		wantIDs(t, page.Events, want...)
		return page
	}
	newest := read(client.Range{Limit: 2}, true, last-1, last)
	older := read(client.Range{Before: newest.Events[0].Cursor, Limit: 2}, true, last-3, last-2)
	read(client.Range{Since: older.Events[1].Cursor}, false, last-1, last)
	subscribe(t, c, older.Events[1].Cursor, "chat:7").expect(last-1, last)
	subscribe(t, c, newest.Head, "chat:7").expect(b.Publish("chat.7", anyEvent))
}

func TestPublishRepeatsOnlyWhatIsSafeToRepeat(t *testing.T) {
	t.Parallel()
	b := startBridge(t)
	loseAnswer := false
	c := connect(t, b.URL, client.Options{Token: serviceKey, HTTPClient: &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
		res, err := http.DefaultTransport.RoundTrip(r)
		if err == nil && loseAnswer {
			loseAnswer = false
			res.Body.Close()
			return nil, errors.New("the answer was lost")
		}
		return res, err
	})}})
	batch := client.Batch{Messages: []any{json.RawMessage(anyEvent)}}
	loseAnswer = true
	if _, err := c.Publish(t.Context(), "chat", batch); err == nil {
		t.Error("a lost answer was not reported")
	}
	loseAnswer, batch.IdempotencyKey = true, "k"
	receipt, err := c.Publish(t.Context(), "chat", batch)
	if err != nil || !receipt.Duplicate {
		t.Fatalf("got %+v, %v", receipt, err)
	}
	page, _ := c.History(t.Context(), "chat", client.Range{})
	wantIDs(t, page.Events, receipt.IDs[0]-1, receipt.IDs[0])
}

func TestAnAudienceIsExactlyItsIdentities(t *testing.T) {
	t.Parallel()
	b := startBridge(t)
	c := connect(t, b.URL, client.Options{Token: serviceKey})
	batch := client.Batch{Messages: []any{json.RawMessage(anyEvent)}, Audience: []string{"ann, bob", "é%"}}
	if _, err := c.Publish(t.Context(), "inbox", batch); err != nil {
		t.Fatal(err)
	}
	for identity, want := range map[string]int{"ann, bob": 1, "é%": 1, "ann": 0} {
		page, err := connect(t, b.URL, client.Options{Token: jwt(secret, time.Hour, `"sub":"`+identity+`"`)}).History(t.Context(), "inbox", client.Range{})
		if err != nil || len(page.Events) != want {
			t.Errorf("%s got %d events, %v", identity, len(page.Events), err)
		}
	}
	batch.Audience = []string{}
	if _, err := c.Publish(t.Context(), "chat", batch); codeOf(err) != "invalid_request" {
		t.Errorf("an empty audience gave %v", err)
	}
}

func TestAnotherServersAnswerIsNotTakenForAnEmptyOne(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("{}")) }))
	defer other.Close()
	c := connect(t, other.URL, client.Options{})
	_, errState := c.State(t.Context(), "orders", client.Query{})
	_, errHistory := c.History(t.Context(), "orders", client.Range{})
	_, errHead := c.Head(t.Context(), "orders")
	_, errPublish := c.Publish(t.Context(), "orders", client.Batch{Messages: []any{1}})
	for _, text := range []string{codeOf(errState), codeOf(errHistory), codeOf(errHead), codeOf(errPublish), <-subscribe(t, c, "", "orders").yielded} {
		if !strings.Contains(text, "not a bridge's") {
			t.Errorf("got %s", text)
		}
	}
}

func TestTheClientLinksNeitherNATSNorPostgres(t *testing.T) {
	t.Parallel()
	out, err := rig.Output(exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}", "."))
	if others := strings.TrimSpace(string(out)); err != nil || others != "github.com/gorilla/websocket" {
		t.Errorf("it links %s; %v", others, err)
	}
}
