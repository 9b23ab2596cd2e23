package e2e

import (
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const claimsTopics = `
topics:
  - {name: alerts, reach: role, roles: [staff]}
  - {name: issues, reach: consented, wildcards: true, grant_from_claims: ["{/org}.>"]}
  - name: rows
    reach: consented
    state: true
    wildcards: true
    table: {name: public.issues, subject: [org, project], columns: [id]}
    grant_from_claims: ["{/org}.>"]
`

// mayRead returns those of the subscriptions that a token is allowed, joined by spaces.
func mayRead(t *testing.T, b *rig.Bridge, token string, subscriptions ...string) string {
	t.Helper()
	var allowed []string
	for _, subscription := range subscriptions {
		s := b.Dial("topic="+url.QueryEscape(subscription), asBearer(token)...)
		if f := s.Next(); f.Type == "subscribed" {
			allowed = append(allowed, subscription)
		} else if f.Code != 4403 {
			t.Errorf("%s: got %s", subscription, f.Raw)
		}
		s.Close()
	}
	return strings.Join(allowed, " ")
}

func TestAClaimGrantsOnlyItsOwnTenant(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", "auth: {"+accessJWT+"}"+claimsTopics)
	asked := []string{
		"issues", "issues:>", "issues:*.p7", "issues:t1", "issues:t1.>", "issues:t1.p7.1", "issues:t10.p7", "issues:42.p7",
		"rows", "rows:>", "rows:*.p7", "rows:t1.p7", "rows:t1%2Ep7.1", "rows:%2A.p7", "rows:%3E.p7",
	}
	for _, c := range []struct {
		org  any
		want string
	}{
		{"t1", "issues:t1.> issues:t1.p7.1 rows:t1.p7"},
		{[]any{42, "t10"}, "issues:t10.p7 issues:42.p7"},
		// On a table's topic, such a value names the tenant that is really called so.
		{"*", "rows:%2A.p7"}, {">", "rows:%3E.p7"}, {"t1.p7", "rows:t1%2Ep7.1"},
		{"", ""}, {nil, ""}, {[]any{nil, "", []any{"t1"}}, ""}, {members{"id": "t1"}, ""}, {true, ""},
	} {
		if got := mayRead(t, b, tokenOf("anna", members{"org": c.org}), asked...); got != c.want {
			t.Errorf("the claim %#v may read %q, want %q", c.org, got, c.want)
		}
	}
}

func TestTheTokenCommandPutsEachClaimWhereItIsRead(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", "auth: {jwt: {secret: "+accessSecret+`, audience: web,
  claims: {identity: /user/id, roles: /user/roles, grants: /can, audience: /azp}}}`+claimsTopics)
	mint := launchCommand(t, "token", "-c", filepath.Join(b.Dir, "jetbridge.yaml"), "--sub", "anna",
		"--role", "staff", "--role", "user", "--grant", "issues:t2.p1", "--claims", `{"org":9007199254740993,"user":{"name":"Anna"}}`)
	if code := mint.Wait(); code != 0 {
		t.Fatalf("exit %d: %s", code, mint.Log())
	}
	got := mayRead(t, b, strings.TrimSpace(mint.Output()), "alerts", "issues:t2.p1", "issues:t2.p2", "issues:9007199254740993.>")
	if got != "alerts issues:t2.p1 issues:9007199254740993.>" {
		t.Errorf("the token may read %q", got)
	}
}
