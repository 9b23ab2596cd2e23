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
	if err := o.prepare(t.Context(), t.TempDir()); err != nil {
		t.Fatal(err)
	}
	for name := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			res, err := o.measure(t.Context(), o.trial(ours, name))
			if errors.Is(err, pgtest.ErrNotInstalled) {
				t.Skip(err)
			} else if err != nil {
				t.Fatal(err)
			}
			for _, g := range goals {
				if _, ok := res[g.figure.key]; g.scenario == name && !ok {
					t.Errorf("no %s in %v", g.figure.key, res)
				}
			}
		})
	}
}
