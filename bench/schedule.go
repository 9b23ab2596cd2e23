//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// turn is the time that a row earns in each round, when there is a budget. A row that takes
	// longer sits some rounds out, so that it cannot use up the time of many quick ones.
	turn = 20 * time.Second
	// rankingRuns is how often all of a row's rivals run. After that, only the best does.
	rankingRuns = 2
	// closeToMust is how near a must a figure counts as in doubt.
	closeToMust = 0.15
)

// schedule runs both sides of each row in rounds, until the row is settled, has had o.runs
// runs, or no longer fits in the budget. It logs each run as a line of JSON. A trial that
// fails voids its rows: a speed is worth nothing unless everyone got everything.
func (o *options) schedule(ctx context.Context, rows []row, measure func(context.Context, trial) (result, error), log io.Writer) (results, error) {
	if o.budget > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, o.budget)
		defer cancel()
	}
	all := results{}
	var failures error
	for round := 0; ; round++ {
		due, more := o.due(ctx, rows, all, round)
		if !more {
			return all, failures
		}
		trials := trialsOf(due)
		if round%2 == 1 {
			slices.Reverse(trials) // so that a machine that drifts favours neither side
		}
		for _, t := range trials {
			began := time.Now()
			res, err := measure(ctx, t)
			switch {
			case err == nil:
				all.add(t, round, res, time.Since(began))
				logRun(log, t, res, all[t].took)
			case ctx.Err() != nil:
				return all, failures
			default:
				all[t] = record{failed: true}
				fmt.Fprintf(log, "%s: %v\n", t, err)
				failures = errors.Join(failures, fmt.Errorf("%s failed", t))
			}
		}
	}
}

// due returns the rows to run in a round, and whether there are any for this round or a later one.
func (o *options) due(ctx context.Context, rows []row, all results, round int) (due []row, more bool) {
	rows = slices.Clone(rows)
	slices.SortStableFunc(rows, func(a, b row) int { return b.urgency(all) - a.urgency(all) })
	deadline, limited := ctx.Deadline()
	fits := func(rows ...row) bool { return !limited || all.cost(rows...) <= time.Until(deadline) }
	for _, r := range rows {
		out := r.outcome(all)
		runs := len(out.judged)
		if runs >= rankingRuns && len(r.rivals) > 1 {
			r.rivals = []trial{out.rival}
		}
		if out.failed || runs >= o.runs || r.settled(out.judged) || !fits(r) {
			continue
		}
		more = true
		earned := time.Duration(round*r.urgency(all)) * turn
		if (!limited || time.Duration(runs)*all.cost(r) <= earned) && fits(append(due, r)...) {
			due = append(due, r)
		}
	}
	return due, more
}

// settled reports whether a row's figures are steady, and all on one side of its must.
func (r row) settled(s sample) bool {
	return s.steady() && (r.must == 0 || r.must < slices.Min(s) || r.must > slices.Max(s))
}

// urgency is how many turns a row earns in a round: most if another run could change its verdict.
func (r row) urgency(all results) int {
	s := r.outcome(all).judged
	switch {
	case r.must == 0:
		return 1
	case len(s) > 0 && slices.Min(s)*(1-closeToMust) <= r.must && r.must <= slices.Max(s)*(1+closeToMust):
		return 4
	default:
		return 2
	}
}

// cost is how long one more run of the rows should take.
func (rs results) cost(rows ...row) (sum time.Duration) {
	for _, t := range trialsOf(rows) {
		sum += rs[t].took
	}
	return sum
}

func logRun(log io.Writer, t trial, res result, took time.Duration) {
	figures := []string{fmt.Sprintf(`"took_s":%.1f`, took.Seconds())}
	for _, name := range slices.Sorted(maps.Keys(res)) {
		figures = append(figures, fmt.Sprintf("%q:%.6g", name, res[name]))
	}
	fmt.Fprintf(log, "{%q:{%s}}\n", t, strings.Join(figures, ","))
}
