package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jetbridge/jetbridge/internal/access/apikey"
)

// APIKey is a key with a name, which may do only what it lists.
type APIKey struct {
	Name string `setting:"name"`
	Key  string `setting:"key"`
	// May holds any of "publish", "access", "inspect", "read", "erase" and "metrics".
	May []string `setting:"may"`
}

func (l *loader) checkAPIKeys() {
	if l.cfg.APIKey != "" {
		l.requireAPIKey("api_key", l.cfg.APIKey)
	}
	const rights = "publish, access, inspect, read, erase and metrics"
	l.cfg.APIKeys = slices.Clone(l.cfg.APIKeys)
	for i := range l.cfg.APIKeys {
		k := &l.cfg.APIKeys[i]
		at, earlier := fmt.Sprintf("api_keys[%d]", i), l.cfg.APIKeys[:i]
		l.require(k.Name != "", at, "needs a name, such as prometheus")
		l.require(k.Key != "", at, "needs a key; make one with: openssl rand -hex 32")
		l.requireAPIKey(at+".key", k.Key)
		l.require(k.Key != l.cfg.APIKey && !slices.ContainsFunc(earlier, func(other APIKey) bool { return other.Key == k.Key }),
			at+".key", "is the same as another key; give each its own")
		l.require(len(k.May) > 0, at, "needs may, with one or more of %s", rights)
		k.May = slices.Clone(k.May)
		for j, right := range k.May {
			k.May[j] = strings.ToLower(right)
			l.require(slices.Contains(apikey.Rights(), apikey.Right(k.May[j])), at+".may", "may list only %s; number %d is none of them", rights, j+1)
		}
	}
}

func (l *loader) requireAPIKey(setting, key string) {
	l.require(len(key) >= 16, setting, "must be at least 16 bytes; make one with: openssl rand -hex 32")
	l.require(headerText.MatchString(key) && key == strings.TrimSpace(key), setting, "must be ASCII on one line with no space at either end, as it travels in an HTTP header")
}
