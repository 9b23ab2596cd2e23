package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func TestATablesSettings(t *testing.T) {
	cfg := mustLoad(t, `topics: [{name: a, owner: subject, table: {name: My.Order, subject: [user], columns: [id, "a b", no]}}]`)
	if want := (&Table{Name: "My.Order", Subject: []string{"user"}, Columns: []string{"id", "a b", "no"}}); !reflect.DeepEqual(cfg.Topics[0].Table, want) {
		t.Errorf("got %+v", cfg.Topics[0].Table)
	}
	for topic, want := range map[string]string{
		`reach: published, table: {columns: [id]}`:                              "topics[0].table needs a name",
		`reach: published, table: {name: t}`:                                    "topics[0].table needs columns",
		`reach: published, table: {name: t, columns: [id, id]}`:                 "lists id twice",
		`reach: published, table: {name: t, columns: [id]}, payload_schema: {}`: "payload_schema",
		`table: {name: t, columns: [id]}`:                                       "owner: header",
		`owner: subject, table: {name: t, subject: [a, b], columns: [id]}`:      "exactly one subject column",
	} {
		path := filepath.Join(t.TempDir(), "jetbridge.yaml")
		if err := os.WriteFile(path, []byte("topics: [{name: a, "+topic+"}]"), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", topic, err, want)
		}
	}
}
