package schema

import (
	"fmt"
	"strings"
	"time"
)

// ParseTime turns an RFC 3339 date-time into the same instant in UTC, with Z and
// with the digits of its fraction kept. An offset can push an instant out of the
// years 0000 to 9999, the only ones that can be written; it then stops at the edge.
//
// time.Parse alone will not do: it refuses lower case and leap seconds, which the
// RFC allows, and takes a comma, a one-digit hour and +24:00, which it does not.
func ParseTime(s string) (string, error) {
	if utc, ok := inUTC(s); ok {
		return utc, nil
	}
	return "", fmt.Errorf("%s is not an RFC 3339 date-time, such as 2026-03-01T10:00:00Z", quote(s))
}

func inUTC(s string) (string, bool) {
	const minutes, seconds = len("2006-01-02T15:04"), len("2006-01-02T15:04:05")
	s = strings.Map(upperTZ, s)
	if len(s) <= seconds || !fits(s[:seconds], "0000-00-00T00:00:00") || s[minutes:seconds] > ":60" {
		return "", false
	}
	zone := s[seconds:]
	if len(zone) > 2 && fits(zone[:2], ".0") {
		zone = strings.TrimLeft(zone[1:], "0123456789")
	}
	if zone != "Z" && (!fits(zone, "+00:00") && !fits(zone, "-00:00") || zone[1:3] > "23" || zone[4:] > "59") {
		return "", false
	}
	// An offset is whole minutes, so the seconds are carried over as text.
	t, err := time.Parse(time.RFC3339, s[:minutes]+":00"+zone)
	t = t.UTC()
	leap := s[minutes:seconds] == ":60"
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
	return t.Format(time.RFC3339)[:minutes] + s[minutes:len(s)-len(zone)] + "Z", true
}

func upperTZ(r rune) rune {
	if r == 't' || r == 'z' {
		return r - 'a' + 'A'
	}
	return r
}

// fits reports whether s has the shape, in which 0 stands for any digit.
func fits(s, shape string) bool {
	if len(s) != len(shape) {
		return false
	}
	for i := range len(s) {
		if s[i] != shape[i] && (shape[i] != '0' || s[i] < '0' || s[i] > '9') {
			return false
		}
	}
	return true
}
