package sidecar

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

const companionTimeout = 3 * time.Second

// withStateStream wraps the task that uses the state's stream of s; see withCompanions.
func (a *assembly) withStateStream(s stream, run func(context.Context) error) func(context.Context) error {
	state := a.companion(s.Name+"_STATE", s.Name, s)
	if s.Manage { // Two apps may adopt one stream, for topics with different names.
		state.Claim.Prefix = natsio.PrefixFilter(s.SubjectPrefix)
	}
	for _, t := range s.topics {
		if t.State || t.Presence {
			state.Claim.Roots[t.Name] = s.subjects.ToNATS(t.Name, "")
		}
	}
	if len(state.Claim.Roots) == 0 {
		return run
	}
	return a.withCompanions(run, state)
}

// withAccessStreams wraps the task that uses the streams of the grants, which serve every topic.
func (a *assembly) withAccessStreams(run func(context.Context) error) func(context.Context) error {
	name := a.cfg.Stream.Name
	access := a.companion(name+"_ACCESS", name, a.streams...)
	access.Claim.Prefix = natsio.PrefixFilter(a.cfg.Stream.SubjectPrefix)
	for _, s := range a.streams {
		for _, t := range s.topics {
			access.Claim.Roots[t.Name] = s.subjects.ToNATS(t.Name, "")
		}
	}
	return a.withCompanions(run, access, a.companion(name+"_PROOFS", name, a.streams...))
}

// companion describes the companion called name, which serves the event streams in served. If the
// settings choose the replicas of the event stream called namedAfter, the companion asks for as many.
func (a *assembly) companion(name, namedAfter string, served ...stream) *natsio.Companion {
	c := &natsio.Companion{
		Stream: natsio.NewStream(a.js, name, companionTimeout),
		Claim:  natsio.Claim{Roots: map[string]string{}, Previous: a.cfg.NATS.PreviousSubjects},
		Logger: a.logger,
	}
	for _, s := range declaredStreams(a.cfg) {
		if s.Name == namedAfter && a.cfg.ChosenLimits(s.Name).Replicas {
			c.Replicas = s.Replicas
		}
	}
	for _, s := range served {
		c.Events = append(c.Events, natsio.NewStream(a.js, s.Name, companionTimeout))
	}
	return c
}

// withCompanions wraps a task so that it starts only if the first companion serves no other app, and so that
// the companions are claimed and get their replicas while it runs.
func (a *assembly) withCompanions(run func(context.Context) error, companions ...*natsio.Companion) func(context.Context) error {
	a.claimed = append(a.claimed, companions[0])
	return func(ctx context.Context) error { return natsio.RunWithCompanions(ctx, run, a.ready, companions...) }
}
