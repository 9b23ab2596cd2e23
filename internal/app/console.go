package app

import (
	"context"

	"github.com/jetbridge/jetbridge/internal/console"
)

func (a *app) mountConsole() {
	var activity console.Activity
	a.tasks = append(a.tasks, func(ctx context.Context) error {
		activity.Run(ctx, a.hub.Sample)
		return nil
	})
	a.router.MountConsole(console.Handler())
	a.router.MountActivity(func() any { return activity.Points() })
}
