//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// table renders the rows in Markdown, and counts the musts that are not known to hold.
func table(rows []row, rs results) (text string, missed int) {
	text = "| Scenario | Sockets | Events | Figure | jetbridge | Against | Ratio | Spread | Runs | Must | Aim |\n" +
		"|---|--:|--:|---|--:|---|--:|--:|--:|---|---|\n"
	for _, r := range rows {
		out := r.outcome(rs)
		var value, against, ratio, spread, runs, must, aim string
		switch {
		case out.failed:
			value = "**failed**"
		case len(out.judged) == 0:
			value = "**not run**"
		default:
			value, runs = short(out.ours.median()), strconv.Itoa(len(out.judged))
			if !out.judged.steady() {
				runs += ", unsteady"
			}
			if len(out.judged) > 1 {
				spread = short(slices.Min(out.judged)) + "–" + short(slices.Max(out.judged))
			}
			if len(r.rivals) > 0 {
				against, ratio = fmt.Sprintf("%s (%s)", short(out.theirs.median()), r.nameOf(out.rival)), short(out.ratios.median())
			}
			if r.bounded() {
				must, aim = r.verdict(out.judged.median(), r.must), r.verdict(out.judged.median(), r.aim)
			}
		}
		if r.bounded() && r.must != 0 && (len(out.judged) == 0 || !r.figure.reaches(out.judged.median(), r.must)) {
			missed++
		}
		cells := []string{
			r.scenario, strconv.Itoa(r.trial.subs), strconv.Itoa(r.trial.events), r.figure.label,
			value, against, ratio, spread, runs, must, aim,
		}
		text += "| " + strings.Join(cells, " | ") + " |\n"
	}
	return text, missed
}

// bounded is false if the row's bounds are ratios, and it runs without its rival.
func (r row) bounded() bool { return r.absolute || len(r.rivals) > 0 }

func (f figure) reaches(value, bound float64) bool {
	if f.moreIsBest {
		return value >= bound
	}
	return value <= bound
}

func (r row) verdict(value, bound float64) string {
	if bound == 0 {
		return ""
	}
	sign, unit, word := "≤", "", "**missed**"
	if r.figure.moreIsBest {
		sign = "≥"
	}
	if !r.absolute {
		unit = "×"
	}
	if r.figure.reaches(value, bound) {
		word = "met"
	}
	return fmt.Sprintf("%s %g%s: %s", sign, bound, unit, word)
}

// short keeps three digits, which is more than two runs share.
func short(v float64) string {
	v, _ = strconv.ParseFloat(fmt.Sprintf("%.3g", v), 64)
	switch {
	case math.Abs(v) >= 1e6:
		return fmt.Sprintf("%.3gM", v/1e6)
	case math.Abs(v) >= 1e3:
		return fmt.Sprintf("%.3gk", v/1e3)
	default:
		return fmt.Sprintf("%.3g", v)
	}
}
