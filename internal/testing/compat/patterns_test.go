package compat

import (
	"archive/zip"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// withWildcards are the settings that a fixture is written with, from format 2 of the access records on.
var withWildcards = strings.Replace(settings, "state: true", "state: true, wildcards: true", 1)

// storePatterns adds the records that came with format 2, and an erased grant.
func storePatterns(t *testing.T, b *rig.Bridge) {
	for _, call := range [][2]string{
		{"/admin/grant", `{"identity":"admin","topic":"orders","subject":">"}`},
		{"/admin/revoke", `{"identity":"admin","topic":"orders","subject":"*.secret"}`},
		{"/admin/grant", `{"identity":"erased","topic":"orders"}`},
		{"/admin/erase", `{"identity":"erased"}`},
	} {
		if r := b.Keyed("POST", call[0], call[1]); r.Status != http.StatusNoContent {
			t.Fatalf("%s: %+v", call[0], r)
		}
	}
}

func bridgeOnFormat2(t *testing.T, settings string) *rig.Bridge {
	archive, err := zip.OpenReader("testdata/stored-access-v2.zip")
	must(t, err)
	defer archive.Close()
	b := rig.NewBridge(t, "", settings)
	must(t, os.CopyFS(b.Dir, archive))
	return b
}

func TestStoredPatternsOpenWhole(t *testing.T) {
	t.Parallel()
	b := bridgeOnFormat2(t, withWildcards)
	b.Start()
	for _, c := range []struct {
		identity, subject string
		status            int
	}{{"admin", "1", 200}, {"admin", "*", 200}, {"admin", "1.secret", 403}, {"admin", "%3E", 403}, {"erased", "1", 403}} {
		if r := b.Get("/state/orders/"+c.subject, bearer(t, c.identity, "")...); r.Status != c.status {
			t.Errorf("%+v: got %+v", c, r)
		}
	}
}
