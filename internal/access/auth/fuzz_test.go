package auth

import (
	"encoding/json"
	"fmt"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// Whatever the claims hold, a grant differs from its template only by one literal token for each claim.
func FuzzGrantKeepsItsTemplatesShape(f *testing.F) {
	for _, template := range []string{"{/a}", "{/a}.>", "*.p{/a}x.{/b/0}", "{/x.y}.>", "*{/a}", "{/a}.>.b", strings.Repeat("*.", 32) + "{/a}"} {
		for _, value := range []string{`"t1"`, `7`, `"*"`, `">"`, `"a.b"`, `""`, `null`, `{"a":"b"}`, `["t1","\u002e",-1,[2],"a b"]`} {
			f.Add(template, fmt.Sprintf(`{"a":%[1]s,"b":[%[1]s],"x.y":%[1]s}`, value), len(value)%2 == 0)
		}
	}
	braces := regexp.MustCompile(`\{[^}]*\}`)
	f.Fuzz(func(t *testing.T, text, payload string, encoded bool) {
		template, err := ParseGrantTemplate("issues", text)
		if err != nil {
			return
		}
		if err := subject.CheckPattern(braces.ReplaceAllString(text, "x")); err != nil {
			t.Fatalf("%q was accepted, but can grant nothing: %v", text, err)
		}
		if encoded {
			template.Encode = subject.EscapeToken
		}
		set, _ := parseClaimSet([]byte(payload))
		grants, _, _ := grantsFromClaims([]GrantTemplate{template}, set)
		shape := strings.Split(braces.ReplaceAllString(text, "{}"), ".")
		if template.IsPattern() != subject.HasWildcard(strings.Join(shape, ".")) {
			t.Fatalf("%q is a pattern: got %v", text, template.IsPattern())
		}
		for _, grant := range grants {
			subj, ofTopic := strings.CutPrefix(grant, "issues:")
			if !ofTopic || !slices.EqualFunc(shape, strings.Split(subj, "."), func(want, got string) bool {
				prefix, suffix, hasClaim := strings.Cut(want, "{}")
				if !hasClaim {
					return got == want
				}
				value, hasPrefix := strings.CutPrefix(got, prefix)
				value, hasSuffix := strings.CutSuffix(value, suffix)
				return hasPrefix && hasSuffix && subject.Check(value) == nil
			}) {
				t.Fatalf("%q made the grant %q", text, grant)
			}
		}
	})
}

// A pointer finds what a walk through the standard library's decoding finds.
func FuzzClaimAtAPointer(f *testing.F) {
	const payload = `{"a":{"b":["x",{"c":7},null]},"https://app.test/~":["y"],"":{"":"z"},"0":true,"b":"text"}`
	for _, pointer := range []string{"/a", "/a/b/0", "/a/b/1/c", "/a/b/2", "/a/b/01", "/a/b/-", "/https:~1~1app.test~1~0", "//", "/b/0", "/none/b", "a", "/~2"} {
		f.Add(payload, pointer)
	}
	f.Add(`{"a":1,"a":{"b":"\ud83d"}}`, "/a/b")
	f.Fuzz(func(t *testing.T, payload, pointer string) {
		set, ok := parseClaimSet([]byte(payload))
		if !ok || CheckPointer(pointer) != nil {
			return
		}
		c := set.at(pointer)
		texts := c.asStrings()
		var want, got any
		// The standard library guesses where names repeat or text is not UTF-8.
		if !jsontext.Value(payload).IsValid() || json.Unmarshal([]byte(payload), &want) != nil {
			return
		}
		for _, name := range strings.Split(pointer, "/")[1:] {
			name = strings.NewReplacer("~1", "/", "~0", "~").Replace(name)
			fields, _ := want.(object)
			list, _ := want.([]any)
			want = fields[name]
			if i, _ := strconv.Atoi(name); strconv.Itoa(i) == name && i >= 0 && i < len(list) {
				want = list[i]
			}
		}
		if _ = json.Unmarshal(c.text, &got); !reflect.DeepEqual(got, want) || c.absent() != (want == nil) {
			t.Fatalf("%s is %s, want %v", pointer, c.text, want)
		}
		list, _ := want.([]any)
		var wantTexts []string
		for _, value := range append(list, want) {
			if text, ok := value.(string); ok {
				wantTexts = append(wantTexts, text)
			}
		}
		if !slices.Equal(texts, wantTexts) {
			t.Fatalf("%s has the strings %q, want %q", pointer, texts, wantTexts)
		}
	})
}

// A further claim, of any name and value, neither refuses a token nor changes whose it is.
func FuzzAFurtherClaimRefusesNoToken(f *testing.F) {
	for _, name := range []string{"role", "grants", "info", "azp", "iss", "org", "SUB", "user"} {
		for _, value := range []string{`null`, `1e999`, `"\ud83d"`, "\"\xe9\"", `{"sub":"ben","a":1,"a":2}`, `["admin",7,["x"]]`} {
			f.Add(name, value)
		}
	}
	f.Fuzz(func(t *testing.T, name, value string) {
		if slices.Contains([]string{"sub", "exp", "iat", "nbf", "cnf", "aud"}, name) || len(value) > 5000 || !jsontext.Value(value).IsValid(lenient) {
			return
		}
		c, err := verifyClaims(t, templates(nil, "{/org}.>"), fmt.Sprintf("%s:%s", must(json.Marshal(name)), value))
		if err != nil || c.identity != "anna" || c.bound || c.roles != nil && name != "role" || c.grants != nil && name != "grants" && name != "org" {
			t.Fatalf("got %+v, %v", c, err)
		}
	})
}

// An entry allows an origin of its own scheme, port and host, and its wildcard stands for one label.
func FuzzAllowedOrigin(f *testing.F) {
	for _, entry := range []string{"https://App.test:443/", "https://*.app.test", "http://*.localhost:3000", "capacitor://localhost", "http://[::1]:80", "https://*.test"} {
		for _, origin := range []string{
			"https://app.test", "https://a.app.test:443", "https://a.b.app.test", "http://a.app.test", "https://a.app.test@b.test",
			"http://a.localhost:3000", "capacitor://localhost", "http://[::1]", "null",
		} {
			f.Add(entry, origin)
		}
	}
	// parts returns the scheme and the port, and then the host's labels.
	parts := func(origin string) []string {
		u := must(url.Parse(strings.ToLower(origin)))
		scheme := strings.NewReplacer("ws", "http").Replace(u.Scheme)
		port := u.Port()
		if port == "" {
			port = map[string]string{"http": "80", "https": "443"}[scheme]
		}
		return append([]string{scheme, port}, strings.Split(u.Hostname(), ".")...)
	}
	f.Fuzz(func(t *testing.T, entry, origin string) {
		normal, ok := ParseAllowedOrigin(entry)
		if !ok {
			return
		}
		// The settings normalize an entry, and the gate then parses the result.
		if again, ok := ParseAllowedOrigin(normal); !ok || again != normal {
			t.Fatalf("%q became %q, and then %q", entry, normal, again)
		}
		s := must(newSite(Options{AllowedOrigins: []string{entry}}))
		trusts := func(origin string) bool {
			r := request("Origin", origin)
			r.Host = "" // So that no origin is the bridge's own.
			return s.trusts(r)
		}
		if own := strings.Replace(normal, "*", "tenant", 1); !trusts(own) {
			t.Fatalf("%q does not allow %q", entry, own)
		}
		if !trusts(origin) {
			return
		}
		want, got := parts(entry), parts(origin)
		if want[2] == "*" && got[2] != "" && got[2] != "*" {
			want[2] = got[2]
		}
		if !slices.Equal(got, want) || strings.Contains(origin, "*") {
			t.Fatalf("%q allows %q", entry, origin)
		}
	})
}
