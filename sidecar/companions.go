package sidecar

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const companionTimeout = 3 * time.Second

// withStateStream wraps the task that uses the state's stream of s.
func (a *app) withStateStream(s stream, run func(context.Context) error) func(context.Context) error {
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
func (a *app) withAccessStreams(run func(context.Context) error) func(context.Context) error {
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

// companion describes a stream that serves others. It takes its replicas from the settings of namesake.
func (a *app) companion(name, namesake string, served ...stream) *natsio.Companion {
	c := &natsio.Companion{
		Stream: natsio.NewStream(a.js, name, companionTimeout),
		Claim:  natsio.Claim{Roots: map[string]string{}, Previous: a.cfg.NATS.PreviousSubjects},
		Logger: a.logger,
	}
	for _, s := range declaredStreams(a.cfg) {
		if s.Name == namesake && a.cfg.ChosenLimits(s.Name).Replicas {
			c.Replicas = s.Replicas
		}
	}
	for _, s := range served {
		c.Events = append(c.Events, natsio.NewStream(a.js, s.Name, companionTimeout))
	}
	return c
}

// withCompanions starts a task only once its first companion is known not to serve another app.
// The companions are claimed when the bridge is ready, so a bridge that is refused claims nothing.
func (a *app) withCompanions(run func(context.Context) error, companions ...*natsio.Companion) func(context.Context) error {
	a.claimed = append(a.claimed, companions[0])
	return func(ctx context.Context) error {
		if err := companions[0].Check(ctx); err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return run(ctx) })
		for _, c := range companions {
			group.Go(func() error {
				for a.ready() != nil {
					if wait.Sleep(ctx, 50*time.Millisecond) != nil {
						return nil
					}
				}
				return c.Keep(ctx)
			})
		}
		return group.Wait()
	}
}
