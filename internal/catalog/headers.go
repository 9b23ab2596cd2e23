package catalog

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/jetbridge/jetbridge/internal/catalog/schema"
	"github.com/jetbridge/jetbridge/internal/event"
)

// header is one of the known headers.
type header int

const (
	audienceHeader header = iota
	occurredAtHeader
	lostHeader
	entityHeader
	completeHeader
	sourceHeader
	digestHeader
)

var knownHeaders = [...]string{
	audienceHeader: event.AudienceHeader, occurredAtHeader: event.OccurredAtHeader, lostHeader: event.LostHeader, entityHeader: event.EntityHeader,
	completeHeader: event.CompleteHeader, sourceHeader: event.SourceHeader, digestHeader: event.DigestHeader,
}

// headers is what a message's Jetbridge-* headers say.
type headers struct {
	// values has the values of each known header.
	values [len(knownHeaders)][]string
	// unknown names a header that looks meant for the bridge but is not a known one. Of several, it is the one that sorts first.
	unknown string
	// occurredAt is in UTC. It is empty if its header is absent or malformed.
	occurredAt string
	// audience is nil if its header is absent or malformed.
	audience []string
}

// readHeaders fails for a malformed audience or time, and for a repeated time or entity header.
// h.values and h.unknown are filled in even then.
func readHeaders(all map[string][]string) (h headers, err error) {
	for name, values := range all {
		if name = strings.TrimSpace(name); !event.IsForBridge(name) {
			continue
		}
		i := slices.IndexFunc(knownHeaders[:], func(known string) bool { return strings.EqualFold(name, known) })
		if i < 0 {
			if h.unknown == "" || name < h.unknown {
				h.unknown = name
			}
			continue
		}
		if h.values[i] != nil { // The name came in another spelling too.
			values = slices.Concat(h.values[i], values)
		}
		h.values[i] = values
	}
	if h.audience, err = parseAudience(h.values[audienceHeader]); err != nil {
		return h, err
	}
	for _, single := range [...]header{occurredAtHeader, entityHeader} {
		if len(h.values[single]) > 1 {
			return h, fmt.Errorf("the %s header is given more than once", knownHeaders[single])
		}
	}
	for _, text := range h.values[occurredAtHeader] {
		if h.occurredAt, err = schema.ParseTime(text); err != nil {
			return h, fmt.Errorf("the %s header %.60q is not an RFC 3339 date-time with a zone", event.OccurredAtHeader, text)
		}
	}
	return h, nil
}

func (h *headers) has(name header) bool { return len(h.values[name]) > 0 }

// checkKnown refuses an unknown header. It may be a mistyped Jetbridge-Audience. If that were
// ignored, the event would reach people it is not meant for.
func (h *headers) checkKnown() error {
	if h.unknown == "" {
		return nil
	}
	written := strings.ToLower(h.unknown[:min(len(h.unknown), 60)])
	nearest := slices.MinFunc(knownHeaders[:], func(a, b string) int {
		return levenshtein.ComputeDistance(written, strings.ToLower(a)) - levenshtein.ComputeDistance(written, strings.ToLower(b))
	})
	return fmt.Errorf("the header %.60q is unknown; did you mean %s?", h.unknown, nearest)
}

// parseAudience returns a message's audience: the identities that may read it, sorted and without repeats.
// Each list is comma-separated, and each identity is percent-encoded.
func parseAudience(lists []string) (audience []string, err error) {
	for _, list := range lists {
		for written := range strings.SplitSeq(list, ",") {
			identity, err := url.PathUnescape(strings.Trim(written, " \t"))
			switch {
			case err != nil:
				return nil, fmt.Errorf("the %s header has a bare %%, which is written %%25", event.AudienceHeader)
			case identity == "":
				return nil, fmt.Errorf("the %s header has an empty identity", event.AudienceHeader)
			case !utf8.ValidString(identity):
				return nil, fmt.Errorf("the %s header is not UTF-8", event.AudienceHeader)
			}
			// A copy, as the original may be part of a string that holds all the headers.
			audience = append(audience, strings.Clone(identity))
		}
	}
	slices.Sort(audience)
	return slices.Compact(audience), nil
}

// parseEntity reads the value of the header that names a lost entity.
func parseEntity(text string) (*event.Change, error) {
	writtenType, writtenKey, _ := strings.Cut(strings.Clone(text), ",")
	entityType, typeErr := url.PathUnescape(strings.Trim(writtenType, " \t"))
	key, keyErr := url.PathUnescape(strings.Trim(writtenKey, " \t"))
	if typeErr != nil || keyErr != nil || entityType == "" || key == "" || strings.Contains(writtenKey, ",") {
		return nil, fmt.Errorf("the %s header must be one type and one key, both percent-encoded, with a comma between them", event.EntityHeader)
	}
	return &event.Change{Type: entityType, Key: key}, nil
}
