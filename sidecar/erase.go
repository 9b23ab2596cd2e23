package sidecar

import (
	"context"

	"github.com/jetbridge/jetbridge/internal/access/grants"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/state/erase"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/web/httpapi"
	"github.com/jetbridge/jetbridge/internal/web/metrics"
)

// mountErase wires /admin/erase. Call it after mountState, which sets a.keepers.
func (a *assembly) mountErase() {
	opts := erase.Options{Notifications: grants.NotificationSubject(a.cfg.Stream.Name), Logger: a.logger}
	for _, s := range a.streams {
		opts.Streams = append(opts.Streams, erase.Stream{Name: s.Name, Managed: s.Manage, Subjects: s.subjects, Feed: a.bridge.Feed(s.Name), State: a.keepers[s.Name]})
	}
	opts.Others = append(opts.Others, a.eraseParked)
	if a.grants != nil { // The grants are erased last, so that their holders still see the entities being removed.
		opts.Others = append(opts.Others, a.grants.EraseSubjectGrants)
	}
	eraser := erase.New(a.js, opts)
	a.tasks = append(a.tasks, eraser.Run)

	const name, help = "jetbridge_erasures_total", "Erasures that this bridge has finished, by what was erased."
	subjects := a.metrics.Counter(name, help, metrics.Labels{"kind": "subject"})
	identities := a.metrics.Counter(name, help, metrics.Labels{"kind": "identity"})
	count := func(increment func(), err error) error {
		if err == nil {
			increment()
		}
		return err
	}
	a.router.MountErase(httpapi.Erasing{
		Subject: func(ctx context.Context, stream string, f subject.Filter) error {
			return count(subjects, eraser.Erase(ctx, stream, f))
		},
		Holds: eraser.Holds,
		Identity: func(ctx context.Context, identity string) error {
			if a.grants == nil {
				return refusal.New(refusal.Invalid, "this bridge has only anonymous readers, so it stores no grants")
			}
			a.support.Forget(identity)
			return count(identities, a.grants.EraseGrants(ctx, identity))
		},
	})
}
