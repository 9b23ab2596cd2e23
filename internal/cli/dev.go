package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jetbridge/jetbridge/config"

	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/sidecar"
)

type devCmd struct {
	Topics     []string `arg:"" optional:"" name:"topic" default:"orders" help:"The topics. The default is orders."`
	Listen     string   `default:"127.0.0.1:8080" help:"The loopback address for HTTP and WebSockets."`
	NATSListen string   `name:"nats-listen" default:"127.0.0.1:4222" help:"The loopback address for producers."`
	DataDir    string   `default:"jetbridge-dev-data" help:"Where events and state are kept between runs. A directory of serve is refused."`
}

func (*devCmd) Help() string {
	return `Anyone on this machine may read and publish. Topics keep state, and the console is on. It reads no settings.

Example:

	jetbridge dev orders chat --listen 127.0.0.1:9090`
}

func (c *devCmd) Run(ctx context.Context, p Process) error {
	cfg, err := c.settings()
	if err != nil {
		return err
	}
	return sidecar.Serve(ctx, cfg, sidecar.Options{
		Dev: true, Version: p.version(), ClientJS: p.ClientJS, Logger: p.logger(cfg.Log),
		OnReady: func(at sidecar.Addresses) { fmt.Fprint(p.Stdout, welcome(shellQuote(p.Name), cfg, at)) },
	})
}

func (c *devCmd) settings() (cfg *config.Config, err error) {
	cfg = config.Default()
	cfg.Console, cfg.Auth.Anonymous = true, true
	cfg.Stream.FirstID = 1
	cfg.NATS.Embedded.Fsync = 2 * time.Minute
	if cfg.NATS.Embedded.DataDir, err = filepath.Abs(c.DataDir); err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	}
	if cfg.Listen, err = loopback("--listen", c.Listen); err != nil {
		return nil, err
	}
	if cfg.NATS.Embedded.Listen, err = loopback("--nats-listen", c.NATSListen); err != nil {
		return nil, err
	}
	for i, name := range c.Topics {
		if err := subject.CheckTopic(name); err != nil {
			return nil, err
		}
		if !slices.Contains(c.Topics[:i], name) {
			cfg.Topics = append(cfg.Topics, config.Topic{Name: name, Reach: "published", State: true})
		}
	}
	return cfg, nil
}

// loopback completes an address that has only a port, and refuses one that other
// machines could reach.
func loopback(flag, address string) (string, error) {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, number, _ := net.SplitHostPort(address)
	if host == "localhost" {
		host = ""
	}
	at, err := netip.ParseAddrPort(net.JoinHostPort(cmp.Or(host, "127.0.0.1"), number))
	if err != nil || !at.Addr().IsLoopback() {
		return "", fmt.Errorf("%s must be a loopback address such as 127.0.0.1:9090, as dev asks for no credentials; to be reached from elsewhere, use serve", flag)
	}
	return at.String(), nil
}

func welcome(program string, cfg *config.Config, at sidecar.Addresses) string {
	var names []string
	for _, t := range cfg.Topics {
		names = append(names, t.Name)
	}
	// The commands always give their address, because JETBRIDGE_URL or JETBRIDGE_NATS_URL
	// could otherwise send them to another bridge.
	return strings.NewReplacer(
		"PROGRAM", program, "HTTP_AT", at.HTTP, "NATS_AT", at.NATS, "DIR", cfg.NATS.Embedded.DataDir,
		"HTTP_URL", shellQuote("http://"+at.HTTP), "NATS_URL", shellQuote("nats://"+at.NATS),
		"PUBLISH_URL", shellQuote("http://"+at.HTTP+"/publish/"+names[0]+"/42"),
		"TOPICS", strings.Join(names, ", "), "TOPIC", names[0],
		"MESSAGE", `'{"type":"order","key":"1","value":{"total":42},"headers":{"operation":"insert"}}'`,
	).Replace(`
jetbridge is ready. Ctrl-C stops it.

  Console    http://HTTP_AT/console
  WebSocket  ws://HTTP_AT/events?topic=TOPIC
  NATS       nats://NATS_AT
  Topics     TOPICS
  Data       DIR

In another terminal, publish an event through NATS or over HTTP:

  PROGRAM pub TOPIC.42 MESSAGE --nats NATS_URL
  curl PUBLISH_URL -d MESSAGE

Then follow the topic from its start:

  PROGRAM tail TOPIC --since 0 --url HTTP_URL

`)
}

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./\\-]+$`)

func shellQuote(word string) string {
	if shellSafe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
