package config

import (
	"reflect"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/catalog"
)

func TestSettingsBuiltInCodeMeetTheSameRules(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"api_keys[0] needs a key":                      func(c *Config) { c.APIKeys = []APIKey{{Name: "a", May: []string{"read"}}} },
		"api_key must be at least 16 bytes":            func(c *Config) { c.APIKey = "x" },
		"no space at either end":                       func(c *Config) { c.APIKey = "                " },
		"auth.jwt.secret must be at least 32":          func(c *Config) { c.Auth.JWT.Secret = "x" },
		"needs auth.jwt.issuer and auth.jwt.audience":  func(c *Config) { c.Auth.JWT.JWKSURL = "https://login.example/keys" },
		"limits.max_presence_bytes must be above zero": func(c *Config) { c.Limits.MaxPresenceBytes = 0 },
		"nats.embedded.fsync cannot be negative":       func(c *Config) { c.NATS.Embedded.Fsync = -time.Second },
		"streams[0].max_msgs cannot be negative":       func(c *Config) { c.Streams = []Stream{{Name: "A", Replicas: 1, MaxMsgs: -1}} },
		`topics[0].stream names "A"`:                   func(c *Config) { c.Topics = []Topic{{Name: "a", Stream: "A"}} },
		"topics[0].types.b (topic a) cannot use": func(c *Config) {
			c.Topics = []Topic{{Name: "a", Types: map[string][]byte{"a": []byte("{}"), "b": []byte(`{"type":1}`)}}}
		},
	} {
		cfg := Default()
		spoil(cfg)
		wantError(t, cfg.Validate(), want)
	}
}

func TestValidatingACopyLeavesTheOriginalAlone(t *testing.T) {
	build := func() *Config {
		c := Default()
		c.BasePath, c.Auth.Anonymous, c.Auth.AllowedOrigins = "rt/", true, []string{"HTTPS://App.example/"}
		c.APIKeys, c.Topics = []APIKey{{Name: "a", Key: aKey, May: []string{"Read"}}}, []Topic{{Name: "inbox"}}
		return c
	}
	original := build()
	c := *original
	for range 2 {
		if err := c.Validate(); err != nil {
			t.Fatal(err)
		}
		if c.BasePath != "/rt" || c.Auth.AllowedOrigins[0] != "https://app.example" || c.APIKeys[0].May[0] != "read" || c.Topics[0].Reach != "principal" || len(c.Warnings) != 1 {
			t.Errorf("got %+v", c)
		}
	}
	wantConfig(t, original, nil, build())
}

func TestSchemasAreCompiledAgainOnlyIfTheyChange(t *testing.T) {
	cfg := mustLoad(t, "topics: [{name: a, types: {t: {type: string}}}]")
	loaded := cfg.BridgeTopics()[0].Compiled
	inUse := func() catalog.Compiled {
		if err := cfg.Validate(); err != nil {
			t.Fatal(err)
		}
		topics, err := catalog.New(cfg.BridgeTopics(), catalog.Limits{})
		if err != nil {
			t.Fatal(err)
		}
		return topics.OnStream(cfg.Stream.Name)[0].Compiled
	}
	if reflect.ValueOf(loaded).IsZero() || inUse() != loaded {
		t.Error("the bridge does not use what Load compiled")
	}
	copy(cfg.Topics[0].Types["t"], `{"type":"number"}`)
	if inUse() == loaded {
		t.Error("the bridge uses a schema that the program has changed since")
	}
}
