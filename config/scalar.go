package config

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/common/model"
)

var (
	// Commas are refused, because 1,500 means one and a half in many countries.
	wholeNumber = regexp.MustCompile(`^\+?\d+(_\d+)*$`)
	byteSize    = regexp.MustCompile(`^\d+(_\d+)*$|^\d+(\.\d+)? ?[kKmMgGtT]i?[bB]?$|^\d+ ?B$`)
)

// setScalar parses text into a field. Its errors never repeat the text, which may be
// a secret in the wrong place.
func setScalar(v reflect.Value, s setting, text string) error {
	// A secret is not trimmed, because the app or server that shares it may count its trailing newline as part of it.
	if !s.hasOption("verbatim") {
		text = strings.TrimSpace(text)
	}
	if s.hasOption("word") {
		text = strings.ToLower(text)
	}
	switch target := v.Addr().Interface().(type) {
	case *string:
		*target = text
	case *bool:
		switch strings.ToLower(text) {
		case "true", "yes", "on", "1":
			*target = true
		case "false", "no", "off", "0":
			*target = false
		default:
			return errors.New("must be true or false")
		}
	case *slog.Level:
		if target.UnmarshalText([]byte(text)) != nil {
			return errors.New("must be debug, info, warn or error")
		}
	case *time.Duration:
		d, ok := parseDuration(text)
		switch {
		case s.hasOption("always") && !strings.EqualFold(text, "always") && (!ok || d == 0):
			return errors.New("must be always, or an interval such as 2m")
		case !s.hasOption("always") && !ok:
			return errors.New("must be a duration with its unit, such as 30s, 72h or 3d")
		}
		*target = d
	case *uint64: // Only first_id, which has the option clock.
		n, ok := parseWhole(text)
		if !strings.EqualFold(text, "clock") && (!ok || n == 0) {
			return errors.New("must be clock, or a whole number from 1")
		}
		*target = uint64(n)
	case *int, *int64:
		parse, want := parseWhole, "a whole number in digits alone, such as 1000"
		if s.hasOption("size") {
			parse, want = parseSize, "a size such as 512KiB, 1.5GB or 1048576"
		}
		n, ok := parse(text)
		if !ok || v.OverflowInt(n) {
			return fmt.Errorf("must be %s", want)
		}
		v.SetInt(n)
	}
	return nil
}

func parseWhole(text string) (int64, bool) {
	text = strings.TrimSuffix(text, ".0") // as programs that have only floats write it
	n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
	if err != nil || !wholeNumber.MatchString(text) {
		return 0, false
	}
	return n, true
}

func parseSize(text string) (int64, bool) {
	n, err := humanize.ParseBytes(strings.ReplaceAll(text, "_", ""))
	return int64(n), err == nil && n <= math.MaxInt64 && byteSize.MatchString(text)
}

// parseDuration reads Go's spelling, which has fractions, and Prometheus's, which has days.
func parseDuration(text string) (time.Duration, bool) {
	if d, err := time.ParseDuration(text); err == nil {
		return d, d >= 0
	}
	d, err := model.ParseDuration(text)
	return time.Duration(d), err == nil
}
