package sidecar

import (
	"fmt"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/access/apikey"
	"github.com/jetbridge/jetbridge/internal/access/auth"
	"github.com/jetbridge/jetbridge/internal/keyfile"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// jwtOptions returns nil if the settings accept no tokens.
func jwtOptions(cfg *config.Config) (_ *auth.JWTOptions, err error) {
	jwt := cfg.Auth.JWT
	if jwt.Secret == "" && jwt.PublicKeyFile == "" && jwt.JWKSURL == "" {
		return nil, nil
	}
	opts := &auth.JWTOptions{
		Secret: jwt.Secret, PreviousSecrets: jwt.PreviousSecrets, JWKSURL: jwt.JWKSURL, Issuer: jwt.Issuer, Audience: jwt.Audience,
		RequireDPoP: jwt.RequireDPoP, Claims: auth.ClaimPointers(jwt.Claims), Require: jwt.Require, Refuse: jwt.Refuse,
	}
	for _, topic := range cfg.Topics {
		for _, text := range topic.GrantFromClaims {
			template, err := auth.ParseGrantTemplate(topic.Name, text)
			if err != nil {
				return nil, fmt.Errorf("grant_from_claims of the topic %s %w", topic.Name, err)
			}
			if topic.Table != nil { // A row's subject is made of escaped values, so the claim must be escaped alike.
				template.Encode = subject.EscapeToken
			}
			opts.GrantTemplates = append(opts.GrantTemplates, template)
		}
	}
	if jwt.PublicKeyFile != "" {
		opts.PublicKey, err = keyfile.Read("auth.jwt.public_key_file", jwt.PublicKeyFile)
	}
	return opts, err
}

// apiKeys returns api_key and api_keys.
func apiKeys(cfg *config.Config) apikey.Set {
	keys := apikey.NewSet(cfg.APIKey)
	for _, k := range cfg.APIKeys {
		key := apikey.Key{Name: k.Name}
		for _, right := range k.May {
			key.May = append(key.May, apikey.Right(right))
		}
		keys.Add(k.Key, key)
	}
	return keys
}
