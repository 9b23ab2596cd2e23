package rig

import (
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

// startAtOne gives first_id: 1 to each managed stream whose settings name no first_id, so
// that a test can predict its ids. It returns the settings and the variables that do so.
func startAtOne(t testing.TB, settings string) (_ string, env []string) {
	t.Helper()
	var given struct {
		Stream  map[string]any
		Streams []map[string]any
	}
	var document yaml.Node
	if yaml.Unmarshal([]byte(settings), &given) != nil || yaml.Unmarshal([]byte(settings), &document) != nil {
		return settings, nil // The bridge is to refuse them.
	}
	lacksID := func(stream map[string]any) bool { return stream["first_id"] == nil && stream["manage"] != false }
	if lacksID(given.Stream) {
		env = []string{"JETBRIDGE_STREAM_FIRST_ID=1"}
	}
	if len(given.Streams) == 0 {
		return settings, env
	}
	// No variable reaches an item of streams.
	members := document.Content[0].Content
	for i := 0; i < len(members); i += 2 {
		if members[i].Value != "streams" {
			continue
		}
		for n, item := range members[i+1].Content {
			if lacksID(given.Streams[n]) {
				item.Content = append(item.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "first_id"}, &yaml.Node{Kind: yaml.ScalarNode, Value: "1"})
			}
		}
	}
	text, err := yaml.Marshal(&document)
	if err != nil {
		t.Fatal(err)
	}
	return string(text), env
}

// UseDefaultFirstID leaves the first id of the default stream to the bridge.
func (b *Bridge) UseDefaultFirstID() {
	b.Env = slices.DeleteFunc(b.Env, func(v string) bool { return strings.HasPrefix(v, "JETBRIDGE_STREAM_FIRST_ID=") })
}
