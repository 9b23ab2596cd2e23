package rig

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

// APIKey is a bridge's api_key, unless its settings mention one (`api_key: ""` for none).
const APIKey = "the-api-key-of-the-test-rig"

// Orders are the smallest settings: anonymous readers and one published topic.
// More keys can be appended.
const Orders = "auth: {anonymous: true}\ntopics: [{name: orders, reach: published}]\n"

// Bridge is a jetbridge process.
type Bridge struct {
	*Process
	// Address is the HTTP host:port. URL adds the scheme and base_path.
	Address, URL string
	// NATSURL is where producers connect. For an embedded server it holds Key as the token.
	NATSURL string
	// Key is the api_key.
	Key string
	// TLS is how the test's requests and sockets trust a bridge that has tls set.
	TLS *tls.Config

	producer *Producer
}

// NewBridge returns `jetbridge serve` that has not started, with the settings in
// Dir/jetbridge.yaml. The rig sets listen, and first_id: 1 where none is given.
// With an empty natsURL, and no nats.url in
// the settings, NATS is embedded, with its data in Dir.
func NewBridge(t testing.TB, natsURL, settings string) *Bridge {
	t.Helper()
	var given struct {
		BasePath string  `yaml:"base_path"`
		APIKey   *string `yaml:"api_key"`
		TLS      any
		NATS     struct{ URL string }
	}
	if err := yaml.Unmarshal([]byte(settings), &given); err != nil {
		t.Fatalf("the test's settings: %v", err)
	}
	b := &Bridge{Process: NewProcess(t, Binary(t), "serve", "--config", "jetbridge.yaml"), Address: FreeAddress(t), Key: APIKey}
	settings, b.Env = startAtOne(t, settings)
	b.WriteFile("jetbridge.yaml", settings)
	b.Env = append(b.Env, "JETBRIDGE_LISTEN="+b.Address)

	scheme := "http://"
	if given.TLS != nil {
		scheme = "https://"
	}
	b.URL = scheme + b.Address + strings.TrimRight(given.BasePath, "/")
	if given.APIKey != nil {
		b.Key = *given.APIKey
	} else {
		b.Env = append(b.Env, "JETBRIDGE_API_KEY="+APIKey)
	}
	if b.NATSURL = cmp.Or(natsURL, given.NATS.URL); b.NATSURL != "" {
		b.Env = append(b.Env, "JETBRIDGE_NATS_URL="+b.NATSURL)
	} else {
		address := FreeAddress(t)
		b.NATSURL = "nats://" + address
		if b.Key != "" {
			b.NATSURL = "nats://" + url.User(b.Key).String() + "@" + address
		}
		b.Env = append(b.Env, "JETBRIDGE_NATS_EMBEDDED_LISTEN="+address)
	}
	return b
}

// StartBridge is [NewBridge] and Start.
func StartBridge(t testing.TB, natsURL, settings string) *Bridge {
	t.Helper()
	b := NewBridge(t, natsURL, settings)
	b.Start()
	return b
}

// StartDev runs `jetbridge dev` with more arguments, such as topics, until it is ready.
func StartDev(t testing.TB, args ...string) *Bridge {
	t.Helper()
	address, natsAddress := FreeAddress(t), FreeAddress(t)
	args = append([]string{Binary(t), "dev", "--listen", address, "--nats-listen", natsAddress, "--data-dir", "data"}, args...)
	b := &Bridge{Process: NewProcess(t, args...), Address: address, URL: "http://" + address, NATSURL: "nats://" + natsAddress}
	b.Start()
	return b
}

// WithoutRace makes the next run use the binary as it ships, for a test of memory or speed.
func (b *Bridge) WithoutRace() { b.Args[0] = must(b.t, plainBridge) }

// WithShortSegments uses a build whose index has segments of 64 ids, so that 128 events get one.
func (b *Bridge) WithShortSegments() { b.Args[0] = must(b.t, shortBridge) }

// Start launches the bridge, on the same ports and data each time, and waits until it is ready.
func (b *Bridge) Start() {
	b.t.Helper()
	b.Launch()
	b.WaitReady()
}

// Restart kills the bridge and starts it again.
func (b *Bridge) Restart() {
	b.t.Helper()
	b.Kill()
	b.Start()
}

// WaitReady waits until /readyz answers 200.
func (b *Bridge) WaitReady() {
	b.t.Helper()
	b.WaitStatus("/readyz", http.StatusOK)
}

// WaitStatus waits until GET path answers with the status, and returns that answer.
func (b *Bridge) WaitStatus(path string, status int) (r Response) {
	b.t.Helper()
	b.await(path+" to answer "+strconv.Itoa(status), func() bool {
		r, _ = b.Try("GET", path, "")
		return r.Status == status
	})
	return r
}

// Producer is a connection to the bridge's NATS, made on first use.
func (b *Bridge) Producer() *Producer {
	b.t.Helper()
	if b.producer == nil {
		b.producer = Connect(b.t, b.NATSURL)
	}
	return b.producer
}

// Publish is [Producer.Publish].
func (b *Bridge) Publish(subject, body string, header ...string) uint64 {
	b.t.Helper()
	return b.Producer().Publish(subject, body, header...)
}

// Response is a whole HTTP answer.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Decode reads the JSON of a 200 answer into v.
func (r Response) Decode(t testing.TB, v any) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.Body), v); err != nil || r.Status != http.StatusOK {
		t.Fatalf("want 200 with JSON, got %d %.500s (%v)", r.Status, r.Body, err)
	}
}

// WantProblem checks for a problem document with the status, whose detail holds each of parts.
func (r Response) WantProblem(t testing.TB, status int, parts ...string) {
	t.Helper()
	var problem struct {
		Status        int
		Title, Detail string
	}
	err := json.Unmarshal([]byte(r.Body), &problem)
	if err != nil || r.Status != status || problem.Status != status || problem.Title == "" || r.Header.Get("Content-Type") != "application/problem+json" {
		t.Fatalf("want a %d problem document, got %d %s %.500s", status, r.Status, r.Header.Get("Content-Type"), r.Body)
	}
	for _, part := range parts {
		if !strings.Contains(problem.Detail, part) {
			t.Errorf("the detail %q lacks %q", problem.Detail, part)
		}
	}
}

// Try makes a request to a path under URL, from any goroutine. header alternates names and values.
func (b *Bridge) Try(method, path, body string, header ...string) (Response, error) {
	req, err := http.NewRequest(method, b.URL+path, strings.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	req.Header = headerOf(header)
	req.Host = req.Header.Get("Host")
	client := http.Client{
		Timeout:       Patience,
		Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: b.TLS},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	res, err := client.Do(req)
	if err != nil {
		return Response{}, err
	}
	defer res.Body.Close()
	content, err := io.ReadAll(res.Body)
	return Response{res.StatusCode, res.Header, string(content)}, err
}

// Do is Try for a request that must get an answer.
func (b *Bridge) Do(method, path, body string, header ...string) Response {
	b.t.Helper()
	r, err := b.Try(method, path, body, header...)
	if err != nil {
		b.t.Fatal(err)
	}
	return r
}

// Get is Do with GET.
func (b *Bridge) Get(path string, header ...string) Response {
	b.t.Helper()
	return b.Do("GET", path, "", header...)
}

// Keyed is Do with the api_key.
func (b *Bridge) Keyed(method, path, body string, header ...string) Response {
	b.t.Helper()
	return b.Do(method, path, body, append([]string{"Authorization", "Bearer " + b.Key}, header...)...)
}

// Metric returns the value of a series, written as /metrics does: `name{label="value"}`.
func (b *Bridge) Metric(series string) float64 {
	b.t.Helper()
	for line := range strings.Lines(b.Keyed("GET", "/metrics", "").Body) {
		if text, ok := strings.CutPrefix(line, series+" "); ok {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			if err != nil {
				b.t.Fatal(err)
			}
			return value
		}
	}
	b.t.Fatalf("/metrics has no %s", series)
	return 0
}

// WaitMetric waits until a series has the value.
func (b *Bridge) WaitMetric(series string, want float64) {
	b.t.Helper()
	b.await(series+" to be "+strconv.FormatFloat(want, 'f', -1, 64), func() bool { return b.Metric(series) == want })
}

func headerOf(pairs []string) http.Header {
	header := http.Header{}
	for i := 0; i < len(pairs); i += 2 {
		header.Add(pairs[i], pairs[i+1])
	}
	return header
}
