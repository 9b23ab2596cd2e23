package config

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const secret32 = "0123456789abcdef0123456789abcdef"

func TestRefusals(t *testing.T) {
	topic := func(keys string) string {
		return "topics:\n  - name: a\n    " + strings.ReplaceAll(keys, "\n", "\n    ")
	}
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{"console: true\nlisen: x", 2, "unknown key lisen; check its spelling and indentation; the keys here are listen,"},
		{"nats:\n  ulr: x", 2, "unknown key nats.ulr"},
		{"console: true\nNATS:\n  url: a", 2, "keys are in lower case, so write nats"},
		{"%YAML 1.2\n---\nconsole: true", 1, "remove the line"},
		{"console: true\napi_key: %abc", 2, "quote a value that holds punctuation"},
		{"console: true\napi_key: \"\\ud83d\\ude00\"", 2, "as one escape"},
		{"topics:\n- description: |\n    x\n\t\n    y", 4, "tab"},
		{"nats.url: x", 1, "unknown key nats.url"},
		{"console: true\nlimts:", 2, "unknown key limts"},
		{"nats: {url: a, user: u, password: correct,horse}", 1, "a key has no value"},
		{"nats: {url:a}", 1, "a space after each colon"},
		{"console:\u00a0true\nlisten: a:1", 1, "no-break space follows the colon"},
		{"listen: a:1\nconsole:\u00a0true", 2, "no-break space follows the colon"},
		{"stream:\n  max_msgs: 1.000", 2, "digits alone"},
		{"warnings: [x]", 1, "unknown key"},
		{"console: true\nconsole: false", 2, "already defined"},
		{"console: true\n---\nconsole: false", 3, "second YAML document"},
		{"listen:a:1\nconsole: true", 1, "not valid YAML"},
		{"log:\n  level debug\n  format: json", 2, "not valid YAML"},
		{"console: true\napi_key: 'abc\nlisten: a:1", 2, "not valid YAML"},
		{"console: true\n# \x1b[0m", 2, "control character"},
		{"topics: &a [*a]", 1, "no anchor above it"},
		{"- a", 1, "keys with values"},
		{"stream:\n\tname: A", 2, "tab"},
		{"stream:\n  name: A\n\tmax_age: 1h", 3, "tab"},
		{"stream:\n  \tname: A", 2, "tab"},
		{"topics:\n\t- name: a", 2, "tab"},
		{"stream:\n\u00a0\u00a0name: A", 2, "no-break space"},
		{"# ok\n# caf\xe9", 2, "not UTF-8"},
		{"console: true\napi_key: *abc", 2, "quote a value that starts with *"},
		{"api_key: !abc def", 1, "quote a value that starts with !"},
		{"api_key: &abcdefghijklmnopqrs\nconsole: true", 1, "quote a value that starts with &"},
		{"api_key: ${A_LONG_VARIABLE_NAME}", 1, "api_key names a variable"},
		{"auth: anonymous", 1, "auth must hold keys"},
		{"listen: [a]", 1, "listen must be one value"},
		{"listen: 8080", 1, "listen must be host:port"},
		{"listen: a:70000", 1, "listen must be host:port"},
		{"listen: http://a:80", 1, "listen must be host:port"},
		{"listen: 127.0.0.1:4222", 1, "its own port"},
		{"base_path: /a/../b", 1, "base_path must be a path"},
		{"base_path: /a b", 1, "base_path must be a path"},
		{"public_url: app.example", 1, "public_url must be an address"},
		{"tls: {cert_file: file.pem}", 1, "needs tls.key_file"},
		{"tls: {key_file: file.pem}", 1, "needs tls.cert_file"},
		{"tls: {cert_file: no.pem, key_file: file.pem}", 1, "tls.cert_file must be the path of a readable file"},
		{"api_key: " + secret32[:15], 1, "at least 16 bytes"},
		{"api_key: “" + secret32 + "”", 1, "api_key must be ASCII"},
		{"console: maybe", 1, "true or false"},
		{"log: {format: xml}", 1, "text or json"},
		{"log: {level: loud}", 1, "debug, info"},
		{"nats: {token: t}", 1, "nats.token is for an external server"},
		{"nats: {url: \"nats://a\", inbox_prefix: orders}", 1, "must start with _INBOX"},
		{"nats: {domain: hub}", 1, "nats.domain is for an external server"},
		{"nats: {url: 'http://a'}", 1, "nats.url must be"},
		{"nats: {url: 'a,'}", 1, "nats.url must be"},
		{"nats:\n  url: a\n  token: t\n  user: u", 4, "nats.user does not go with nats.token"},
		{"nats: {url: a, password: p}", 1, "needs nats.user"},
		{"nats: {url: a, creds_file: no}", 1, "nats.creds_file must be the path"},
		{"nats: {url: a, tls: {cert_file: file.pem}}", 1, "needs nats.tls.key_file"},
		{"nats: {embedded: {fsync: 0}}", 1, "always, or an interval"},
		{"nats: {embedded: {fsync: never}}", 1, "always, or an interval"},
		{"nats: {embedded: {data_dir: file.pem}}", 1, "is a file"},
		{"stream: {replicas: 3}", 1, "must be 1 on the embedded server"},
		{"nats: {url: a}\nstream: {replicas: 6}", 2, "from 1 to 5"},
		{"stream: {replicas: 1.5}", 1, "whole number"},
		{"stream: {name: a.b}", 1, "stream.name must"},
		{"stream: {subject_prefix: app.}", 1, "stream.subject_prefix must"},
		{"stream: {subject_prefix: '*'}", 1, "wildcard"},
		{"stream: {subject_prefix: $JS}", 1, "NATS keeps for itself"},
		{"stream: {max_age: 72}", 1, "with its unit"},
		{"stream: {max_age: -1h}", 1, "with its unit"},
		{"stream: {max_age: 99ms}", 1, "at least 100ms"},
		{"stream:\n  max_bytes: 1,5GB", 2, "must be a size"},
		{"stream:\n  max_bytes: 1.000", 2, "must be a size"},
		{"stream:\n  max_bytes: 99999999TB", 2, "must be a size"},
		{"stream:\n  max_msgs: 1,000", 2, "digits alone"},
		{"stream:\n  max_msgs: -1", 2, "whole number"},
		{"stream: {first_id: 0}", 1, "clock, or a whole number"},
		{"stream: {first_id: 9007199254740992}", 1, "at most 9007199254740991"},
		{"auth: {allowed_origins: ['*']}", 1, "with no path"},
		{"auth: {allowed_origins: ['https://a', 'https://*.a']}", 1, "number 2"},
		{"auth: {allowed_origins: ['https://a/b']}", 1, "with no path"},
		{"auth: {recheck_every: 31s}", 1, "at most 30s"},
		{"auth: {recheck_every: 0}", 1, "above zero"},
		{"auth: {callback: {url: /auth}}", 1, "auth.callback.url must"},
		{"auth: {callback: {timeout: 1s}}", 1, "needs auth.callback.url"},
		{"auth: {jwt: {secret: " + secret32[:31] + "}}", 1, "at least 32 bytes"},
		{"auth: {jwt: {secret: " + secret32 + ", public_key_file: file.pem}}", 1, "one source of keys"},
		{"auth: {jwt: {issuer: a}}", 1, "auth.jwt.issuer needs one of"},
		{"auth: {jwt: {require_dpop: true}}", 1, "auth.jwt.require_dpop needs one of"},
		{"auth: {jwt: {jwks_url: 'https://a', issuer: a}}", 1, "needs auth.jwt.issuer and auth.jwt.audience"},
		{"topics:\n  orders: {}", 1, "- name:"},
		{"topics:\n  - orders", 2, "- name:"},
		{"topics:\n  - reach: published", 2, "topics[0] needs a name"},
		{"topics:\n  - name: Orders", 2, "must start with a-z"},
		{"topics:\n  - name: a\n  - name: a", 3, "a second time"},
		{topic("reach: public"), 3, "principal, published, consented or role"},
		{topic("reach: role"), 3, "needs roles"},
		{topic("roles: [staff]"), 3, "only with reach: role"},
		{topic("reach: role\nroles: ['']"), 4, "none empty"},
		{topic("owner: me"), 3, "header or subject"},
		{topic("reach: published\nowner: subject"), 4, "only with reach: principal"},
		{topic("state: true"), 3, "state does not go with owner: header"},
		{topic("reach: published\nstate: true\npayload_schema: {}"), 4, "state does not go with payload_schema"},
		{topic("types: {a: {}}\npayload_schema: {}"), 3, "types does not go with payload_schema"},
		{topic("lenient: true\npayload_schema: {}"), 3, "lenient does not go with payload_schema"},
		{topic("types: {}"), 3, "leave it out"},
		{topic("types: [a]"), 3, "its schema"},
		{topic("types:\n  order:"), 4, "topics[0].types.order has no schema"},
		{topic("types: {order: no.json}"), 3, "no.json: no such file"},
		{topic("payload_schema: file.pem"), 3, "has no schema in"},
		{topic("payload_schema: {type: strnig}"), 3, "topics[0].payload_schema (topic a) cannot use its schema"},
		{topic("payload_schema: {$ref: '#/nowhere'}"), 3, "topics[0].payload_schema (topic a) cannot use its schema"},
		{"limits: {max_connections: 0}", 1, "limits.max_connections must be above zero"},
		{"limits: {write_timeout: 0}", 1, "limits.write_timeout must be above zero"},
		{"limits: {max_publish_batch: 1001}", 1, "at most 1000"},
		{"limits: {max_event_bytes: 17MiB}", 1, "at most 16MiB"},
	} {
		t.Run(c.text, func(t *testing.T) {
			_, err := loadText(t, c.text)
			wantError(t, err, fmt.Sprintf("s.yaml, line %d: ", c.line), c.want)
		})
	}
}

func TestTheEdgesOfTheRulesAreAllowed(t *testing.T) {
	mustLoad(t, "api_key: "+secret32[:16]+`
nats: {url: "a:4222, tls://u:p@b", user: u, password: p}
stream: {replicas: 5, max_age: 100ms, first_id: 9007199254740991}
auth: {recheck_every: 30s, jwt: {secret: `+secret32+`}}
topics: [{name: a, owner: subject, state: true}, {name: b, payload_schema: true}]
limits: {max_publish_batch: 1000, max_event_bytes: 16MiB}`)
}

func TestAMissingFileIsNamed(t *testing.T) {
	_, err := Load(filepath.Join(t.TempDir(), "absent.yaml"))
	wantError(t, err, "cannot read", "absent.yaml")
}

// One or two slips of the hand, anywhere in a file of secrets, must neither crash
// the loader nor bring a secret into its error or warnings.
func TestNoSlipRevealsASecret(t *testing.T) {
	const mark = "Zq7Zq7Zq7"
	secret := strings.Repeat(mark, 4)
	text := strings.ReplaceAll(`api_key: SECRET
nats:
  url: nats://u:SECRET@a:4222
  user: u
  password: "SECRET"
stream:
  max_age: 1h
auth:
  jwt: {secret: SECRET, issuer: a}
  callback:
    url: http://a/?key=SECRET
topics:
  - name: a
`, "SECRET", secret)
	mustLoad(t, text)
	dir := t.TempDir()
	rapid.Check(t, func(rt *rapid.T) {
		slipped := text
		for range rapid.IntRange(1, 2).Draw(rt, "slips") {
			at := rapid.IntRange(0, len(slipped)-1).Draw(rt, "at")
			typed := rapid.SampledFrom(strings.Split("\t\n :,-#'\"{}[]*&!|>%@?\\", "")).Draw(rt, "typed")
			slipped = slipped[:at] + typed[:rapid.IntRange(0, 1).Draw(rt, "added")] + slipped[at+rapid.IntRange(0, 1).Draw(rt, "removed"):]
		}
		write(t, dir, "s.yaml", slipped)
		cfg, err := load(filepath.Join(dir, "s.yaml"), nil)
		said := fmt.Sprint(err)
		if err == nil {
			said = strings.Join(cfg.Warnings, " ")
		}
		if strings.Contains(said, mark) || strings.Contains(said, "\n") {
			rt.Fatalf("%s\ngave: %s", slipped, said)
		}
	})
}

func TestAKeyPastedInPlaceOfItsPathIsNotRepeated(t *testing.T) {
	_, err := load("", []string{"JETBRIDGE_NATS_URL=a", "JETBRIDGE_NATS_NKEY_FILE=" + secret32})
	wantError(t, err, "JETBRIDGE_NATS_NKEY_FILE: nats.nkey_file must be the path")
	if strings.Contains(err.Error(), secret32) {
		t.Errorf("the error repeats the key: %v", err)
	}
}
