package compat

import (
	"archive/zip"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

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

func TestTheFirstReleaseIsNotReadyOnStoredPatterns(t *testing.T) {
	t.Parallel()
	b := bridgeOnFormat2(t, settings)
	b.UseFirstRelease()
	b.Launch()
	b.WaitLog("written by a newer jetbridge")
	rig.Eventually(t, "/readyz to name the cause", func() bool {
		r, err := b.Try("GET", "/readyz", "")
		return err == nil && r.Status == http.StatusServiceUnavailable && strings.Contains(r.Body, "newer jetbridge")
	})
	// Had it taken the revoked pattern for a subject, it would allow this.
	b.Get("/state/orders/1.secret", bearer(t, "admin", `"orders"`)...).WantProblem(t, http.StatusServiceUnavailable)

	// The manual's way back is to remove the records of format 2.
	stream, err := b.Producer().JS.Stream(t.Context(), "JETBRIDGE_ACCESS")
	must(t, err)
	for seq := range stream.CachedInfo().State.LastSeq {
		var m *jetstream.RawStreamMsg
		if m, err = stream.GetMsg(t.Context(), seq+1); err == nil && strings.Contains(string(m.Data), `"v":2`) {
			must(t, stream.DeleteMsg(t.Context(), m.Sequence))
		}
	}
	b.WaitReady()
	got := fmt.Sprint(b.Get("/state/orders/1", bearer(t, "granted", "")...).Status, b.Get("/state/orders/1", bearer(t, "erased", "")...).Status)
	if got != "200 403" {
		t.Errorf("a kept grant and an erased one gave %s", got)
	}
}
