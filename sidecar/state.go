package sidecar

import (
	"context"

	"github.com/jetbridge/jetbridge/internal/state"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/web/httpapi"
	"github.com/jetbridge/jetbridge/internal/web/metrics"
)

// mountState wires the state of each stream and its routes. It also wires presence and the Postgres relay, which use the state.
func (a *assembly) mountState() error {
	budget := state.NewBudget(a.cfg.Limits.MaxStateBytes)
	a.keepers = map[string]*state.Keeper{}
	for _, s := range a.streams {
		keeper := a.newKeeper(s, budget)
		a.keepers[s.Name] = keeper
		a.tasks = append(a.tasks, a.withStateStream(s, keeper.Run))
		a.metrics.OnScrape(func(m metrics.Scrape) { reportState(m, keeper) })
	}
	a.router.MountState(httpapi.State{
		Keeps: func(topic string) error { return a.keeperOf(topic).Keeps(topic) },
		Read: func(ctx context.Context, f subject.Filter) (httpapi.StateView, error) {
			return a.keeperOf(f.Topic).Read(ctx, f)
		},
		MarkComplete: func(ctx context.Context, topic string) error { return a.keeperOf(topic).MarkComplete(ctx, topic) },
		Queries:      a.newQueryRunner(),
	})
	a.router.MountLosses(a.listLosses)
	a.mountPresence()
	return a.mountRelay()
}

func (a *assembly) newKeeper(s stream, budget *state.Budget) *state.Keeper {
	topics := map[string]state.TopicOptions{}
	for _, t := range s.topics {
		if t.State || t.Presence {
			topics[t.Name] = state.TopicOptions{
				Rules:            a.bridge.Catalog().Fingerprint(t.Name),
				Wildcards:        t.Wildcards,
				StartsIncomplete: t.Table != nil && a.cfg.Postgres.URL != "",
			}
		}
	}
	return state.New(a.js, a.bridge.Feed(s.Name), state.Options{
		Stream:   s.Name,
		Replicas: s.Replicas,
		Subjects: s.subjects,
		Managed:  s.Manage,
		Topics:   topics,
		Budget:   budget,
		Logger:   a.logger,
	})
}

// keeperOf returns the keeper of a topic's stream. For an unknown topic it returns one that refuses it.
func (a *assembly) keeperOf(topic string) *state.Keeper { return a.keepers[a.bridge.StreamOf(topic)] }

func reportState(m metrics.Scrape, keeper *state.Keeper) {
	for topic, s := range keeper.Stats() {
		m := m.With("topic", topic)
		m.Gauge("jetbridge_state_lag", "Ids that the bridge has read and the stored state does not account for yet.", float64(s.Lag))
		m.Gauge("jetbridge_state_bytes", "What the topic counts towards limits.max_state_bytes.", float64(s.Bytes))
		m.Gauge("jetbridge_state_lost_entities", "Entities whose latest change was rejected or declared lost.", float64(s.LostEntities))
		m.Bool("jetbridge_state_complete", "1 while the state is loaded and lacks no change.", s.Complete)
		m.Bool("jetbridge_state_writer", "1 while this bridge is the writer of the state.", s.Writer)
	}
}
