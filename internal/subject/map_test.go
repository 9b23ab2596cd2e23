package subject

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// The tokens are few, so that roots, prefixes, topics and subjects often look alike.
func TestSubjectMapIsOneToOne(t *testing.T) {
	tokens := func(least, most int) *rapid.Generator[string] {
		list := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "ab", "A"}), least, most)
		return rapid.Map(list, func(parts []string) string { return strings.Join(parts, ".") })
	}
	rapid.Check(t, func(t *rapid.T) {
		prefix, own, declared := tokens(0, 2).Draw(t, "prefix"), Roots{}, Roots{}
		for _, topic := range []string{"a", "b", "ab"} {
			if root := tokens(0, 3).Draw(t, "root"); root == "" {
				_ = declared.Add(topic, strings.TrimPrefix(prefix+"."+topic, ".")) // A topic that overlaps is left out.
			} else if declared.Add(topic, root) == nil {
				own[topic] = root
			}
		}
		m := NewMap(prefix, own)
		subject := tokens(0, 3).Draw(t, "subject")
		for topic := range declared {
			if got := m.FromNATS(m.ToNATS(topic, subject)); got != strings.TrimSuffix(topic+"."+subject, ".") {
				t.Fatalf("%s:%s comes back as %q", topic, subject, got)
			}
		}
		stored := tokens(1, 4).Draw(t, "stored")
		if topic, subject, _ := strings.Cut(m.FromNATS(stored), "."); declared[topic] != "" && m.ToNATS(topic, subject) != stored {
			t.Fatalf("%s is read as %s:%s, which is published to %s", stored, topic, subject, m.ToNATS(topic, subject))
		}
	})
}
