package postgres

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAPositionSurvivesItsText(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		want := position{
			commit{lsn(rapid.Uint64().Draw(t, "lsn")), rapid.Int64().Draw(t, "time")},
			rapid.IntMin(0).Draw(t, "changes"), rapid.IntMin(0).Draw(t, "messages"),
		}
		if got, ok := parsePosition(want.String()); !ok || got != want {
			t.Fatalf("%s became %v", want, got)
		}
	})
}

func TestATransactionIDIsWidenedAcrossAWraparound(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		next := rapid.Uint64Range(1, 9).Draw(t, "epoch")<<32 + uint64(rapid.Uint32().Draw(t, "next"))
		want := uint64(int64(next) + int64(rapid.Int32().Draw(t, "distance")))
		if got := (snapshot{next: next}).widen(uint32(want)); got != want {
			t.Fatalf("near %d, %d became %d", next, want, got)
		}
	})
}

func TestASnapshotSeesOnlyWhatHadEnded(t *testing.T) {
	t.Parallel()
	var s snapshot
	if err := s.Scan("10:20:10,14"); err != nil {
		t.Fatal(err)
	}
	for txid, want := range map[uint64]bool{9: true, 10: false, 13: true, 14: false, 19: true, 20: false} {
		if s.sees(txid) != want {
			t.Errorf("sees(%d) is %v", txid, !want)
		}
	}
}

func TestCopyMembersTakesOnlyTheNamedValues(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		object, from, want := map[string]any{}, map[string]any{}, map[string]any{}
		var names []string
		for _, name := range rapid.SliceOfDistinct(rapid.String(), rapid.ID).Draw(t, "names") {
			from[name] = []any{rapid.String().Draw(t, "old"), map[string]any{name: nil}}
			object[name] = rapid.String().Draw(t, "new")
			if want[name] = object[name]; rapid.Bool().Draw(t, "toasted") {
				names, object[name], want[name] = append(names, name), nil, from[name]
			}
		}
		text := func(v any) []byte { b, _ := json.Marshal(v); return b }
		if got, ok := copyMembers(text(object), string(text(from)), names); !ok || string(got) != string(text(want)) {
			t.Fatalf("got %s, want %s", got, text(want))
		}
	})
	for _, from := range []string{"", "1", `{"b":1}`, `{}`} {
		if got, ok := copyMembers([]byte(`{"a":null}`), from, []string{"a"}); ok {
			t.Errorf("from %q it made %s", from, got)
		}
	}
}

func TestAURLsParametersWorkOrAreNamed(t *testing.T) {
	t.Parallel()
	d, err := ParseURL("postgres://ann@db/app?keepalives=1&keepalives_idle=30&gssencmode=disable&TimeZone=Asia/Tokyo&search_path=shop")
	if err != nil {
		t.Fatal(err)
	}
	params := d.config.ConnConfig.RuntimeParams
	if params["keepalives"]+params["keepalives_idle"]+params["gssencmode"]+params["TimeZone"] != "" || params["timezone"] != "UTC" || params["search_path"] != "shop" {
		t.Errorf("the server would get %v", params)
	}
	for url, want := range map[string]string{
		"postgres://ann:hunter2@db/app?hostaddr=10.0.0.1":  "hostaddr",
		"postgres://ann:hunter2@db/app?gssencmode=require": "gssencmode",
		"postgres://ann:hunter2@db:port/app":               "postgres.url",
	} {
		if _, err := ParseURL(url); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", url, err)
		}
	}
}
