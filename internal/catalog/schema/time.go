package schema

import (
	"fmt"
	"strings"
	"time"
)

// ParseTime converts an RFC 3339 date-time to UTC, ending in Z, and keeps the digits of its
// fraction. An instant that falls outside the years 0000 to 9999 is clamped to that range.
//
// time.Parse alone is not enough. It refuses lower case and leap seconds, which the RFC
// allows. It accepts a comma, a one-digit hour and +24:00, which the RFC does not.
func ParseTime(s string) (string, error) {
	if utc, ok := toUTC(s); ok {
		return utc, nil
	}
	return "", fmt.Errorf("%s is not an RFC 3339 date-time, such as 2026-03-01T10:00:00Z", quote(s))
}

func toUTC(s string) (string, bool) {
	const minutesEnd, secondsEnd = len("2006-01-02T15:04"), len("2006-01-02T15:04:05")
	s = strings.ToUpper(s)
	if len(s) <= secondsEnd || !matchesLayout(s[:secondsEnd], "0000-00-00T00:00:00") || s[minutesEnd:secondsEnd] > ":60" {
		return "", false
	}
	zone := s[secondsEnd:]
	if len(zone) > 2 && matchesLayout(zone[:2], ".0") { // Skip the fraction.
		zone = strings.TrimLeft(zone[1:], "0123456789")
	}
	if zone != "Z" && (!matchesLayout(zone, "+00:00") && !matchesLayout(zone, "-00:00") || zone[1:3] > "23" || zone[4:] > "59") {
		return "", false
	}
	// An offset is whole minutes, so the seconds are carried over as text.
	t, err := time.Parse(time.RFC3339, s[:minutesEnd]+":00"+zone)
	t = t.UTC()
	leap := s[minutesEnd:secondsEnd] == ":60"
	switch {
	case err != nil, leap && (t.Hour() != 23 || t.Minute() != 59):
		return "", false
	case zone == "Z":
		return s, true
	case t.Year() < 0:
		return "0000-01-01T00:00:00Z", true
	case t.Year() > 9999:
		return "9999-12-31T23:59:59Z", true
	}
	return t.Format(time.RFC3339)[:minutesEnd] + s[minutesEnd:len(s)-len(zone)] + "Z", true
}

// matchesLayout reports whether s matches the layout, in which 0 stands for any digit.
func matchesLayout(s, layout string) bool {
	if len(s) != len(layout) {
		return false
	}
	for i := range len(s) {
		if s[i] != layout[i] && (layout[i] != '0' || s[i] < '0' || s[i] > '9') {
			return false
		}
	}
	return true
}
