package postgres

import (
	"encoding/json"
	"fmt"
	"testing"

	"pgregory.net/rapid"
)

func TestCompactRemovesOnlyTheSpacesBetweenTokens(t *testing.T) {
	t.Parallel()
	quoted := rapid.Map(rapid.StringOf(rapid.RuneFrom([]rune(" \\\",:a\né"))), func(text string) []byte {
		out, _ := json.Marshal(text)
		return out
	})
	rapid.Check(t, func(t *rapid.T) {
		name, value := quoted.Draw(t, "name"), quoted.Draw(t, "value")
		got := compact(fmt.Appendf(nil, `{%s: [%s, 1.50], "b": null}`, name, value))
		if want := fmt.Sprintf(`{%s:[%s,1.50],"b":null}`, name, value); string(got) != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}
