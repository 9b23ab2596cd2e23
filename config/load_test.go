package config

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

// folder writes files, given as names and contents in turn, to a new directory.
func folder(t *testing.T, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	write(t, dir, files...)
	return dir
}

func write(t *testing.T, dir string, files ...string) {
	t.Helper()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func loadText(t *testing.T, text string, environ ...string) (*Config, error) {
	t.Helper()
	return load(filepath.Join(folder(t, "s.yaml", text, "file.pem", "x"), "s.yaml"), environ)
}

func mustLoad(t *testing.T, text string, environ ...string) *Config {
	t.Helper()
	cfg, err := loadText(t, text, environ...)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return cfg
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			t.Errorf("error %q, want one line with %q", err, part)
		}
	}
}

const whole = `# Every kind of value.
listen: 0.0.0.0:9000
base_path: /realtime/   # a comment
public_url: https://app.example/realtime/
tls: {cert_file: cert.pem, key_file: keys/key.pem}
api_key: 00000000000000001234
console: true
log:
  format: json
  level: debug
nats:
  embedded:
    data_dir: data
    fsync: 2m
stream:
  max_age: 3d
  max_bytes: 10GiB
  max_msgs: 1000000
  first_id: clock
auth:
  allowed_origins: ["HTTPS://App.example:443/", "capacitor://localhost"]
  callback:
    url: http://127.0.0.1:3000/auth
topics:
  - name: orders
    description: Café, naïve, 注文
    reach: consented
    types:
      order: schemas/order.json
      line: schemas/line.yaml
    state: true
  - name: inbox
    description: |
      Two
      lines
  - name: alerts
    reach: role
    roles: [staff]
    payload_schema: {type: object, maxProperties: 1e1, required: ["1"]}
limits:
  cache_bytes: 1MB
`

const (
	orderSchema = "{\n  \"title\": \"Café\",\n  \"maximum\": 12345678901234567890.50\n}\n"
	lineSchema  = "# A line.\nenum:\n  - yes\n  - '1'\n  - 0x10\n  - null\n  - true\n"
)

func wholeFolder(t *testing.T) string {
	return folder(t, "s.yaml", whole, "cert.pem", "x", "keys/key.pem", "x", "schemas/order.json", orderSchema, "schemas/line.yaml", lineSchema)
}

func wholeConfig(dir string) *Config {
	want := Default()
	want.Listen, want.BasePath, want.PublicURL = "0.0.0.0:9000", "/realtime", "https://app.example/realtime"
	want.TLS = TLS{filepath.Join(dir, "cert.pem"), filepath.Join(dir, "keys", "key.pem")}
	want.APIKey, want.Console, want.Log = "00000000000000001234", true, Log{"json", slog.LevelDebug}
	want.NATS.Embedded.DataDir, want.NATS.Embedded.Fsync = filepath.Join(dir, "data"), 2*time.Minute
	want.Stream.MaxBytes, want.Stream.MaxMsgs, want.Stream.FirstID = 10<<30, 1e6, 0
	want.Auth.AllowedOrigins = []string{"https://app.example", "capacitor://localhost"}
	want.Auth.Callback.URL = "http://127.0.0.1:3000/auth"
	want.Topics = []Topic{
		{Name: "orders", Description: "Café, naïve, 注文", Reach: "consented", State: true, Types: map[string][]byte{
			"order": []byte(`{"title":"Café","maximum":12345678901234567890.50}`),
			"line":  []byte(`{"enum":["yes","1",16,null,true]}`),
		}},
		{Name: "inbox", Description: "Two\nlines", Reach: "principal", Owner: "header"},
		{Name: "alerts", Reach: "role", Roles: []string{"staff"}, PayloadSchema: []byte(`{"type":"object","maxProperties":1e1,"required":["1"]}`)},
	}
	want.Limits.CacheBytes = 1e6
	return want
}

// exported returns the settings without what only this package sees.
func exported(cfg *Config) *Config {
	if cfg == nil {
		return nil
	}
	c := *cfg
	c.given, c.ignored, c.compiled = nil, nil, nil
	return &c
}

func wantConfig(t *testing.T, got *Config, err error, want *Config) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(exported(got), want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestAFileWithNoSettingsKeepsTheDefaults(t *testing.T) {
	for _, text := range []string{"", "# only a comment\n", "---\n", "{}", "limits: {}\nstream:\napi_key:\n"} {
		dir := folder(t, "s.yaml", text)
		want := Default()
		want.NATS.Embedded.DataDir = filepath.Join(dir, "jetbridge-data")
		got, err := load(filepath.Join(dir, "s.yaml"), nil)
		wantConfig(t, got, err, want)
	}
}

func TestSpellingsOfValues(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"72h": 72 * time.Hour, "3d": 72 * time.Hour, `"3d"`: 72 * time.Hour, "1d12h": 36 * time.Hour, "1.5h": 90 * time.Minute, "1w": 168 * time.Hour, "0": 0,
	} {
		if got := mustLoad(t, "stream:\n  max_age: "+text).Stream.MaxAge; got != want {
			t.Errorf("%s gave %v, want %v", text, got, want)
		}
	}
	for text, want := range map[string]int64{
		"10GB": 1e10, "10GiB": 10 << 30, "10 GB": 1e10, "10gb": 1e10, "64Mi": 64 << 20, "1.5MB": 15e5, "1024": 1024, "'1024'": 1024, "1_024": 1024, "0100": 100,
	} {
		if got := mustLoad(t, "stream:\n  max_bytes: "+text).Stream.MaxBytes; got != want {
			t.Errorf("%s gave %v, want %v", text, got, want)
		}
	}
	for text, want := range map[string]int64{"10": 10, `"10"`: 10, "010": 10, "10.0": 10, "100_000": 1e5, "!!str 10": 10} {
		if got := mustLoad(t, "stream:\n  max_msgs: "+text).Stream.MaxMsgs; got != want {
			t.Errorf("%s gave %v, want %v", text, got, want)
		}
	}
	for text, want := range map[string]bool{"true": true, `"true"`: true, "Yes": true, "on": true, "False": false, "no": false, "0": false} {
		if got := mustLoad(t, "stream:\n  manage: "+text).Stream.Manage; got != want {
			t.Errorf("%s gave %v, want %v", text, got, want)
		}
	}
}

func TestKeywordsInAnyCase(t *testing.T) {
	c := mustLoad(t, "log: {format: JSON}\nnats: {embedded: {fsync: Always}}\nstream: {first_id: CLOCK}\ntopics: [{name: a, reach: Principal, owner: Subject}]")
	if c.Log.Format != "json" || c.NATS.Embedded.Fsync != 0 || c.Stream.FirstID != 0 || c.Topics[0].Reach != "principal" || c.Topics[0].Owner != "subject" {
		t.Errorf("got %+v", c)
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	cfg := mustLoad(t, `
topics:
  - &first {name: a, reach: role, roles: &staff [staff]}
  - {<<: *first, name: b}
  - {name: c, reach: role, roles: *staff, payload_schema: '{"type": "object"}'}
`)
	want := []Topic{
		{Name: "a", Reach: "role", Roles: []string{"staff"}},
		{Name: "b", Reach: "role", Roles: []string{"staff"}},
		{Name: "c", Reach: "role", Roles: []string{"staff"}, PayloadSchema: []byte(`{"type":"object"}`)},
	}
	if !reflect.DeepEqual(cfg.Topics, want) {
		t.Errorf("got %+v", cfg.Topics)
	}
}

func TestAliasesCannotSwellASchemaWithoutBound(t *testing.T) {
	text := "topics:\n- name: a\n  payload_schema:\n    enum:\n    - &a0 [" + strings.Repeat("x", 4096) + "]\n"
	for i := range 40 {
		text += fmt.Sprintf("    - &a%d [*a%d, *a%[2]d]\n", i+1, i)
	}
	_, err := loadText(t, text)
	wantError(t, err, "payload_schema", "larger than 8 MiB")
}

func TestTheEnvironmentWins(t *testing.T) {
	dir := wholeFolder(t)
	t.Chdir(t.TempDir())
	here, _ := os.Getwd()
	got, err := load(filepath.Join(dir, "s.yaml"), []string{
		"JETBRIDGE_LISTEN=127.0.0.1:1\r", "JETBRIDGE_CONSOLE=false", "JETBRIDGE_STREAM_FIRST_ID=7",
		"JETBRIDGE_NATS_EMBEDDED_FSYNC=always", "JETBRIDGE_NATS_EMBEDDED_DATA_DIR=elsewhere",
		"JETBRIDGE_AUTH_ALLOWED_ORIGINS=https://a.example, https://b.example",
		"JETBRIDGE_AUTH_JWT_SECRET= a secret # that is not YAML: ever=\n",
		"JETBRIDGE_TOPICS=[{name: chat, reach: published}]",
		"JETBRIDGE_API_KEY=", "JETBRIDGE_PORT=tcp://10.0.0.1:80", "JETBRIDGE_NATS_SERVICE_HOST=10.0.0.2", "LISTEN=x",
	})
	want := wholeConfig(dir)
	want.Listen, want.Console, want.Stream.FirstID = "127.0.0.1:1", false, 7
	want.NATS.Embedded.Fsync, want.NATS.Embedded.DataDir = 0, filepath.Join(here, "elsewhere")
	want.Auth.AllowedOrigins = []string{"https://a.example", "https://b.example"}
	want.Auth.JWT.Secret = " a secret # that is not YAML: ever=\n"
	want.Topics = []Topic{{Name: "chat", Reach: "published"}}
	wantConfig(t, got, err, want)
}

func TestEverySettingHasItsOwnVariable(t *testing.T) {
	seen := map[string]bool{}
	for _, s := range settingsOf(reflect.ValueOf(Default()).Elem(), "") {
		if seen[s.variable()] || expectedNonSettings.MatchString(s.variable()) {
			t.Errorf("%s has two meanings", s.variable())
		}
		seen[s.variable()] = true
		_, err := load("", []string{s.variable() + "=${X}"})
		wantError(t, err, s.variable(), s.key)
	}
}

func TestWarnings(t *testing.T) {
	for _, c := range []struct{ text, variable, want string }{
		{"nats:\n  embedded: {fsync: always}", "JETBRIDGE_NATS_URL=nats://a", "line 2: nats.embedded is not in use"},
		{"stream:\n  manage: false\n  max_age: 1h", "", "line 3: stream.max_age is not in use"},
		{"auth: {anonymous: true}\ntopics: [{name: a}]", "", "line 2: topics[0] (a) has no possible reader"},
		{"nats: {embedded: {listen: ':4222'}}", "", "nats.embedded.listen is not loopback"},
		{"", "JETBRIDGE_NATS_ULR=x", "JETBRIDGE_NATS_ULR is not a setting"},
	} {
		if got := mustLoad(t, c.text, c.variable).Warnings; len(got) != 1 || !strings.Contains(got[0], c.want) {
			t.Errorf("warnings %q, want only %q", got, c.want)
		}
	}
	// As in the image, which always sets the directory.
	if got := mustLoad(t, "nats: {url: a}", "JETBRIDGE_NATS_EMBEDDED_DATA_DIR=/data").Warnings; got != nil {
		t.Errorf("warnings %q, want none", got)
	}
}
