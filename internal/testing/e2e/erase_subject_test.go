package e2e

import (
	"net/http"
	"slices"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestErasingASubjectRemovesItsGrantsOnEveryBridge(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	a, b := rig.StartBridge(t, server.URL, eraseSettings), rig.StartBridge(t, server.URL, eraseSettings)
	a.Publish("issues."+erasedText, erasedValue)
	administer(t, a, "grant", "ben", "issues", erasedText)
	administer(t, a, "grant", "ben", "issues", "kept")
	rig.Eventually(t, "the grant holds", func() bool { return b.Get("/state/issues/kept", grantedTo("ben")...).Status == http.StatusOK })
	holder := subscribedTo(b, "issues:"+erasedText, grantedTo("ben")...)

	erase(t, a, `{"topic":"issues","subject":"`+erasedText+`"}`)
	wantErased(t, a, b)
	holder.Expect("event")
	holder.Expect("unsubscribed")
	for _, bridge := range []*rig.Bridge{a, b} {
		bridge.Get("/state/issues/"+erasedText, grantedTo("ben")...).WantProblem(t, http.StatusForbidden)
		readState(t, bridge, "issues/kept", grantedTo("ben")...)
	}
}

// The relay plays no part, so this bridge has no database.
func TestASubjectThatNoRowCanHaveIsRefusedEverywhere(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", `
auth: {`+accessJWT+`}
topics: [{name: issues, reach: consented, state: true, table: {name: issues, subject: [email], columns: [id]}}]
`)
	const encoded = "ann@example%2Ecom"
	b.Publish("issues."+encoded, accessEvent)
	for _, r := range []rig.Response{
		b.Keyed("POST", "/admin/erase", `{"topic":"issues","subject":"ann@example.com"}`),
		b.Keyed("POST", "/admin/grant", `{"identity":"ann","topic":"issues","subject":"ann@example.com"}`),
		b.Keyed("POST", "/admin/revoke", `{"identity":"ann","topic":"issues","subject":"ann@example.com"}`),
		b.Keyed("POST", "/publish/issues/ann@example.com", accessEvent),
		b.Get("/state/issues/ann@example.com", eraseReader()...),
		b.Get("/history/issues/ann@example.com", eraseReader()...),
	} {
		r.WantProblem(t, http.StatusUnprocessableEntity, encoded)
	}
	if got := readState(t, b, "issues/ann@example%252Ecom", eraseReader()...); len(got.Events) != 1 {
		t.Fatalf("got %+v", got)
	}

	// What a producer has stored under such a subject can still be erased.
	b.Publish("issues.ben@example.com", accessEvent)
	kept := b.Publish("issues.cy", accessEvent)
	erase(t, b, `{"topic":"issues","subject":"ben@example.com"}`)
	erase(t, b, `{"topic":"issues","subject":"`+encoded+`"}`)
	if got := readState(t, b, "issues", eraseReader()...); !slices.Equal(got.ids(), []uint64{kept}) {
		t.Fatalf("got %+v", got)
	}
}
