package sidecar

import (
	"context"
	"log/slog"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/doctor"
)

// CheckServers is "jetbridge check --connect", for settings that have passed [Check]. It changes nothing.
func CheckServers(ctx context.Context, cfg *config.Config, report doctor.Report) error {
	quiet := slog.New(slog.DiscardHandler)
	nc, err := doctor.Connect(dialOptions(cfg, quiet), report)
	if err != nil {
		return err
	}
	defer nc.Close()
	a, err := assemble(cfg, Options{Logger: quiet}, nc)
	if err != nil {
		return err
	}
	if nc.IsConnected() {
		doctor.NATS(ctx, cfg, a.streamsToCheck(), a.claimed, a.js, report)
	}
	doctor.Postgres(ctx, cfg.Topics, a.relay, report)
	doctor.Login(ctx, cfg.Auth, a.gate, report)
	return nil
}

func (a *assembly) streamsToCheck() (streams []doctor.Stream) {
	for _, s := range a.streams {
		streams = append(streams, doctor.Stream{Stream: s.Stream, Topics: s.topics, Subjects: s.subjects, Log: s.log})
	}
	for _, s := range declaredStreams(a.cfg) {
		if len(s.topics) == 0 {
			streams = append(streams, doctor.Stream{Stream: s.Stream})
		}
	}
	return streams
}
