package config

import (
	"net"
	"net/netip"
	"net/url"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

var (
	basePath = regexp.MustCompile(`^(/[\w.~-]+)*$`)
	// A stream's name goes into the names and subjects of its companion streams, so it must be one NATS token.
	// So must nats.domain and nats.inbox_prefix.
	plainToken = regexp.MustCompile(`^[\w-]{1,200}$`)
	// A URL with no credentials, followed by credentials with no scheme.
	commaInPassword = regexp.MustCompile(`://[^@/]*,[^@/]*@`)
	// What an Authorization header carries unchanged.
	headerText = regexp.MustCompile(`^[ -~]*$`)
)

// Validate returns the first rule that the settings break. It also normalizes the values that
// have several spellings, compiles the schemas, and sets Warnings. [Load] and sidecar.New both call it.
//
// It clones a slice before it changes an item, so validating a shallow copy of a Config leaves the original unchanged.
func (c *Config) Validate() error {
	l := &loader{cfg: c}
	c.Warnings = nil
	for _, name := range c.ignored {
		c.Warnings = append(c.Warnings, name+" is not a setting, and is ignored")
	}
	l.checkValues()
	l.checkServer()
	l.checkNATS()
	l.checkAuth()
	l.checkTopics()
	l.checkStreams()
	l.checkPostgres()
	l.checkLimits()
	return l.err
}

// checkValues applies the rules that depend only on a setting's Go type.
func (l *loader) checkValues() {
	for _, s := range l.cfg.settings() {
		switch value := s.value.Interface().(type) {
		case string:
			l.require(!isVariableReference(value), s.key, notExpanded)
		case []string:
			l.require(!slices.ContainsFunc(value, isVariableReference), s.key, notExpanded)
			l.require(!slices.Contains(value, ""), s.key, notAList)
		default: // slog's debug level is negative.
			l.require(!s.value.CanInt() || s.value.Int() >= 0 || s.key == "log.level", s.key, "cannot be negative")
		}
	}
}

func (l *loader) checkServer() {
	c := l.cfg
	l.requireAddress("listen", c.Listen, "127.0.0.1:8080")
	if c.BasePath = strings.Trim(c.BasePath, "/"); c.BasePath != "" {
		c.BasePath = "/" + c.BasePath
		l.require(basePath.MatchString(c.BasePath) && path.Clean(c.BasePath) == c.BasePath,
			"base_path", "must be a path such as /realtime, of letters, digits and _ . ~ -")
	}
	if c.PublicURL = strings.TrimRight(c.PublicURL, "/"); c.PublicURL != "" {
		l.require(isHTTP(c.PublicURL) && !strings.ContainsAny(c.PublicURL, "?#@"),
			"public_url", "must be an address such as https://app.example/realtime, with no query or password")
	}
	l.requireCertAndKey("tls", c.TLS.CertFile, c.TLS.KeyFile)
	l.checkAPIKeys()
	l.require(c.Log.Format == "text" || c.Log.Format == "json", "log.format", "must be text or json")
}

func (l *loader) checkNATS() {
	n := &l.cfg.NATS
	external := []struct{ key, value string }{
		{"nats.creds_file", n.CredsFile}, {"nats.nkey_file", n.NKeyFile}, {"nats.token", n.Token}, {"nats.user", n.User},
		{"nats.password", n.Password}, {"nats.domain", n.Domain}, {"nats.inbox_prefix", n.InboxPrefix},
		{"nats.tls.ca_file", n.TLS.CAFile}, {"nats.tls.cert_file", n.TLS.CertFile}, {"nats.tls.key_file", n.TLS.KeyFile},
	}
	if n.URL == "" {
		// Someone who sets a password here believes that it guards the embedded server.
		for _, s := range external {
			l.require(s.value == "", s.key, "is for an external server, and the embedded one would ignore it; set nats.url, or remove it")
		}
		l.checkEmbedded()
		return
	}

	l.checkNATSURL()
	credential := ""
	for _, s := range external[:4] { // the kinds of credential: creds_file, nkey_file, token and user
		if s.value != "" {
			l.require(credential == "", s.key, "does not go with %s; keep one kind of credential", credential)
			credential = s.key
		}
	}
	l.require(n.Password == "" || n.User != "", "nats.password", "needs nats.user")
	l.require(n.Domain == "" || plainToken.MatchString(n.Domain), "nats.domain", "may hold only letters, digits, _ and -")
	// Under any other prefix, a stream could capture the replies.
	l.require(n.InboxPrefix == "" || strings.HasPrefix(n.InboxPrefix, "_INBOX") && plainToken.MatchString(n.InboxPrefix),
		"nats.inbox_prefix", "must start with _INBOX and hold only letters, digits, _ and -, such as _INBOX_jetbridge")
	l.requireFile("nats.creds_file", n.CredsFile)
	l.requireFile("nats.nkey_file", n.NKeyFile)
	l.requireFile("nats.tls.ca_file", n.TLS.CAFile)
	l.requireCertAndKey("nats.tls", n.TLS.CertFile, n.TLS.KeyFile)
	// Not an error: one file may serve a laptop and, with JETBRIDGE_NATS_URL, production.
	if l.isGiven("nats.embedded") {
		l.warn("nats.embedded", "is not in use, as nats.url is set; that server's own settings decide how it syncs")
	}
}

func (l *loader) checkNATSURL() {
	servers := l.cfg.NATS.URL
	l.require(!natsio.HasRawPassword(servers), "nats.url",
		"has a #, ? or / before its @; percent-encode the punctuation of a password (%%23, %%3F, %%2F), or use nats.password")
	for server := range strings.SplitSeq(servers, ",") {
		l.require(isNATS(strings.TrimSpace(server)), "nats.url",
			"must be addresses such as nats://a:4222,nats://b:4222; percent-encode the punctuation of a password")
	}
	// Not an error, because nats://a:4222,token@b:4222 is also a valid list.
	if commaInPassword.MatchString(servers) {
		l.warn("nats.url", "is split into servers at a comma that may belong to a password; percent-encode it (%%2C), or start each server with nats://")
	}
}

func (l *loader) checkEmbedded() {
	e := l.cfg.NATS.Embedded
	l.requireAddress("nats.embedded.listen", e.Listen, "127.0.0.1:4222")
	l.require(e.Listen != l.cfg.Listen || strings.HasSuffix(e.Listen, ":0"), "listen", "is also nats.embedded.listen; give each its own port")
	l.require(e.DataDir != "", "nats.embedded.data_dir", "must name a directory")
	if info, err := os.Stat(e.DataDir); err == nil {
		l.require(info.IsDir(), "nats.embedded.data_dir", "must name a directory, but %s is a file", e.DataDir)
	}
	host, _, _ := net.SplitHostPort(e.Listen)
	if ip, _ := netip.ParseAddr(host); host != "localhost" && !ip.IsLoopback() {
		l.warn("nats.embedded.listen", "is not loopback and asks for no password: whoever reaches it can read and publish everything")
	}
}

func (l *loader) checkLimits() {
	limits := &l.cfg.Limits
	for _, s := range settingsOf(reflect.ValueOf(limits).Elem(), "limits") {
		l.require(s.value.Int() > 0, s.key, "must be above zero; leave it out for the default")
	}
	l.require(limits.MaxEventBytes <= 16<<20, "limits.max_event_bytes", "must be at most 16MiB; publish a link to anything larger")
	// Package catalog has the same bound, as highestMaxDepth.
	l.require(limits.MaxEventDepth <= 10_000, "limits.max_event_depth", "must be at most 10000")
	l.require(limits.MaxPublishBatch <= 1000, "limits.max_publish_batch", "must be at most 1000, the largest batch that JetStream stores all or nothing")
}

func (l *loader) requireAddress(key, address, example string) {
	host, port, splitErr := net.SplitHostPort(address)
	_, portErr := strconv.ParseUint(port, 10, 16)
	l.require(splitErr == nil && portErr == nil && !strings.ContainsAny(host, "/ "), key, "must be host:port, such as %s", example)
}

// requireCertAndKey checks the certificate and key of a section.
func (l *loader) requireCertAndKey(section, cert, key string) {
	l.require(cert == "" || key != "", section+".cert_file", "needs %s.key_file", section)
	l.require(key == "" || cert != "", section+".key_file", "needs %s.cert_file", section)
	l.requireFile(section+".cert_file", cert)
	l.requireFile(section+".key_file", key)
}

// requireFile checks that a file, if one is named, is readable. Its error leaves the name out,
// because people paste a private key where its file's name belongs.
func (l *loader) requireFile(key, name string) {
	if name != "" {
		_, err := os.ReadFile(name)
		l.require(err == nil, key, "must be the path of a readable file, relative to the settings file: %v", cause(err))
	}
}

func isHTTP(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}

func isNATS(address string) bool {
	if !strings.Contains(address, "://") {
		address = "nats://" + address
	}
	u, err := url.Parse(address)
	return err == nil && slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) && u.Hostname() != ""
}
