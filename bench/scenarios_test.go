//go:build linux

package main

import (
	"testing"
	"time"
)

// Small, and with no bound on speed: this keeps the scenarios in step with the product.
func TestEveryScenarioDelivers(t *testing.T) {
	o := options{subs: 10, events: 20, timeout: 2 * time.Minute}
	if err := o.prepare(t.Context(), t.TempDir()); err != nil {
		t.Fatal(err)
	}
	for _, g := range goals {
		t.Run(g.scenario, func(t *testing.T) {
			t.Parallel()
			res, err := o.measure(t.Context(), o.trial(ours, g.scenario))
			if err != nil {
				t.Fatal(err)
			}
			if _, ok := res[g.figure.key]; !ok {
				t.Errorf("no %s in %v", g.figure.key, res)
			}
		})
	}
}
