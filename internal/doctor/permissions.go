package doctor

import (
	"cmp"
	"slices"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/access/apikey"
)

const apiPrefix = "$JS.API."

// need holds the NATS permissions of one feature, as the subject patterns that the documentation lists.
type need struct {
	purpose            string
	publish, subscribe []string
	// optional is true if the bridge serves its subscribers without the feature.
	optional bool
}

// needs returns the permissions of the features that the settings use.
func needs(cfg *config.Config, streams []Stream) []need {
	all := []need{{purpose: "replies", subscribe: []string{inbox(cfg)}}}
	for _, s := range streams {
		all = append(all, streamNeeds(cfg, s)...)
	}
	name, jwt := cfg.Stream.Name, cfg.Auth.JWT
	bridgePrefix := "_JETBRIDGE." + name
	hasTokens := cmp.Or(jwt.Secret, jwt.PublicKeyFile, jwt.JWKSURL) != ""
	hasGrants := hasTokens || cfg.Auth.Callback.URL != ""
	if hasGrants {
		all = append(all, need{purpose: "grants and revocations", publish: append(companionPermissions(name, "_ACCESS", "access"), apiPrefix+"DIRECT.GET."+name+"_ACCESS")})
	}
	if hasTokens {
		all = append(all, need{purpose: "DPoP", publish: []string{bridgePrefix + ".proofs.*", apiPrefix + "STREAM.*." + name + "_PROOFS"}, optional: !jwt.RequireDPoP})
	}
	accessChanged, support := []string{bridgePrefix + ".access-changed"}, []string{bridgePrefix + ".support.*"}
	if hasGrants || someKeyMay(cfg, apikey.Erase) {
		all = append(all, need{purpose: "telling other bridges of revocations and erasures", publish: accessChanged, subscribe: accessChanged})
	}
	return append(all, need{purpose: "asking other bridges about connections", publish: support, subscribe: support, optional: true})
}

func streamNeeds(cfg *config.Config, s Stream) (all []need) {
	request := func(operation string) string { return apiPrefix + operation + "." + s.Name }
	// A stream with no topics is not followed.
	if len(s.Topics) == 0 {
		if s.Manage {
			all = append(all, need{purpose: "noticing a topic that moved from " + s.Name, publish: []string{request("STREAM.INFO")}})
		}
		return all
	}
	all = append(all, need{purpose: "reading " + s.Name, publish: []string{
		request("STREAM.INFO"), request("STREAM.MSG.GET"), request("DIRECT.GET"),
		request("CONSUMER.CREATE") + ".*", request("CONSUMER.DELETE") + ".*", request("CONSUMER.MSG.NEXT") + ".*",
	}})
	if s.Manage {
		all = append(all, need{purpose: "managing " + s.Name, publish: []string{request("STREAM.CREATE"), request("STREAM.UPDATE")}})
	}
	erases := s.Manage && someKeyMay(cfg, apikey.Erase)
	if erases {
		all = append(all, need{purpose: "erasing from " + s.Name, publish: []string{request("STREAM.PURGE")}})
	}
	var published []string
	for _, t := range s.Topics {
		// Erasing publishes resets, and the relay from Postgres may publish to any topic.
		if t.Presence || erases || cfg.Postgres.URL != "" || someKeyMay(cfg, apikey.Publish) {
			published = append(published, s.Subjects.ToNATS(t.Name, ""), s.Subjects.ToNATS(t.Name, ">"))
		}
	}
	if published != nil {
		all = append(all, need{purpose: "publishing to " + s.Name, publish: published})
	}
	if s.Index {
		all = append(all, need{purpose: "the subject index of " + s.Name, publish: companionPermissions(s.Name, "_INDEX", "index"), optional: true})
	}
	if slices.ContainsFunc(s.Topics, func(t config.Topic) bool { return t.State || t.Presence }) {
		all = append(all, need{purpose: "the state of " + s.Name, publish: companionPermissions(s.Name, "_STATE", "state")})
	}
	if slices.ContainsFunc(s.Topics, func(t config.Topic) bool { return t.Presence }) {
		heartbeats := []string{"_JETBRIDGE." + s.Name + ".presence"}
		all = append(all, need{purpose: "presence on " + s.Name, publish: heartbeats, subscribe: heartbeats})
	}
	return all
}

// companionPermissions returns the publish permissions for a companion of the event stream named events.
func companionPermissions(events, suffix, token string) []string {
	return []string{"_JETBRIDGE." + events + "." + token + ".*", apiPrefix + "STREAM.*." + events + suffix, apiPrefix + "STREAM.MSG.GET." + events + suffix}
}

func inbox(cfg *config.Config) string { return cmp.Or(cfg.NATS.InboxPrefix, "_INBOX") + ".>" }

func someKeyMay(cfg *config.Config, right apikey.Right) bool {
	// The single api_key has every right.
	return cfg.APIKey != "" || slices.ContainsFunc(cfg.APIKeys, func(k config.APIKey) bool { return slices.Contains(k.May, string(right)) })
}
