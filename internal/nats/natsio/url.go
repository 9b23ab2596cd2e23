package natsio

import "strings"

// HasRawPassword reports whether a comma-separated list of servers has a password or
// token with a #, ? or / that is not percent-encoded. Such a URL may parse, but its host
// is then the text before that character.
func HasRawPassword(servers string) bool {
	for server := range strings.SplitSeq(servers, ",") {
		if _, rest, ok := strings.Cut(server, "://"); ok {
			server = rest
		}
		if end := strings.IndexAny(server, "#?/"); end >= 0 && strings.Contains(server[end:], "@") {
			return true
		}
	}
	return false
}
