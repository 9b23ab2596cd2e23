package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/sidecar"
)

const defaultFile = "jetbridge.yaml"

// settingsFlag is shared by the commands that read the settings.
type settingsFlag struct {
	Config string `short:"c" placeholder:"FILE" env:"JETBRIDGE_CONFIG" help:"The settings file, YAML or JSON. Without it: jetbridge.yaml in the working directory if it is there, else the environment alone."`
}

// load loads the settings. Without the flag, it sets Config to defaultFile if that is there.
func (f *settingsFlag) load() (*config.Config, error) {
	if _, err := os.Lstat(defaultFile); f.Config == "" && !errors.Is(err, fs.ErrNotExist) {
		f.Config = defaultFile
	}
	return config.Load(f.Config)
}

// loadTopics loads the settings, and requires a topic.
func (f *settingsFlag) loadTopics() (*config.Config, error) {
	cfg, err := f.load()
	switch {
	case err != nil:
		return nil, err
	case len(cfg.Topics) == 0 && f.Config == "":
		return nil, fmt.Errorf("no topics are declared, and there is no %s here; name any other file, also a .yml or .json, with --config, or try jetbridge dev", defaultFile)
	case len(cfg.Topics) == 0:
		return nil, fmt.Errorf("%s: topics is missing; declare at least one, such as topics: [{name: orders, reach: published}]", f.Config)
	}
	return cfg, nil
}

// loadForServing loads the settings, and requires a topic and an auth method.
func (f *settingsFlag) loadForServing() (*config.Config, error) {
	cfg, err := f.loadTopics()
	if err != nil {
		return nil, err
	}
	if auth := cfg.Auth; !auth.Anonymous && cmp.Or(auth.JWT.Secret, auth.JWT.PublicKeyFile, auth.JWT.JWKSURL, auth.Callback.URL) == "" {
		return nil, fmt.Errorf("%s: auth has no method; set auth.jwt or auth.callback, or auth.anonymous: true to let anyone read published topics", f.source())
	}
	return cfg, nil
}

// source names where the loaded settings came from, for an error.
func (f *settingsFlag) source() string { return cmp.Or(f.Config, "the environment") }

type serveCmd struct{ settingsFlag }

func (*serveCmd) Help() string {
	return `JETBRIDGE_* variables win over the file. SIGTERM or Ctrl-C drains the sockets and exits.

Example:

	jetbridge serve --config jetbridge.yaml`
}

func (c *serveCmd) Run(ctx context.Context, p Process) error {
	cfg, err := c.loadForServing()
	if err != nil {
		return err
	}
	logger := p.logger(cfg.Log)
	for _, warning := range cfg.Warnings {
		logger.Warn(warning)
	}
	return sidecar.Serve(ctx, cfg, sidecar.Options{Version: p.version(), ClientJS: p.ClientJS, Logger: logger, TuneGC: os.Getenv("GOGC") == ""})
}
