//go:build linux

package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// table renders the rows in Markdown, and counts the musts that do not hold.
func table(rows []row, rs results) (text string, missed int) {
	text = "| Scenario | Sockets | Events | Figure | jetbridge | Against | Ratio | Must | Aim |\n" +
		"|---|--:|--:|---|--:|---|--:|---|---|\n"
	for _, r := range rows {
		value := rs.median(r.trial, r.figure)
		var against, ratio, must, aim string
		judged := value
		if len(r.rivals) > 0 {
			rival := r.best(rs)
			theirs := rs.median(rival, r.figure)
			against = fmt.Sprintf("%s (%s)", short(theirs), r.nameOf(rival))
			if ratio = fmt.Sprintf("%.2f", value/theirs); value/theirs < 0.1 {
				ratio = fmt.Sprintf("%.2g", value/theirs)
			}
			if !r.absolute {
				judged = value / theirs
			}
		}
		if r.absolute || len(r.rivals) > 0 {
			must, aim = r.verdict(judged, r.must), r.verdict(judged, r.aim)
			if r.must != 0 && !r.figure.reaches(judged, r.must) {
				missed++
			}
		}
		cells := []string{
			r.scenario, strconv.Itoa(r.trial.subs), strconv.Itoa(r.trial.events), r.figure.label,
			short(value), against, ratio, must, aim,
		}
		text += "| " + strings.Join(cells, " | ") + " |\n"
	}
	return text, missed
}

func (r row) best(rs results) trial {
	best := r.rivals[0]
	for _, t := range r.rivals[1:] {
		if !r.figure.reaches(rs.median(best, r.figure), rs.median(t, r.figure)) {
			best = t
		}
	}
	return best
}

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
