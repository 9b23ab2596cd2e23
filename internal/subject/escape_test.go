package subject

import (
	"flag"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") } // A default, which the command line overrides.

func TestEscapeToken(t *testing.T) {
	for value, want := range map[string]string{
		"t1":             "t1",
		"O'Neil:é/\"x\"": "O'Neil:é/\"x\"",
		"acme.com":       "acme%2Ecom",
		"acme%2Ecom":     "acme%252Ecom",
		"a*b>c,d":        "a%2Ab%3Ec%2Cd",
		"a b\t\n\x7f":    "a%20b%09%0A%7F",
		"\u00a0\xff":     "%C2%A0%FF",
	} {
		if got := EscapeToken(value); got != want {
			t.Errorf("%q became %q, want %q", value, got, want)
		}
	}
}

func TestAnEscapedValueIsOneTokenThatDecodesToIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringN(1, 40, -1).Draw(t, "text") + string(rapid.SliceOfN(rapid.Byte(), 0, 8).Draw(t, "bytes"))
		token := EscapeToken(value)
		if err := Check(token); err != nil || strings.Contains(token, ".") {
			t.Fatalf("%q is not one token: %v", token, err)
		}
		if back, err := url.PathUnescape(token); err != nil || back != value {
			t.Fatalf("%q decodes to %q (%v)", token, back, err)
		}
	})
}
