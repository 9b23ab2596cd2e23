package cli

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/jetbridge/jetbridge/config"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	pingEvery = 5 * time.Second
	// readTimeout is how long tail waits for any frame, pings included, before it reconnects.
	readTimeout = 4 * pingEvery

	firstRetry, maxRetry = 100 * time.Millisecond, 5 * time.Second
)

type tailCmd struct {
	Targets []string `arg:"" name:"topic[:subject]" help:"What to follow, such as orders, orders:42 or, with wildcards, 'orders:eu.>'."`

	URL   string `default:"http://127.0.0.1:8080" env:"JETBRIDGE_URL" help:"The bridge's HTTP address, with its base_path."`
	Since string `placeholder:"ID" help:"Start after this id; 0 is the stream's start. The default is now."`
	Token string `placeholder:"JWT" env:"JETBRIDGE_TOKEN" help:"The caller's token."`
}

func (*tailCmd) Help() string {
	return `The events of one stream come merged in id order. It reconnects and resumes by itself. If events were lost it prints a line with "truncated":true and goes on.

Example:

	jetbridge tail orders:42 chat --since 0`
}

// fatalError is an error that reconnecting would not fix.
type fatalError struct{ error }

func (c *tailCmd) Run(ctx context.Context, p Process) error {
	address, err := eventsURL(c.URL)
	if err != nil {
		return err
	}
	f := &tailer{out: log.New(p.Stdout, "", 0), log: p.logger(config.Default().Log)}
	for _, text := range c.Targets {
		target, err := parseTarget(text, subject.CheckPattern)
		if err != nil {
			return err
		}
		if strings.Contains(target.Subject, ",") {
			return fmt.Errorf("%.80q: tail cannot name a subject that holds a comma; follow the whole topic", text)
		}
		if !slices.Contains(f.targets, target.Target()) {
			f.targets = append(f.targets, target.Target())
		}
	}
	if c.Since != "" {
		if f.cursor, err = strconv.ParseUint(c.Since, 10, 64); err != nil || f.cursor > event.MaxID {
			return errors.New("--since must be an event's id, or 0 for the stream's start")
		}
		f.hasCursor = true
	}

	group, ctx := errgroup.WithContext(ctx)
	f.start = func(f *tailer) { group.Go(func() error { return c.keepFollowing(ctx, *address, f) }) }
	f.start(f)
	return group.Wait()
}

// keepFollowing reconnects until ctx ends, or until a reconnect cannot help.
func (c *tailCmd) keepFollowing(ctx context.Context, address url.URL, f *tailer) error {
	for pause := firstRetry; ; pause = min(2*pause, maxRetry) {
		err := c.follow(ctx, address, f)
		if ctx.Err() != nil {
			return nil
		}
		if stop, ok := errors.AsType[fatalError](err); ok {
			return stop.error
		}
		if f.subscribed() {
			pause = firstRetry
		}
		f.log.Warn("reconnecting", "cause", err)
		if wait.Sleep(ctx, pause/2+rand.N(pause/2)) != nil {
			return nil
		}
	}
}

func eventsURL(base string) (*url.URL, error) {
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	schemes := map[string]string{"http": "ws", "ws": "ws", "https": "wss", "wss": "wss"}
	u, err := url.Parse(base)
	if err != nil || schemes[u.Scheme] == "" || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return nil, errors.New("--url must be the bridge's HTTP address, such as http://127.0.0.1:8080, with no query or password")
	}
	u.Path = strings.TrimRight(u.Path, "/")
	// People paste the WebSocket URL, which ends in /events. In an HTTP URL, that ending
	// is a base path.
	if u.Scheme == "ws" || u.Scheme == "wss" {
		u.Path = strings.TrimSuffix(u.Path, "/events")
	}
	u.Scheme, u.Path = schemes[u.Scheme], u.Path+"/events"
	return u, nil
}

// follow connects, and handles frames until the socket closes.
func (c *tailCmd) follow(ctx context.Context, address url.URL, f *tailer) error {
	shown := address.String()
	address.RawQuery = f.newSocket().Encode()
	header := http.Header{}
	if token := strings.TrimSpace(c.Token); token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	dialer := websocket.Dialer{
		Proxy: http.ProxyFromEnvironment, HandshakeTimeout: readTimeout, Subprotocols: []string{"actioncable-v1-json"}, EnableCompression: true,
	}
	conn, res, err := dialer.DialContext(ctx, address.String(), header)
	if err != nil {
		if res != nil {
			err = fmt.Errorf("it answers HTTP %d", res.StatusCode)
		}
		// An address that has never worked is more likely wrong than down.
		if !f.everConnected {
			return fatalError{fmt.Errorf("no bridge at %s: %w; start one (jetbridge dev), or give its address and base_path with --url", shown, err)}
		}
		return err
	}
	f.everConnected = true
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	conn.SetReadLimit(32 << 20) // above the largest limits.max_event_bytes

	for {
		if err := conn.SetReadDeadline(time.Now().Add(readTimeout)); err != nil {
			return err
		}
		_, frame, err := conn.ReadMessage()
		if err != nil {
			return err
		}
		if err := f.handle(frame); err != nil {
			return err
		}
	}
}
