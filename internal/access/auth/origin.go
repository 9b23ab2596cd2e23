package auth

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// origin is a normalized scheme, host and port, so two can be compared with ==.
type origin struct {
	secure bool
	host   string // lower case, without the scheme's default port
}

// originOf returns the origin of a URL. ws counts as http, and wss as https.
func originOf(u *url.URL) (origin, bool) {
	host := strings.ToLower(u.Host)
	switch u.Scheme {
	case "http", "ws":
		return origin{false, strings.TrimSuffix(host, ":80")}, host != ""
	case "https", "wss":
		return origin{true, strings.TrimSuffix(host, ":443")}, host != ""
	}
	return origin{}, false
}

func (o origin) String() string {
	if o.secure {
		return "https://" + o.host
	}
	return "http://" + o.host
}

// normalizeOrigin writes an origin as a browser does. It accepts any scheme, as
// apps in a web view have origins such as capacitor://localhost.
func normalizeOrigin(text string) (string, bool) {
	text = strings.ToLower(strings.TrimSuffix(text, "/"))
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || text != u.Scheme+"://"+u.Host {
		return "", false
	}
	if o, ok := originOf(u); ok {
		return o.String(), true
	}
	return text, true
}

// ParseAllowedOrigin normalizes an entry of auth.allowed_origins. Its host may begin
// with the label *, if a domain of two or more labels, or localhost, follows.
func ParseAllowedOrigin(text string) (string, bool) {
	o, ok := normalizeOrigin(text)
	return o, ok && (!strings.Contains(o, "*") || wildcardOrigin.MatchString(o))
}

var (
	wildcardOrigin = regexp.MustCompile(`^[^*]+://\*\.(localhost|[^*.:]+(\.[^*.:]+)+)(:\d+)?$`)
	// firstLabel matches an origin up to the first dot of its host.
	firstLabel = regexp.MustCompile(`^([^:]+://)[a-z0-9_-]{1,63}\.`)
)

// site is the bridge's own address, and the other origins that it trusts.
type site struct {
	allowed []string
	public  origin // zero without a public URL
	// A request for basePath is one that the client sent to publicPath. Neither ends in a slash.
	publicPath string
	basePath   string
}

func newSite(opts Options) (site, error) {
	s := site{basePath: strings.TrimSuffix(opts.BasePath, "/")}
	for _, text := range opts.AllowedOrigins {
		o, ok := ParseAllowedOrigin(text)
		if !ok {
			return site{}, fmt.Errorf("auth.allowed_origins: %q is not an origin; write one like https://app.example or https://*.app.example, with no path", text)
		}
		s.allowed = append(s.allowed, o)
	}
	if opts.PublicURL != "" {
		u, ok := httpURL(opts.PublicURL)
		if !ok {
			return site{}, errors.New("public_url must be an address like https://app.example/realtime")
		}
		s.public, _ = originOf(u)
		s.publicPath = strings.TrimSuffix(u.Path, "/")
	}
	return s, nil
}

func httpURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// anonymousFromAnywhere reports whether anonymous callers may come from any origin.
func (s site) anonymousFromAnywhere() bool { return len(s.allowed) == 0 }

// trusts reports whether the request's Origin is absent, the bridge's own or allowed.
func (s site) trusts(r *http.Request) bool {
	values := r.Header.Values("Origin")
	if len(values) != 1 {
		return len(values) == 0
	}
	from, ok := normalizeOrigin(values[0])
	if !ok || strings.Contains(from, "*") {
		return false
	}
	if s.allows(from) || s.public.host != "" && from == s.public.String() {
		return true
	}
	// A proxy hides the scheme, so the request's Host passes with either one. But if
	// the bridge is known to be served over TLS, an http page is not its own.
	secure, plain := requestOrigin(r, "https"), requestOrigin(r, "http")
	return from == secure.String() || from == plain.String() && r.TLS == nil && s.public != secure
}

// allows reports whether the origin is listed, by itself or by a wildcard for its first label.
func (s site) allows(origin string) bool {
	return slices.Contains(s.allowed, origin) || slices.Contains(s.allowed, firstLabel.ReplaceAllString(origin, "${1}*."))
}

func requestOrigin(r *http.Request, scheme string) origin {
	o, _ := originOf(&url.URL{Scheme: scheme, Host: r.Host})
	return o
}

// address returns where the client sent the request, without the query.
func (s site) address(r *http.Request) (origin, string) {
	path := r.URL.Path
	// A router may have stripped the base path from r.URL, but not from r.RequestURI.
	if u, err := url.ParseRequestURI(r.RequestURI); err == nil {
		path = u.Path
	}
	switch {
	case s.public.host != "":
		return s.public, s.publicPath + strings.TrimPrefix(path, s.basePath)
	case r.TLS != nil:
		return requestOrigin(r, "https"), path
	}
	return requestOrigin(r, "http"), path
}

// CORS reports whether the page at the request's Origin may read the response,
// and whether it may do so with the browser's cookies. It applies to preflights too.
// The answer varies with the Origin and Authorization headers.
func (g *Gate) CORS(r *http.Request) (read, credentials bool) {
	if g.site.trusts(r) {
		return true, true
	}
	token, _ := findToken(r)
	byToken := g.tokens != nil && (token.scheme != "" || r.Method == http.MethodOptions)
	return byToken || g.anonymous && g.site.anonymousFromAnywhere(), false
}
