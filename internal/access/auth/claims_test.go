package auth

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jws"
	"pgregory.net/rapid"

	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

func init() { _ = flag.Set("rapid.seed", "1") } // A default, which the command line overrides.

// verifyClaims verifies a token of anna's that also has the fields, given as JSON text.
func verifyClaims(t interface{ Context() context.Context }, opts JWTOptions, fields string) (*claims, error) {
	opts.Secret = secret
	payload := fmt.Appendf(nil, `{"sub":"anna","exp":%d,%s}`, in(time.Hour), fields)
	token := must(jws.Sign(payload, jws.WithKey(jwa.HS256(), []byte(secret))))
	return must(newTokens(opts, slog.New(slog.DiscardHandler))).verify(t.Context(), string(token))
}

func TestRolesAndGrantsAreReadWhereThePointersSay(t *testing.T) {
	for _, c := range []struct {
		at            ClaimPointers
		fields        string
		roles, grants []string
	}{
		{fields: `"role":"staff","grants":["orders:1"],"roles":["owner"]`, roles: []string{"staff"}, grants: []string{"orders:1"}},
		{fields: `"role":["admin",7,null,["owner"],"user"],"grants":[{},"orders"]`, roles: []string{"admin", "user"}, grants: []string{"orders"}},
		{fields: `"role":{"staff":true},"grants":"orders"`},
		{fields: `"role":7,"grants":{"orders":true}`},
		{fields: `"role":null,"grants":null`},
		{fields: `"role":"user","role":"admin","grants":[],"grants":["orders"]`},
		{at: ClaimPointers{Roles: "/a/roles", Grants: "/https:~1~1app.test~1g~0"}, roles: []string{"staff"}, grants: []string{"chat"},
			fields: `"role":"owner","grants":["orders"],"a":{"roles":["staff"]},"https://app.test/g~":["chat"]`},
		{at: ClaimPointers{Roles: "/orgs/1/role"}, fields: `"orgs":[{"role":"a"},{"role":"b"}]`, roles: []string{"b"}},
		{at: ClaimPointers{Roles: "/a/role", Grants: "/b/grants"}, fields: `"a":"text","role":"owner","grants":["orders"]`},
	} {
		got, err := verifyClaims(t, JWTOptions{Claims: c.at}, c.fields)
		if err != nil || !slices.Equal(got.roles, c.roles) || !slices.Equal(got.grants, c.grants) {
			t.Errorf("%s: got %+v, %v", c.fields, got, err)
		}
	}
}

func TestAClaimThatIsNotNeededNeverRefusesAToken(t *testing.T) {
	for _, fields := range []string{
		`"iss":7,"azp":{"a":1}`, `"name":"cut inside an emoji \ud83d"`, "\"name\":\"Latin-1 \xe9\"", `"big":1e999`,
		`"scope":"a","scope":"b"`, `"nested":{"a":1,"a":2}`, `"nbf":null,"iat":null,"cnf":null`, `"SUB":7,"jti":[]`,
	} {
		if c, err := verifyClaims(t, JWTOptions{}, fields); err != nil || c.identity != "anna" || c.bound {
			t.Errorf("%s: got %+v, %v", fields, c, err)
		}
	}
}

func TestANeededClaimIsReadStrictly(t *testing.T) {
	opts := JWTOptions{Audience: "bridge", Claims: ClaimPointers{Identity: "/user/id", Audience: "/client_id"}}
	for fields, reason := range map[string]string{
		`"client_id":"bridge"`:                               "user/id is not valid",
		`"client_id":"bridge","user":{"id":"a","id":"b"}`:    "twice",
		`"client_id":"bridge","user":{"id":"\ud83d"}`:        "user/id",
		`"client_id":"bridge","user":{"id":"a"},"nbf":"0"`:   "nbf",
		`"client_id":"app","aud":"bridge","user":{"id":"a"}`: "client_id does not name",
	} {
		_, err := verifyClaims(t, opts, fields)
		wantCode(t, err, refusal.Unauthorized, reason)
	}
}

func templates(encode func(string) string, texts ...string) (opts JWTOptions) {
	for _, text := range texts {
		template := must(ParseGrantTemplate("issues", text))
		template.Encode = encode
		opts.GrantTemplates = append(opts.GrantTemplates, template)
	}
	return opts
}

func TestWhatFillsATemplate(t *testing.T) {
	for value, want := range map[string]string{
		`"t1"`: "issues:t1.>", `42`: "issues:42.>", `-7`: "issues:-7.>", `9007199254740993`: "issues:9007199254740993.>",
		`"a:b"`: "issues:a:b.>", `["t1",2,"*",null,["t3"],"t4"]`: "issues:t1.> issues:2.> issues:t4.>",
		`"*"`: "", `">"`: "", `"\u002a"`: "", `"t1.p7"`: "", `"."`: "", `"t1."`: "", `""`: "", `" "`: "", `"t1\n"`: "", `"\ud83d"`: "",
		`null`: "", `{}`: "", `{"id":"t1"}`: "", `[]`: "", `true`: "", `1.5`: "", `1e3`: "", `"t1","org":"t2"`: "",
	} {
		c, err := verifyClaims(t, templates(nil, "{/org}.>", "{/missing}.>"), `"org":`+value)
		if err != nil || strings.Join(c.grants, " ") != want {
			t.Errorf("%s: got %+v, %v", value, c, err)
		}
	}
	c := must(verifyClaims(t, templates(nil, "{/https:~1~1app.test~1orgs}.p-{/projects}.*", "public"), `"https://app.test/orgs":["a","b"],"projects":[1,2],"grants":["chat"]`))
	if got := strings.Join(c.grants, " "); got != "issues:a.p-1.* issues:a.p-2.* issues:b.p-1.* issues:b.p-2.* issues:public chat" {
		t.Errorf("got %s", got)
	}
}

func TestNoClaimValueWidensAGrant(t *testing.T) {
	text := rapid.StringOf(rapid.SampledFrom([]rune("ab*>.:% {}/\x00\u2028")))
	value := rapid.OneOf(text.AsAny(), rapid.SliceOf(text).AsAny(), rapid.MapOf(text, text).AsAny(), rapid.Float64().AsAny(), rapid.Just[any](nil))
	rapid.Check(t, func(t *rapid.T) {
		org, project := value.Draw(t, "org"), value.Draw(t, "project")
		encode := rapid.SampledFrom([]func(string) string{nil, url.PathEscape}).Draw(t, "encode")
		c := must(verifyClaims(t, templates(encode, "{/org}.x.{/project}"), fmt.Sprintf(`"org":%s,"project":%s`, must(json.Marshal(org)), must(json.Marshal(project)))))
		for _, grant := range c.grants {
			topic, subj, _ := strings.Cut(grant, ":")
			if tokens := strings.Split(subj, "."); topic != "issues" || subject.Check(subj) != nil || len(tokens) != 3 || tokens[1] != "x" {
				t.Fatalf("the grant %q is not one literal subject of the template's shape", grant)
			}
		}
	})
}

func TestTemplatesMakeALimitedAmountOfGrants(t *testing.T) {
	list := "[" + strings.Repeat("1234,", 999) + "1234]"
	fields := `"a":` + list + `,"b":` + list + `,"c":` + list + `,"d":` + list
	_, err := verifyClaims(t, templates(nil, "{/a}.{/b}.{/c}.{/d}"), fields)
	wantCode(t, err, refusal.Unauthorized, "256 KiB")
	if c, err := verifyClaims(t, templates(nil, "{/a}.{/b}.{/c}.{/d}.{/missing}", "{/a}"), fields); err != nil || len(c.grants) != 1000 {
		t.Errorf("got %v", err)
	}
}

func TestABadTemplateSaysWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"": "empty", "{/a}.": "empty", "a b.{/a}": "whitespace", "{org_id}": "JSON Pointer", "{/a~2}": "JSON Pointer", "{/a": "one {claim}",
		"{}": "one {claim}", "{/a}-{/b}": "one {claim}", "{/a}.{/a}": "only once", ">.{/a}": "not its last token",
		strings.Repeat("*.", 32) + "{/a}": "32 tokens", strings.Repeat("a", 1024) + "{/a}": "1024 bytes",
	} {
		if _, err := ParseGrantTemplate("issues", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
