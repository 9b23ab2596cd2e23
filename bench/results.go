//go:build linux

package main

import (
	"math"
	"slices"
	"time"
)

// record is what is known of a trial.
type record struct {
	rounds map[int]result
	took   time.Duration // by the last run, with its setup
	failed bool
}

type results map[trial]record

func (rs results) add(t trial, round int, res result, took time.Duration) {
	rounds := rs[t].rounds
	if rounds == nil {
		rounds = map[int]result{}
	}
	rounds[round] = res
	rs[t] = record{rounds: rounds, took: took}
}

// sample is a figure or a ratio from several runs.
type sample []float64

func (s sample) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// A sample is steady once it has minRuns values, and the standard error of their mean is at most steadyError of it.
const minRuns, steadyError = 3, 0.03

func (s sample) steady() bool {
	var mean, squares float64
	n := float64(len(s))
	for _, v := range s {
		mean += v / n
	}
	for _, v := range s {
		squares += (v - mean) * (v - mean)
	}
	return len(s) >= minRuns && math.Sqrt(squares/(n-1)/n) <= steadyError*mean
}

// outcome holds a row's figures from the rounds in which both its sides ran.
type outcome struct {
	rival                trial
	ours, theirs, ratios sample
	judged               sample // what the must and the aim bound
	failed               bool
}

// outcome compares the row with its best rival.
func (r row) outcome(rs results) (out outcome) {
	if slices.ContainsFunc(r.trials(), func(t trial) bool { return rs[t].failed }) {
		return outcome{failed: true}
	}
	if len(r.rivals) == 0 {
		for _, res := range rs[r.trial].rounds {
			out.ours = append(out.ours, res[r.figure.key])
		}
		out.judged = out.ours
		return out
	}
	// The rivals are ranked by the rounds in which all of them ran.
	var best float64
	for i, rival := range r.rivals {
		var figures sample
		for round, res := range rs[rival].rounds {
			if !slices.ContainsFunc(r.rivals, func(t trial) bool { return rs[t].rounds[round] == nil }) {
				figures = append(figures, res[r.figure.key])
			}
		}
		if len(figures) == 0 {
			return outcome{}
		}
		if i == 0 || !r.figure.reaches(best, figures.median()) {
			best, out.rival = figures.median(), rival
		}
	}
	for round, res := range rs[r.trial].rounds {
		if other := rs[out.rival].rounds[round]; other != nil {
			a, b := res[r.figure.key], other[r.figure.key]
			out.ours, out.theirs, out.ratios = append(out.ours, a), append(out.theirs, b), append(out.ratios, a/b)
		}
	}
	if out.judged = out.ratios; r.absolute {
		out.judged = out.ours
	}
	return out
}
