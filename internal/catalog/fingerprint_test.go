package catalog

import "testing"

func TestFingerprintChangesOnlyWithWhatValidates(t *testing.T) {
	fingerprint := func(edit func(*Topic, *Limits)) string {
		topic := Topic{Name: "orders", Reach: Published, State: true, Types: map[string][]byte{"order": []byte(`{"type":"integer"}`)}}
		limits := Limits{MaxEventBytes: 1 << 20, MaxEventDepth: 128}
		edit(&topic, &limits)
		c, err := New([]Topic{topic}, limits)
		if err != nil {
			t.Fatal(err)
		}
		return c.Fingerprint("orders")
	}
	// Journals hold this value. If a release changed it, an upgrade would count as a change of schema.
	const stored = "8f8492936cf738c7"
	for name, c := range map[string]struct {
		edit func(*Topic, *Limits)
		same bool
	}{
		"nothing":     {func(*Topic, *Limits) {}, true},
		"description": {func(t *Topic, _ *Limits) { t.Description = "Orders" }, true},
		"layout":      {func(t *Topic, _ *Limits) { t.Types["order"] = []byte("\ufeff{ \"type\":\r\n\"integer\" }") }, true},
		"schema":      {func(t *Topic, _ *Limits) { t.Types["order"] = []byte(`{"type":"number"}`) }, false},
		"types":       {func(t *Topic, _ *Limits) { t.Types["cart"] = []byte(`true`) }, false},
		"owner":       {func(t *Topic, _ *Limits) { t.Reach, t.OwnedBySubject = Principal, true }, false},
		"lenient":     {func(t *Topic, _ *Limits) { t.Lenient = true }, false},
		"formats":     {func(t *Topic, _ *Limits) { t.IgnoreFormats = true }, false},
		"size":        {func(_ *Topic, l *Limits) { l.MaxEventBytes++ }, false},
		"depth":       {func(_ *Topic, l *Limits) { l.MaxEventDepth++ }, false},
	} {
		if got := fingerprint(c.edit); (got == stored) != c.same {
			t.Errorf("%s: got %s, and the stored one is %s", name, got, stored)
		}
	}
}
