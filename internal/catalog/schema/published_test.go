package schema

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

// published reads a schema as its authors publish it, from a folder beside the repository.
func published(t *testing.T, name string) []byte {
	t.Helper()
	doc, err := os.ReadFile(filepath.Join("../../../../shared/schemas", name))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

// constraints is a schema without its prose.
func constraints(t *testing.T, doc []byte) (schema object) {
	t.Helper()
	if err := json.Unmarshal(doc, &schema); err != nil {
		t.Fatal(err)
	}
	var strip func(object)
	strip = func(o object) {
		for _, annotation := range []string{"$id", "title", "description", "examples"} {
			delete(o, annotation)
		}
		for _, v := range o {
			if child, ok := v.(object); ok {
				strip(child)
			}
		}
	}
	strip(schema)
	return schema
}

func TestEventSchemaIsAsPublished(t *testing.T) {
	ours, theirs := constraints(t, EventSchema), constraints(t, published(t, "kiosk-event.schema.json"))
	if !reflect.DeepEqual(ours, theirs) {
		t.Errorf("ours:      %v\npublished: %v", ours, theirs)
	}
}

// The two files are laid out differently, so they are compared by their verdicts:
// TestTypedCheckEqualsSchema holds the same check equal to ours.
func TestStateProtocolIsAsPublished(t *testing.T) {
	agree(t, mustCompile(t, nil, ""), published(t, "state-protocol.schema.json"), messages(rapid.Just("t"), anyValue))
}
