package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/access/auth"
	"github.com/jetbridge/jetbridge/internal/subject"
)

type tokenCmd struct {
	settingsFlag
	Sub    string         `required:"" placeholder:"IDENTITY" help:"Who the token is for."`
	Role   []string       `sep:"none" help:"A role of the caller. Repeat it for more."`
	Grant  []string       `sep:"none" placeholder:"TOPIC[:SUBJECT]" help:"A consented topic, or a subject or pattern of it, that the caller may read. Repeat it for more."`
	Claims string         `placeholder:"JSON" help:"Further claims as a JSON object, such as those that grant_from_claims reads."`
	TTL    model.Duration `default:"1h" help:"How long the token lasts, such as 15m or 7d."`
}

func (*tokenCmd) Help() string {
	return `Signs with auth.jwt.secret, and adds the issuer and audience of the settings. Each claim goes where auth.jwt.claims says. In production, your app signs its own.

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
	if err := checkPatterns(c.Grant, cfg.Topics); err != nil {
		return err
	}
	token, err := auth.Mint(
		auth.JWTOptions{Secret: jwt.Secret, Issuer: jwt.Issuer, Audience: jwt.Audience, RequireDPoP: jwt.RequireDPoP, Claims: auth.ClaimPointers(jwt.Claims)},
		auth.Claims{Identity: c.Sub, Roles: c.Role, Extra: c.Claims, Grants: c.Grant, TTL: time.Duration(c.TTL)},
	)
	if err != nil {
		return err
	}
	return p.println(token)
}

// checkPatterns refuses a pattern that would grant nothing.
func checkPatterns(grants []string, topics []config.Topic) error {
	for _, grant := range grants {
		name, subj, _ := strings.Cut(grant, ":")
		if subject.HasWildcard(subj) && !slices.ContainsFunc(topics, func(t config.Topic) bool { return t.Name == name && t.Wildcards }) {
			return fmt.Errorf("the grant %.60q holds a wildcard, but the settings have no such topic with wildcards: true", grant)
		}
	}
	return nil
}
