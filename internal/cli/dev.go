package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/sidecar"
)

type devCmd struct {
	Topics     []string `arg:"" optional:"" name:"topic" help:"The topics. The default is orders."`
	Config     string   `short:"c" placeholder:"FILE" help:"Run the topics, logins and tables of a settings file, on a NATS that is thrown away."`
	Listen     string   `placeholder:"127.0.0.1:8080" help:"The loopback address for HTTP and WebSockets."`
	NATSListen string   `name:"nats-listen" placeholder:"127.0.0.1:4222" help:"The loopback address for producers."`
	DataDir    string   `placeholder:"jetbridge-dev-data" help:"Where events and state are kept between runs. A directory of serve is refused."`
}

func (*devCmd) Help() string {
	return `The console is on, and no route needs an API key. Without --config, anyone on this machine may read, topics keep state, and no settings are read.

Example:

	jetbridge dev orders chat --listen 127.0.0.1:9090
	jetbridge dev --config jetbridge.yaml`
}

func (c *devCmd) Run(ctx context.Context, p Process) error {
	cfg, err := c.settings()
	if err != nil {
		return err
	}
	dataDir, greeting := cmp.Or(c.DataDir, "jetbridge-dev-data"), welcome
	if c.Config != "" {
		if dataDir, err = os.MkdirTemp("", "jetbridge-dev-"); err != nil {
			return err
		}
		defer os.RemoveAll(dataDir)
		greeting = welcomeWithConfig
		var stop func()
		ctx, stop = outliveTerminal(ctx)
		defer stop()
	}
	if err := c.makeLocal(cfg, dataDir); err != nil {
		return err
	}
	logger := p.logger(cfg.Log)
	for _, warning := range cfg.Warnings {
		logger.Warn(warning)
	}
	return sidecar.Serve(ctx, cfg, sidecar.Options{
		Dev: true, Version: p.version(), ClientJS: p.ClientJS, Logger: logger,
		OnReady: func(at sidecar.Addresses) {
			fmt.Fprint(p.Stdout, fillInGreeting(greeting, shellQuote(p.Name), cfg, at))
		},
	})
}

// outliveTerminal lets dev clean up when its terminal is closed, or the reader of its output has gone.
func outliveTerminal(ctx context.Context) (context.Context, context.CancelFunc) {
	signal.Ignore(syscall.SIGPIPE)
	if signal.Ignored(syscall.SIGHUP) { // as under nohup
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

// settings loads the file of --config. Without that flag, it returns settings that open the named topics to everyone.
func (c *devCmd) settings() (*config.Config, error) {
	switch {
	case c.Config != "" && len(c.Topics) > 0:
		return nil, errors.New("--config declares the topics, so name none beside it")
	case c.Config != "" && c.DataDir != "":
		return nil, errors.New("--data-dir does not go with --config, which keeps nothing between runs; to keep events, use serve")
	case c.Config != "":
		return (&settingsFlag{c.Config}).loadForServing()
	case len(c.Topics) == 0:
		c.Topics = []string{"orders"}
	}
	cfg := config.Default()
	cfg.Auth.Anonymous = true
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

// makeLocal overrides the settings that belong to a deployment, so that dev uses only its embedded NATS
// and listens only on loopback. It keeps the ports of the settings, unless a flag gives others.
func (c *devCmd) makeLocal(cfg *config.Config, dataDir string) (err error) {
	embedded := config.Embedded{Fsync: 2 * time.Minute}
	if embedded.DataDir, err = filepath.Abs(dataDir); err != nil {
		return fmt.Errorf("--data-dir: %w", err)
	}
	if cfg.Listen, err = loopback("--listen", cmp.Or(c.Listen, portOf(cfg.Listen))); err != nil {
		return err
	}
	if embedded.Listen, err = loopback("--nats-listen", cmp.Or(c.NATSListen, portOf(cfg.NATS.Embedded.Listen))); err != nil {
		return err
	}
	cfg.NATS, cfg.TLS, cfg.PublicURL, cfg.Console = config.NATS{Embedded: embedded}, config.TLS{}, "", true
	makeStreamLocal := func(s *config.Stream) {
		s.Manage, s.Replicas, s.FirstID = true, 1, 1
		if cfg.ChosenLimits(s.Name).MaxBytes {
			s.MaxBytes = 0 // NATS refuses a limit that is larger than this machine's disk.
		}
	}
	makeStreamLocal(&cfg.Stream)
	for i := range cfg.Streams {
		makeStreamLocal(&cfg.Streams[i])
	}
	return cfg.Validate()
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// loopback completes an address that has only a port, and refuses one that other
// machines could reach.
func loopback(flag, address string) (string, error) {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, _ := net.SplitHostPort(address)
	if host == "localhost" {
		host = ""
	}
	at, err := netip.ParseAddrPort(net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil || !at.Addr().IsLoopback() {
		return "", fmt.Errorf("%s must be a loopback address such as 127.0.0.1:9090, as dev asks for no credentials; to be reached from elsewhere, use serve", flag)
	}
	return at.String(), nil
}

// The greetings that dev prints, without --config and with it. fillInGreeting replaces their placeholders, such as HTTP_AT.
// The example commands always give an address, because JETBRIDGE_URL or JETBRIDGE_NATS_URL
// could otherwise send them to another bridge.
const (
	addresses = `
jetbridge is ready. Ctrl-C stops it.

  Console    http://HTTP_AT/console
  WebSocket  ws://HTTP_AT/events?topic=TOPIC
  NATS       nats://NATS_AT
  Topics     TOPICS
`
	welcome = addresses + `  Data       DIR

In another terminal, publish an event through NATS or over HTTP:

  PROGRAM pub TOPIC.42 MESSAGE --nats NATS_URL
  curl PUBLISH_URL -d MESSAGE

Then follow the topic from its start:

  PROGRAM tail TOPIC --since 0 --url HTTP_URL

`
	welcomeWithConfig = addresses + `
Readers log in as the settings say. Publishing needs no key. Events are thrown away at the end.

`
)

func fillInGreeting(greeting, program string, cfg *config.Config, at sidecar.Addresses) string {
	var names []string
	for _, t := range cfg.Topics {
		names = append(names, t.Name)
	}
	base := at.HTTP + cfg.BasePath
	return strings.NewReplacer(
		"PROGRAM", program, "HTTP_AT", base, "NATS_AT", at.NATS, "DIR", cfg.NATS.Embedded.DataDir,
		"HTTP_URL", shellQuote("http://"+base), "NATS_URL", shellQuote("nats://"+at.NATS),
		"PUBLISH_URL", shellQuote("http://"+base+"/publish/"+names[0]+"/42"),
		"TOPICS", strings.Join(names, ", "), "TOPIC", names[0],
		"MESSAGE", `'{"type":"order","key":"1","value":{"total":42},"headers":{"operation":"insert"}}'`,
	).Replace(greeting)
}

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./\\-]+$`)

func shellQuote(word string) string {
	if shellSafe.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
