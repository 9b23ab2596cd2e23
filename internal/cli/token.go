package cli

import (
	"fmt"
	"time"

	"github.com/prometheus/common/model"

	"github.com/jetbridge/jetbridge/internal/auth"
)

type tokenCmd struct {
	settingsFlag
	Sub   string         `required:"" placeholder:"IDENTITY" help:"Who the token is for."`
	Role  string         `help:"The caller's role."`
	Grant []string       `sep:"none" placeholder:"TOPIC[:SUBJECT]" help:"A consented topic, or one subject of it, that the caller may read. Repeat it for more."`
	TTL   model.Duration `default:"1h" help:"How long the token lasts, such as 15m or 7d."`
}

func (*tokenCmd) Help() string {
	return `Signs with auth.jwt.secret, and adds the issuer and audience of the settings. In production, your app signs its own.

Example:

	jetbridge token --sub alice --grant orders:42 --ttl 15m`
}

func (c *tokenCmd) Run(p Process) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	jwt := cfg.Auth.JWT
	if jwt.Secret == "" {
		return fmt.Errorf("%s has no auth.jwt.secret to sign with; name the bridge's settings with --config, or set JETBRIDGE_AUTH_JWT_SECRET", c.source())
	}
	token, err := auth.Mint(
		auth.JWTOptions{Secret: jwt.Secret, Issuer: jwt.Issuer, Audience: jwt.Audience, RequireDPoP: jwt.RequireDPoP},
		auth.Claims{Subject: c.Sub, Role: c.Role, Grants: c.Grant, TTL: time.Duration(c.TTL)},
	)
	if err != nil {
		return err
	}
	return p.println(token)
}
