//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"testing"
	"testing/synctest"
	"time"
)

// pretend schedules the rows with runs that take a second, or as long as took says, and counts each trial's runs.
// A noisy scenario's figure alternates between 1 and 2 on jetbridge.
func pretend(t *testing.T, o options, noisy, failing string, took map[string]time.Duration) (map[trial]int, error) {
	runs := map[trial]int{}
	_, err := o.schedule(t.Context(), o.comparison(), func(ctx context.Context, tr trial) (result, error) {
		if err := sleep(ctx, cmp.Or(took[tr.scenario], time.Second)); err != nil {
			return nil, err
		}
		if runs[tr]++; tr.scenario == failing {
			return nil, errors.New("an event was lost")
		}
		v := 1.0
		if tr.server == ours && tr.scenario == noisy {
			v += float64(runs[tr] % 2)
		}
		return result{cpuSeconds.key: v, perCPUSecond.key: v, wallSeconds.key: v}, nil
	}, io.Discard)
	return runs, err
}

func TestRowsRunUntilSteadyOrFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := options{rows: []string{"tls", "storm", "quiet"}, runs: 7}
		runs, err := pretend(t, o, "storm", "quiet", nil)
		want := map[trial]int{
			o.trial(ours, "tls"): 3, o.trial(peer, "tls"): 3, o.trial(peerTuned, "tls"): 2,
			o.trial(ours, "storm"): 7, o.trial(peer, "storm"): 7, o.trial(peerTuned, "storm"): 2,
			o.trial(ours, "quiet"): 1,
		}
		if err == nil || !maps.Equal(runs, want) {
			t.Errorf("runs = %v, err = %v", runs, err)
		}
	})
}

func TestASteadyRowThatPassesOnlySometimesIsNotSettled(t *testing.T) {
	figures := sample{0.89, 0.90, 0.91}
	for must, want := range map[float64]bool{0: true, 0.8: true, 0.9: false, 1: true} {
		var r row
		r.must = must
		if got := r.settled(figures); got != want {
			t.Errorf("with a must of %v, settled = %t", must, got)
		}
	}
}

func TestSlowRowLeavesTheBudgetToQuickOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := options{rows: []string{"tls", "storm"}, runs: 5, budget: 605 * time.Second}
		began := time.Now()
		runs, err := pretend(t, o, "storm", "", map[string]time.Duration{"tls": 100 * time.Second})
		if err != nil || time.Since(began) > o.budget || runs[o.trial(ours, "storm")] != 5 || runs[o.trial(ours, "tls")] != 1 {
			t.Errorf("runs = %v in %v, err = %v", runs, time.Since(began), err)
		}
	})
}

func TestBudgetEndsARun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := options{rows: []string{"quiet"}, runs: 5, budget: time.Minute}
		began := time.Now()
		runs, err := pretend(t, o, "", "", map[string]time.Duration{"quiet": time.Hour})
		if err != nil || time.Since(began) != o.budget || len(runs) != 0 {
			t.Errorf("runs = %v in %v, err = %v", runs, time.Since(began), err)
		}
	})
}
