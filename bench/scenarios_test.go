//go:build linux

package main

import (
	"errors"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/pgtest"
)

// Small, and with no bound on speed: this keeps the scenarios in step with the product.
func TestEveryScenarioDelivers(t *testing.T) {
	o := options{subs: 10, events: 20, timeout: 2 * time.Minute}
	trials := []trial{o.trial(natsSocket, "burst"), o.trial(natsSocket, "sparse"), o.trial(bareLoop, "burst"), o.trial(bareLoop, "sparse")}
	for name := range scenarios {
		trials = append(trials, o.trial(ours, name))
	}
	if err := o.prepare(t.Context(), t.TempDir(), trials); err != nil {
		t.Fatal(err)
	}
	for _, tr := range trials {
		t.Run(tr.String(), func(t *testing.T) {
			t.Parallel()
			res, err := o.measure(t.Context(), tr)
			if errors.Is(err, pgtest.ErrNotInstalled) {
				t.Skip(err)
			} else if err != nil {
				t.Fatal(err)
			}
			for _, g := range goals {
				if _, ok := res[g.figure.key]; g.scenario == tr.scenario && !ok {
					t.Errorf("no %s in %v", g.figure.key, res)
				}
			}
		})
	}
}
