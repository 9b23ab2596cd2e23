package app

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/jetbridge/jetbridge/internal/httpapi"
	"github.com/jetbridge/jetbridge/internal/port"
	"github.com/jetbridge/jetbridge/internal/publish"
	"github.com/jetbridge/jetbridge/internal/state"
)

// mountState wires the state fold and publishing over HTTP.
func (a *app) mountState() error {
	var topics []string
	wildcards := map[string]bool{}
	rules := map[string]string{}
	for _, t := range a.cfg.Topics {
		if t.State {
			topics = append(topics, t.Name)
			wildcards[t.Name] = t.Wildcards
			rules[t.Name] = a.hub.Catalog().Fingerprint(t.Name)
		}
	}
	keeper := state.New(a.js, a.hub.Feed(""), state.Options{
		Stream:        a.cfg.Stream.Name,
		Replicas:      a.cfg.Stream.Replicas,
		SubjectPrefix: a.cfg.Stream.SubjectPrefix,
		Managed:       a.cfg.Stream.Manage,
		Topics:        topics,
		Wildcards:     wildcards,
		Rules:         rules,
		MaxBytes:      a.cfg.Limits.MaxStateBytes,
		Logger:        a.logger,
	})
	a.router.MountState(a.readers(), httpapi.State{
		Keeps: keeper.Keeps,
		Read: func(ctx context.Context, f port.Filter) (httpapi.StateView, error) {
			return keeper.Read(ctx, f)
		},
		MarkComplete: keeper.MarkComplete,
	})

	publisher := publish.New(a.js, publish.Options{
		Stream:        a.cfg.Stream.Name,
		SubjectPrefix: a.cfg.Stream.SubjectPrefix,
		MaxBatch:      a.cfg.Limits.MaxPublishBatch,
		Check:         a.hub.Catalog().Check,
	})
	a.router.MountPublish(httpapi.Publishing{
		MaxBytes: a.cfg.Limits.MaxPublishBytes,
		Publish: func(ctx context.Context, p httpapi.Publication) (httpapi.Receipt, error) {
			receipt, err := publisher.Publish(ctx, publish.Request(p))
			return httpapi.Receipt(receipt), err
		},
		ErrNotJSON: publish.ErrNotJSON,
	})

	if err := a.mountRelay(keeper); err != nil {
		return err
	}
	a.tasks = append(a.tasks, keeper.Run)
	return a.registry.Register(stateCollector{keeper})
}

type stateCollector struct{ keeper *state.Keeper }

// Describe declares nothing, which makes this an unchecked collector.
func (stateCollector) Describe(chan<- *prometheus.Desc) {}

func (c stateCollector) Collect(out chan<- prometheus.Metric) {
	truth := map[bool]float64{true: 1}
	for topic, s := range c.keeper.Stats() {
		gauge := func(name, help string, value float64) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, []string{"topic"}, nil), prometheus.GaugeValue, value, topic)
		}
		gauge("jetbridge_state_lag", "Ids that the bridge has read and the stored state does not account for yet.", float64(s.Lag))
		gauge("jetbridge_state_bytes", "What the topic counts towards limits.max_state_bytes.", float64(s.Bytes))
		gauge("jetbridge_state_complete", "1 while the state is loaded and has missed no event.", truth[s.Complete])
		gauge("jetbridge_state_writer", "1 while this bridge is the writer of the state.", truth[s.Writer])
	}
}
