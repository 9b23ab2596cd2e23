package sidecar_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/sidecar"
)

func TestNewRefusesInCodeWhatLoadRefusesInAFile(t *testing.T) {
	t.Parallel()
	const variable = "${THE_SECRET_OF_THE_REALTIME_BRIDGE}"
	topic := func(t config.Topic) func(*config.Config) {
		return func(c *config.Config) { c.Topics = []config.Topic{t} }
	}
	for _, c := range []struct {
		file  string
		spoil func(*config.Config)
		want  string
	}{
		{"api_keys: [{name: a, key: '', may: [read]}]", func(c *config.Config) { c.APIKeys = []config.APIKey{{Name: "a", May: []string{"read"}}} }, "needs a key"},
		{"api_key: short", func(c *config.Config) { c.APIKey = "short" }, "at least 16 bytes"},
		{"api_key: " + variable, func(c *config.Config) { c.APIKey = variable }, "api_key names a variable"},
		{"auth: {jwt: {secret: short}}", func(c *config.Config) { c.Auth.JWT.Secret = "short" }, "at least 32 bytes"},
		{"auth: {jwt: {previous_secrets: ['" + variable + "']}}", func(c *config.Config) { c.Auth.JWT.PreviousSecrets = []string{variable} }, "names a variable"},
		{"auth: {allowed_origins: ['*']}", func(c *config.Config) { c.Auth.AllowedOrigins = []string{"*"} }, "must list origins"},
		{"auth: {recheck_every: 0}", func(c *config.Config) { c.Auth.RecheckEvery = 0 }, "above zero"},
		{"nats: {token: t}", func(c *config.Config) { c.NATS.Token = "t" }, "is for an external server"},
		{"stream: {replicas: 3}", func(c *config.Config) { c.Stream.Replicas = 3 }, "must be 1 on the embedded server"},
		{"limits: {max_connections: 0}", func(c *config.Config) { c.Limits.MaxConnections = 0 }, "above zero"},
		{"topics: [{name: a, reach: role, roles: ['']}]", topic(config.Topic{Name: "a", Reach: "role", Roles: []string{""}}), "none empty"},
		{"topics: [{name: a, state: true}]", topic(config.Topic{Name: "a", State: true}), "does not go with owner: header"},
		{"topics: [{name: a, types: {}}]", topic(config.Topic{Name: "a", Types: map[string][]byte{}}), "leave it out to allow any type"},
		{"topics: [{name: a, types: {'': {}}}]", topic(config.Topic{Name: "a", Types: map[string][]byte{"": []byte("{}")}}), "a type with no name"},
		{"topics: [{name: a, types: {t: }}]", topic(config.Topic{Name: "a", Types: map[string][]byte{"t": nil}}), "types.t has no schema"},
		{"topics: [{name: a, payload_schema: []}]", topic(config.Topic{Name: "a", PayloadSchema: []byte{}}), "payload_schema has no schema"},
	} {
		file := filepath.Join(t.TempDir(), "jetbridge.yaml")
		if err := os.WriteFile(file, []byte(c.file), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg := config.Default()
		cfg.Auth.Anonymous, cfg.Topics = true, []config.Topic{{Name: "a", Reach: "published"}}
		cfg.NATS.Embedded.Listen, cfg.NATS.Embedded.DataDir = "127.0.0.1:0", t.TempDir()
		c.spoil(cfg)
		_, fromFile := config.Load(file)
		_, fromCode := sidecar.New(cfg, nil)
		for _, err := range []error{fromFile, fromCode} {
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: Load gave %v and New gave %v, want %q from both", c.file, fromFile, fromCode, c.want)
			}
		}
	}
}
